import os
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from sessionferry.environment import Environment
from tests.support import wine

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

KEPT_VARIABLES = ("PATH", "CI", "SYSTEMROOT", "COMSPEC", "PYTHONUTF8", "PYTHONPYCACHE", "PYTEST_", "SESSIONFERRY_TEST_")


def isolate(patch, folder):
    """Point the process at a throwaway home, so that no test can reach a real agent's data."""
    for name in list(os.environ):
        if not name.startswith(KEPT_VARIABLES):
            patch.delenv(name)
    for names, subfolder in [("HOME USERPROFILE", "home"), ("TMPDIR TEMP TMP", "tmp"), ("XDG_RUNTIME_DIR", "run")]:
        (folder / subfolder).mkdir(mode=0o700, exist_ok=True)
        for name in names.split():
            patch.setenv(name, str(folder / subfolder))
    patch.setenv("LANG", "C.UTF-8")
    patch.setattr(tempfile, "tempdir", str(folder / "tmp"))
    patch.chdir(folder / "home")
    return folder / "home"


@pytest.fixture(autouse=True, scope="session")
def _isolated_session(tmp_path_factory):
    """Covers the fixtures that outlive a test."""
    with pytest.MonkeyPatch.context() as patch:
        isolate(patch, tmp_path_factory.mktemp("session"))
        if wine.IS_WINE:
            wine.skip_at_gaps(patch)
        yield


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    return isolate(monkeypatch, tmp_path)


@pytest.fixture
def env(home):
    return Environment.current()


@pytest.fixture
def world(home):
    from tests.support.world import World

    return World(home)


@pytest.fixture
def other_disk(home):
    """A folder across a real file-system boundary from the home."""
    disk = "D:\\" if wine.IS_WINE else "/dev/shm"
    if not os.path.isdir(disk) or os.stat(disk).st_dev == home.stat().st_dev:
        (pytest.fail if os.environ.get("CI") and sys.platform == "linux" else pytest.skip)("No second file system")
    with tempfile.TemporaryDirectory(dir=disk) as folder:
        yield Path(folder)


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.stats.get("passed", [])
    if points := sum(value for report in reports for name, value in report.user_properties if name == "fault points"):
        terminalreporter.write_line(f"Faults were injected at {points:,} points.")
