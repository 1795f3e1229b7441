"""What Wine 8 cannot show. A test that meets one of these gaps is skipped there, under the gap's name."""

import os
import subprocess
import sys

import pytest

if sys.platform == "win32":
    import ctypes

IS_WINE = sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version")

GAPS = {
    "links": "Wine makes neither symbolic links nor junctions",
    "git": "there is no git for Windows under Wine",
    "names": "psutil cannot name a process under Wine",
    "case": "Wine ignores a rename that changes only case",
    "pydantic": "pydantic, and so MCP, does not load under Wine",
}


def not_under_wine(gap):
    return pytest.mark.skipif(IS_WINE, reason=GAPS[gap])


def skip_at_gaps(patch):
    """Wine reports success for a link that it has not made, so a test would fail far from the cause."""
    start = subprocess.Popen.__init__

    def start_unless_git(self, args, *rest, **options):
        if args[0] == "git" and "sessionferry" not in _first_caller_outside_subprocess():
            pytest.skip(GAPS["git"])
        start(self, args, *rest, **options)

    patch.setattr(os, "symlink", lambda *arguments, **options: pytest.skip(GAPS["links"]))
    patch.setattr(subprocess.Popen, "__init__", start_unless_git)


def _first_caller_outside_subprocess():
    """The product must cope without git, so only a test's own call skips."""
    frame = sys._getframe(2)
    while frame.f_globals["__name__"] == "subprocess":
        frame = frame.f_back
    return frame.f_globals["__name__"]
