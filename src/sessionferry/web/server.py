"""Serving the desktop on loopback."""

from __future__ import annotations

import os
import signal
import socket
import threading
from contextlib import suppress

import uvicorn

from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.web.desktop import Desktop
from sessionferry.web.gate import Gate, Keys
from sessionferry.web.routes import application

USUAL_PORT = 7317
"""Links stay good across restarts only if the port does."""
_LOOPBACK = "127.0.0.1"


class Server:
    """Listens from the moment that it exists, so its address can be given out before it runs."""

    def __init__(self, env: Environment, port: int | None = None, is_demo: bool = False) -> None:
        self._socket = _listening(port)
        self._keys = Keys()
        self.desktop = Desktop(env, is_demo)
        port = self._socket.getsockname()[1]
        self.origin = f"http://{_LOOPBACK}:{port}"
        gate = Gate(application(self.desktop), self._keys, port)
        # No access log: the first request's address holds the token.
        settings = uvicorn.Config(gate, log_level="error", access_log=False, lifespan="off", ws="none")
        settings.proxy_headers = settings.server_header = False
        self._uvicorn = uvicorn.Server(settings)

    @property
    def url(self) -> str:
        return f"{self.origin}/?token={self._keys.token}"

    def one_time_url(self) -> str:
        """For a browser's command line, which other users of the machine can read."""
        return f"{self.origin}/?token={self._keys.new_ticket()}"

    def run(self) -> None:
        """Until it is stopped or interrupted. A move that is under way is finished first."""
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        if os.name == "nt":  # Windows does not rename a folder that a process stands in.
            os.chdir(os.path.expanduser("~"))
        with self._socket, suppress(KeyboardInterrupt):
            self._uvicorn.run([self._socket])
        self.desktop.jobs.wait_for_all()

    def stop(self) -> None:
        self._uvicorn.should_exit = True


def _listening(port: int | None) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listening(0)
        template, hint = "Port {port} cannot be used: {cause}.", "Choose another with --port, or leave it out."
        cause = os.strerror(error.errno) if error.errno else error
        raise failure(Code.LAUNCH_FAILED, "port_unusable", template, hint, port=port, cause=cause) from None
