"""The package as users get it: without the checkout, and without the development dependencies."""

import json
import os
import re
import subprocess
import zipfile
from http.cookiejar import CookieJar
from urllib.parse import urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

from tests.packaging.install import CHECKOUT, WAYS, installed_in, program

pytestmark = pytest.mark.slow


@pytest.fixture
def folder():
    if not (installed_in() and installed_in().is_dir()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Run `python -m tests.packaging.install` first")
    return installed_in()


@pytest.fixture(params=WAYS)
def installed(request, folder):
    return folder / request.param


def run(installed, *arguments, name="sessions"):
    return subprocess.run([program(installed, name), *arguments], capture_output=True, encoding="utf-8")


def test_the_wheel_holds_every_file_of_the_package_and_nothing_else(folder):
    source = CHECKOUT / "src"
    files = {
        path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file() and path.suffix != ".pyc"
    }
    with zipfile.ZipFile(next((folder / "dist").glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == files
    assert "sessionferry/py.typed" in files


def test_the_demo_and_the_skills_work(installed, home):
    assert "Retry failed card charges" in run(installed, "demo", name="sessionferry").stdout
    (home / ".claude").mkdir()
    assert json.loads(run(installed, "skills", "install", "--json").stdout)["ok"]
    assert len(list(home.glob(".claude/skills/*/SKILL.md"))) == 3


def test_mcp_says_how_to_get_its_extra(installed):
    ran = run(installed, "mcp")
    assert (ran.returncode, "mcp" in ran.stderr.partition("Hint:")[2]) == (1, True)


def test_the_desktop_serves_its_pages_and_their_files(installed):
    command = [program(installed, "sessions"), "ui", "--demo", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            address = server.stdout.readline().strip()
            browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
            with browser.open(address) as response:
                page, address = response.read().decode(), response.url
            assets = re.findall(r'(?:src|href)="([^"]+\.(?:css|js)[^"]*)"', page)
            assert assets
            for asset in assets:
                with browser.open(urljoin(address, asset)) as response:
                    assert response.read()
        finally:
            server.terminate()
