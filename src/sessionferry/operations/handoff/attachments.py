"""Which images travel, and at what size. Past a vendor's limits a request fails, or is sent without any image."""

from __future__ import annotations

import io
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from sessionferry.agents.writing import Destination, ImageLimits, Message, Prompt, Reply
from sessionferry.model import ASSISTANT, TOOL_RESULT, Image, Turn
from sessionferry.operations.handoff.types import Losses, LossKind

NO_IMAGE = "[sessionferry: an attachment here could not be carried over.]"

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_MOST_PIXELS = 80_000_000
"""Shrinking a larger one would take hundreds of megabytes."""


class Attachments:
    def __init__(self, losses: Losses, destination: Destination) -> None:
        self.names: dict[str, None] = {}
        """Of those that stay behind."""
        self.unnamed: Counter[str] = Counter()
        """The others, by media type."""
        self._losses, self._destination = losses, destination

    def screened(self, turn: Turn) -> Turn:
        """Without the attachments that cannot travel at any size."""
        has_place = turn.kind is not ASSISTANT and (
            turn.kind is not TOOL_RESULT or self._destination.takes_result_images
        )
        can_travel = has_place and self._destination.images.count > 0
        return self.leave(
            turn, [each for each in turn.images if not (can_travel and each.base64 and "image/" in each.media_type)]
        )

    def leave(self, turn: Turn, images: Collection[Image]) -> Turn:
        self._record(images)
        return _with(turn, tuple(each for each in turn.images if each not in images))

    def limit(self, messages: list[Message], held: Collection[int]) -> None:
        """Shrink what is too large, and keep the newest that fit. `held` are the sizes of those in the target."""
        limits = self._destination.images
        count, size = limits.count - len(held), limits.bytes_in_all - sum(held)

        def limited(turn: Turn) -> Turn:
            nonlocal count, size
            kept: list[Image] = []
            for image in reversed(turn.images):
                legal, is_shrunk = _made_legal(image, limits) if count > 0 and size > 0 else (None, False)
                if legal:
                    count, size = count - 1, size - len(legal.base64)
                if legal and size >= 0:
                    kept.insert(0, legal)
                    self._losses[LossKind.IMAGE_SHRUNK] += is_shrunk
                else:
                    self._record([image])
            return _with(turn, tuple(kept))

        for message in reversed(messages):
            if isinstance(message, Prompt) and message.turn.images:
                message.turn = limited(message.turn)
            for use in reversed(message.uses) if isinstance(message, Reply) else ():
                use.result = limited(use.result) if use.result.images else use.result

    def _record(self, images: Iterable[Image]) -> None:
        for image in images:
            self._losses[LossKind.IMAGE] += 1
            if image.name:
                self.names[image.name] = None
            else:
                self.unnamed[image.media_type] += 1


def _with(turn: Turn, images: tuple[Image, ...]) -> Turn:
    """The person's words stay as they are, unless there are none."""
    text = turn.text
    if len(images) < len(turn.images) and (turn.kind is TOOL_RESULT or not text.strip()):
        text = f"{text}\n{NO_IMAGE}".lstrip()
    return replace(turn, text=text, images=images)


def _made_legal(image: Image, limits: ImageLimits) -> tuple[Image | None, bool]:
    """None if no vendor could read it; and whether it was shrunk. Vendors also refuse a wrong media type."""
    import PIL.Image
    import PIL.ImageOps

    try:
        with PIL.Image.open(io.BytesIO(b64decode(image.base64)), formats=_FORMATS) as opened:
            media_type = "image/jpeg" if opened.format == "MPO" else opened.get_format_mimetype()
            if max(opened.size) <= limits.pixels and len(image.base64) <= limits.bytes_each:
                return replace(image, media_type=(media_type or "").replace("apng", "png")), False
            if opened.width * opened.height > _MOST_PIXELS:
                return None, False
            picture = PIL.ImageOps.exif_transpose(opened).convert("RGBA" if opened.has_transparency_data else "RGB")
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError):
        return None, False
    picture.thumbnail((limits.pixels, limits.pixels))
    for kind in ("jpeg",) if media_type == "image/jpeg" else ("png", "jpeg"):  # Text in a screenshot is sharper in PNG.
        content = io.BytesIO()
        (picture.convert("RGB") if kind == "jpeg" else picture).save(content, kind, quality=85, compress_level=3)
        if len(encoded := b64encode(content.getvalue()).decode()) <= limits.bytes_each:
            return Image(f"image/{kind}", encoded, image.name), True
    return None, False
