"""The desktop's scripts, styles and icon."""

from __future__ import annotations

import base64
import hashlib
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

from sessionferry.render.html_templates import STYLES

# Not `mimetypes`: some Windows registries call a script text/plain, and a browser then refuses it.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

ASSETS = {
    path.name: path
    for folder in (STYLES, Path(__file__).with_name("static"))
    for path in folder.iterdir()
    if path.suffix in _MEDIA_TYPES
}

# The locked page may request nothing, so it carries these in itself.
LOCKED_SCRIPT = "".join(ASSETS[f"{name}.js"].read_text(encoding="utf-8") for name in ("early", "unlock"))
LOCKED_STYLE = "".join(
    ASSETS[f"{name}.css"].read_text(encoding="utf-8") for name in ("theme", "frame", "controls", "pages")
)


def policy_hash(content: str) -> str:
    """By which a content security policy admits this one inline script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"


def asset(request: Request) -> Response:
    path = ASSETS[request.scope["path"].rpartition("/")[2]]
    return Response(path.read_bytes(), media_type=_MEDIA_TYPES[path.suffix])
