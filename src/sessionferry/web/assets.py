"""The desktop's scripts, styles and icon, by address."""

from __future__ import annotations

from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

from sessionferry.render.html_templates import STYLES

# Not `mimetypes`: some Windows registries call a script text/plain, and a browser then refuses it.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

ASSETS = {
    f"/-/static/{path.name}": path
    for folder in (STYLES, Path(__file__).with_name("static"))
    for path in folder.iterdir()
    if path.suffix in _MEDIA_TYPES
}


def asset(request: Request) -> Response:
    path = ASSETS[request.scope["path"]]
    return Response(path.read_bytes(), media_type=_MEDIA_TYPES[path.suffix])
