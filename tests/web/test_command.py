"""`sessions ui`."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import psutil
import pytest

from sessionferry.web import server
from tests.support.cli import sessions
from tests.web.support import serving


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_the_demo_is_served_on_loopback_opened_in_a_browser_and_cleared_away(home, terminal):
    command = [sys.executable, "-m", "sessionferry", "ui", "--demo", "--port", "0"]
    variables = {**os.environ, "BROWSER": f"{terminal.command} %s"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=variables) as ui:
        try:
            url = ui.stdout.readline().strip()
            with urlopen(url.replace("/?", "/workspaces?")) as answer:
                assert answer.status == 200
            listening = [each.laddr.ip for each in psutil.Process(ui.pid).net_connections() if each.status == "LISTEN"]
            (opened,) = terminal.wait_for(1)[0]["arguments"]
        finally:
            ui.send_signal(signal.SIGTERM)
        assert "Traceback" not in ui.stderr.read()
    assert ui.returncode == 0
    assert listening == ["127.0.0.1"]
    assert opened != url
    assert opened.partition("=")[0] == url.partition("=")[0]
    assert list(Path(os.environ["TMPDIR"]).iterdir()) == list(home.iterdir()) == []


def test_a_port_that_is_taken_is_refused_if_it_was_asked_for_and_avoided_if_not(env, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "Choose another" in sessions("ui", "--no-browser", "--port", port, status=1).err
        monkeypatch.setattr(server, "USUAL_PORT", port)
        with serving(env, port=None) as desktop:
            assert desktop.port != port


@pytest.mark.parametrize("port", ["70000", "-1", "http"])
def test_a_port_must_be_one(port):
    assert "--port" in sessions("ui", "--no-browser", f"--port={port}", status=2).err
