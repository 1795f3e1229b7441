import os
import shutil
import tempfile

import pytest
from msgspec.structs import replace

from sessionferry.demo.history import build
from tests.web.support import StandInTerminal, serving

CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome")
PATIENCE_MS = 20_000


@pytest.fixture
def terminal(tmp_path):
    return StandInTerminal(tmp_path / "terminal")


@pytest.fixture
def desktop(env, terminal):
    """On the test's own home, which starts empty."""
    with serving(replace(env, variables={**env.variables, "SESSIONS_TERMINAL": terminal.command})) as client:
        yield client


@pytest.fixture
def demo(home, desktop):
    """The same, with the invented history of five agents."""
    build(str(home))
    return desktop


@pytest.fixture(scope="package")  # Not "session": while Playwright runs, no other test can start an event loop.
def chromium():
    from playwright.sync_api import expect, sync_playwright

    program = os.environ.get("SESSIONFERRY_TEST_CHROMIUM") or next(filter(shutil.which, CHROMIUM_NAMES), None)
    if not program:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("No chromium on PATH. Install it, or name it in SESSIONFERRY_TEST_CHROMIUM.")
    expect.set_options(timeout=PATIENCE_MS)
    # Chromium puts a socket into its temp folder, and pytest's paths can be too long for one.
    with tempfile.TemporaryDirectory(dir="/tmp" if os.name == "posix" else None) as short, sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which(program) or program, env={**os.environ, "TMPDIR": short}
        )
        yield browser
        browser.close()


@pytest.fixture
def new_page(chromium):
    """Pages of a fresh profile. A script error, or anything that the page's policy had to stop, fails the test."""
    contexts, complaints = [], []

    def open_page(**settings):
        contexts.append(chromium.new_context(permissions=["clipboard-read", "clipboard-write"], **settings))
        contexts[-1].set_default_timeout(PATIENCE_MS)
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: complaints.append(error.message))
        page.on("console", lambda line: "Content Security Policy" in line.text and complaints.append(line.text))
        page.complaints = complaints
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []


@pytest.fixture
def visit(new_page, desktop):
    """Opens an address of the desktop with the token, as the printed one does."""

    def open_at(path="/", **settings):
        page = new_page(**settings)
        page.goto(f"{desktop.origin}{path}{'&' if '?' in path else '?'}token={desktop.token}")
        return page

    return open_at
