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
    "pydantic": "pydantic, which MCP and the price list need, does not load under Wine",
    "long": "Wine cannot resolve a path of over 260 characters, as that of a test's deepest files is",
    "carets": "Wine's cmd drops carets before it expands variables, and Windows' does so after",
}


class _SkippingImports:
    @staticmethod
    def find_spec(name, *_):
        if name in ("pydantic", "mcp"):
            pytest.skip(GAPS["pydantic"], allow_module_level=True)


if IS_WINE:
    sys.meta_path.insert(0, _SkippingImports)


def not_under_wine(gap):
    return pytest.mark.skipif(IS_WINE, reason=GAPS[gap])


def skip_at_gaps(patch):
    """Wine reports success for a link that it has not made, so a test would fail far from the cause."""
    start, link = subprocess.Popen.__init__, os.symlink

    def start_unless_git(self, args, *rest, **options):
        if args[0] == "git" and _is_called_by_a_test():  # The product itself must cope without git.
            pytest.skip(GAPS["git"])
        start(self, args, *rest, **options)

    def link_unless_tested(*arguments, **options):
        if _is_called_by_a_test():
            pytest.skip(GAPS["links"])
        link(*arguments, **options)

    patch.setattr(os, "symlink", link_unless_tested)
    patch.setattr(subprocess.Popen, "__init__", start_unless_git)


def _is_called_by_a_test():
    frame = sys._getframe(2)
    while frame.f_globals["__name__"] in sys.stdlib_module_names:
        frame = frame.f_back
    return not frame.f_globals["__name__"].startswith(("sessionferry", "_pytest"))
