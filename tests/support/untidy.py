"""What real folders have and tidy ones lack: mounted volumes and other users' files. Both take root to set up."""

import os
import pkgutil
import subprocess
import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from unittest import mock

import pytest

import sessionferry

USER, OTHER_USER = 65534, 65533

needs_root = pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="takes root on Linux")


@contextmanager
def mounted(folder, source=None):
    """A fresh volume at `folder`, or with `source` a bind mount."""
    folder.mkdir(parents=True, exist_ok=True)
    arguments = ["--bind", source] if source else ["-t", "tmpfs", "volume"]
    if subprocess.run(["/bin/mount", *arguments, folder], capture_output=True).returncode:
        pytest.skip("this system lets root mount nothing")
    handle = os.open(folder, os.O_PATH)
    try:
        yield
    finally:
        place = os.readlink(f"/proc/self/fd/{handle}")
        os.close(handle)
        subprocess.run(["/bin/umount", place], check=True)


def give(top, owner):
    for path in [top, *Path(top).rglob("*")]:
        if os.lstat(path).st_uid != OTHER_USER:
            os.lchown(path, owner, owner)


@contextmanager
def as_user(*own_folders):
    """Without root's powers, and owning these folders but for what was given to OTHER_USER."""
    for module in pkgutil.walk_packages(sessionferry.__path__, "sessionferry."):
        if module.name.split(".")[1] not in ("__main__", "web", "mcp", "picker"):
            import_module(module.name)
    for folder in own_folders:
        give(folder, USER)
        for parent in Path(folder).parents:
            if parent.name.startswith(("pytest", "popen", "test_")):
                parent.chmod(0o711)
    os.setresuid(USER, USER, 0)
    try:
        with mock.patch("builtins.__import__", _import_as_root):
            yield
    finally:
        os.setresuid(0, 0, 0)


def _import_as_root(*arguments, real=__import__, **keywords):
    """Python and its packages may be root's alone."""
    user = os.geteuid()
    os.seteuid(0)
    try:
        return real(*arguments, **keywords)
    finally:
        os.seteuid(user)
