"""Asking a server that a test started on loopback."""

import json
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from .waiting import DEADLINE_SECONDS


def fetch_json(url, body=None, headers=None):
    """GET, or with a body POST."""
    data = None if body is None else json.dumps(body).encode()
    request = Request(url, data, {"Content-Type": "application/json", **(headers or {})})
    try:
        with build_opener(ProxyHandler({})).open(request, timeout=DEADLINE_SECONDS) as response:
            return json.load(response)
    except HTTPError as error:
        with error:
            raise AssertionError(f"{url} answered {error.code}: {error.read().decode()}") from None
