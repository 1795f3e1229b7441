"""Telling a model on the person's own machine or network from a vendor's."""

from __future__ import annotations

from ipaddress import ip_address
from urllib.parse import urlsplit


def is_local_url(url: object) -> bool:
    try:
        host = urlsplit(url).hostname if isinstance(url, str) else None
    except ValueError:
        return False
    if not host:
        return False
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".lan", ".internal", ".home.arpa"))
