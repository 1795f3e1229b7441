"""What a transcript keeps in other files: images and long tool output.

Both are looked for in the store itself, never at the absolute path that a record names.
"""

from __future__ import annotations

import os
import re
from base64 import b64encode
from collections.abc import Iterable

from sessionferry.agents.workbuddy import layout
from sessionferry.agents.workbuddy.records import Block, text_at
from sessionferry.model import Image

_LARGEST_FILE_BYTES = 64 << 20
_IMAGE_TYPES = frozenset({"input_image", "image", "image_blob_ref"})
_DIGEST = re.compile(r"[0-9a-f]{64}")
_DATA_URL = re.compile(r"data:([\w/+.-]+);base64,")
_SPILLED = re.compile(r"<persisted-output>\n[^\n]*[\\/]tool-results[\\/]([\w.-]+)\n")


def is_image(block: Block) -> bool:
    return block.type in _IMAGE_TYPES


def images_in(blocks: Iterable[Block], root: str) -> tuple[Image, ...]:
    return tuple(_image(block, root) for block in blocks if is_image(block))


def _image(block: Block, root: str) -> Image:
    if isinstance(block.image, str) and (inline := _DATA_URL.match(block.image)):
        return Image(inline[1], block.image[inline.end() :])
    reference = block.image or {"blob_id": block.blob_id, "mime": block.mime}
    digest, media_type = text_at(reference, "blob_id"), text_at(reference, "mime") or "image/png"
    content = _content(layout.blob_path(root, digest, media_type)) if _DIGEST.fullmatch(digest) else None
    return Image(media_type, b64encode(content or b"").decode())


def spill_folder(transcript: str) -> str:
    return os.path.join(layout.side_folder(transcript), "tool-results")


def spilled_output(text: str, transcript: str) -> str | None:
    """The whole output, if `text` is only its preview and the file is still there."""
    cited = _SPILLED.match(text)
    content = _content(os.path.join(spill_folder(transcript), cited[1])) if cited else None
    return content.decode(errors="replace") if content else None


def _content(path: str) -> bytes | None:
    if os.path.islink(path) or not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            return file.read() if os.fstat(file.fileno()).st_size <= _LARGEST_FILE_BYTES else None
    except OSError:
        return None
