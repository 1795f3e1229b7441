"""Install the pinned agents into the ignored `.agents/` folder: `python -m tests.conformance.harness`."""

import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
AGENTS_FOLDER = REPOSITORY / ".agents"
INSTALL_COMMAND = "python -m tests.conformance.harness"
SYSTEM_PATH = os.environ.get("PATH", os.defpath)  # Read at import, because every test gets a cleared environment.


@dataclass(frozen=True)
class Pin:
    name: str
    registry: str
    requirement: str
    program: str
    needs_new_node: bool = False

    @property
    def folder(self):
        return AGENTS_FOLDER / self.name

    @property
    def executable(self):
        return self.folder / self.program

    @property
    def receipt(self):
        """Written last, so that an interrupted install or an older pin does not count as installed."""
        return self.folder / "installed.txt"

    def is_installed(self):
        return self.executable.exists() and self.receipt.exists() and self.receipt.read_text() == self.requirement


PINS = {
    pin.name: pin
    for pin in (
        Pin("claude", "npm", "@anthropic-ai/claude-code@2.1.358", "node_modules/.bin/claude"),
        Pin("codex", "npm", "@openai/codex@0.177.3", "node_modules/.bin/codex"),
        Pin("opencode1", "npm", "opencode-ai@1.19.5", "node_modules/.bin/opencode"),
        Pin("opencode2", "npm", "@opencode/cli@2.2.5", "node_modules/.bin/opencode"),
        Pin("workbuddy", "pypi", "codebuddy-agent-sdk==0.3.274", "codebuddy_agent_sdk/bin/codebuddy-headless"),
        Pin("pi", "npm", "@earendil-works/pi-coding-agent@1.11.0", "node_modules/.bin/pi", needs_new_node=True),
        Pin("gemini", "npm", "@google/gemini-cli@0.72.0", "node_modules/.bin/gemini"),
        Pin("qwen", "npm", "@qwen-code/qwen-code@0.24.4", "node_modules/.bin/qwen", needs_new_node=True),
        Pin("kimi", "npm", "@moonshot-ai/kimi-code@2.1.0", "node_modules/.bin/kimi", needs_new_node=True),
        Pin("copilot", "npm", "@github/copilot@1.0.102", "node_modules/.bin/copilot"),
    )
}
NEW_NODE = Pin("node", "conda-forge", "nodejs=22.22.3", "bin/node")  # Installed only where the system's is too old.
NEW_NODE_VERSION = (22, 19)
NO_NEW_NODE = "Node.js 22.19 or later is missing. Install it, or micromamba, which fetches it from conda-forge."


@functools.cache
def new_node():
    """A Node.js that is new enough for every agent: the system's, or else the one in `.agents/`, or None."""
    if system_node := shutil.which("node", path=SYSTEM_PATH):
        version = subprocess.run([system_node, "--version"], capture_output=True, text=True, check=False).stdout
        if tuple(map(int, re.findall(r"\d+", version))) >= NEW_NODE_VERSION:
            return Path(system_node)
    return NEW_NODE.executable if NEW_NODE.is_installed() else None


def registry_settings():
    """What npm needs of the real environment to reach its registry, and nothing that locates an agent's data."""
    names = ("PATH", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
    settings = {
        name: value
        for name, value in os.environ.items()
        if name.upper() in names or name.upper().startswith("NPM_CONFIG_")
    }
    if not any(name.upper() == "NPM_CONFIG_USERCONFIG" for name in settings):
        settings["NPM_CONFIG_USERCONFIG"] = str(Path.home() / ".npmrc")
    return settings


def install_from_npm(pin):
    settings = registry_settings()
    if pin.needs_new_node:
        settings["PATH"] = f"{new_node().parent}{os.pathsep}{SYSTEM_PATH}"
    # Install scripts may start the agent, and an agent tidies up whichever home it finds.
    with tempfile.TemporaryDirectory() as home:
        (pin.folder / "package.json").write_text('{"private": true}\n')
        subprocess.run(
            ["npm", "install", "--no-audit", "--no-fund", "--save-exact", pin.requirement],
            cwd=pin.folder,
            env={**settings, "HOME": home, "TMPDIR": home, "XDG_RUNTIME_DIR": home},
            check=True,
        )


def install_from_pypi(pin):
    # Installing a wheel runs none of its code, so pip can keep the real home and its configuration.
    options = ["--quiet", "--no-deps", "--no-compile", "--only-binary", ":all:", "--target", pin.folder]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, pin.requirement], check=True)
    pin.executable.chmod(0o755)


def install_from_conda_forge(pin):
    pin.folder.rmdir()  # micromamba refuses a folder that it did not make.
    options = ["--quiet", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix", pin.folder.resolve()]
    subprocess.run(["micromamba", "create", *options, pin.requirement], check=True)


def install(pin):
    print(f"Installing {pin.requirement}", flush=True)
    shutil.rmtree(pin.folder, ignore_errors=True)
    pin.folder.mkdir(parents=True)
    {"npm": install_from_npm, "pypi": install_from_pypi, "conda-forge": install_from_conda_forge}[pin.registry](pin)
    if not pin.executable.exists():
        sys.exit(f"{pin.requirement} did not provide {pin.program}")
    pin.receipt.write_text(pin.requirement)


def main():
    if not new_node() and shutil.which("micromamba"):
        install(NEW_NODE)
        new_node.cache_clear()
    for pin in PINS.values():
        if pin.is_installed():
            continue
        if pin.registry == "npm" and not shutil.which("npm"):
            print(f"Node.js is missing, so {pin.requirement} is not installed and its tests will be skipped.")
        elif pin.needs_new_node and not new_node():
            print(f"{NO_NEW_NODE} Until then the tests of {pin.requirement} will be skipped.")
        else:
            install(pin)
