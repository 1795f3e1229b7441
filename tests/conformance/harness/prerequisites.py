"""What must be true before an agent starts. Read at import, because every test gets a cleared environment."""

import functools
import os
import shutil
import socket
import subprocess

import pytest

from .install import INSTALL_COMMAND, NO_NEW_NODE, REPOSITORY, SYSTEM_PATH, new_node

IN_CI = bool(os.environ.get("CI"))


def skip_unless_in_ci(reason):
    if IN_CI:
        pytest.fail(f"{reason} With CI set, nothing may be skipped.", pytrace=False)
    pytest.skip(reason)


def require_program(program, name):
    if not shutil.which(program, path=SYSTEM_PATH):
        skip_unless_in_ci(f"{name} is missing.")


def require_agent(pin):
    if pin.registry == "npm":
        require_program("node", "Node.js")
    if pin.needs_new_node and not new_node():
        skip_unless_in_ci(f"{NO_NEW_NODE} Then run: {INSTALL_COMMAND}")
    if not pin.is_installed():
        skip_unless_in_ci(f"{pin.requirement} is not installed. Run: {INSTALL_COMMAND}")


def require_no_network():
    if os.name != "posix":
        skip_unless_in_ci("The harness drives agents on Linux and macOS only.")
    if has_network() and namespace_is_available():
        pytest.fail("Agents must not reach the network. Run the tests through scripts/offline", pytrace=False)


def has_network():
    # Where their modules are loaded, the kernel puts these idle tunnel devices into every new namespace.
    idle = {"tunl0", "sit0", "gre0", "gretap0", "erspan0", "ip_vti0", "ip6_vti0", "ip6tnl0", "ip6gre0"}
    return any(name != "lo" and name not in idle for _, name in socket.if_nameindex())


@functools.cache
def namespace_is_available():
    probe = subprocess.run([REPOSITORY / "scripts/offline", "--available"], env={"PATH": SYSTEM_PATH}, check=False)
    return probe.returncode == 0
