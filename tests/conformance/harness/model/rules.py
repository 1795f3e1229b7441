"""The checks that the three protocols share. Each refusal names its rule, so that a test can tell which one fired."""

import base64
import hashlib
import io
import json
import re

import PIL.Image

from .request import Image


class Rejected(Exception):
    def __init__(self, rule, detail):
        super().__init__(f"{rule}: {detail!r:.300}")
        self.rule = rule


def require(condition, rule, detail):
    if not condition:
        raise Rejected(rule, detail)


def is_identifier(value, longest=None):
    legal = isinstance(value, str) and re.fullmatch(r"[A-Za-z0-9_-]+", value)
    return bool(legal) and (longest is None or len(value) <= longest)


def check_tool_name(name):
    require(is_identifier(name, longest=64), "illegal tool name", name)


def check_text(text):
    require(isinstance(text, str) and text.strip(), "blank text", text)


def parse_arguments(arguments):
    try:
        parsed = json.loads(arguments)
    except (TypeError, ValueError):
        parsed = None
    require(isinstance(parsed, dict), "tool input is not an object", arguments)
    return parsed


def seal(reasoning):
    """Stands for a vendor's signature or encryption: only reasoning that this model produced has it."""
    return hashlib.sha256(f"scripted model {reasoning}".encode()).hexdigest()


class Pairing:
    """Follows calls and results through a history: every call is new, and is answered exactly once."""

    def __init__(self):
        self.seen = set()
        self.waiting = set()

    def call(self, call_id):
        require(call_id not in self.seen, "repeated call id", call_id)
        self.seen.add(call_id)
        self.waiting.add(call_id)

    def result(self, call_id):
        require(call_id in self.waiting, "result without call", call_id)
        self.waiting.remove(call_id)

    def check_all_answered(self):
        require(not self.waiting, "call without result", sorted(self.waiting))


def check_images(history, count, bytes_each, bytes_in_all, pixels=None):
    """As the vendor documents its limits. Sizes count base64."""
    images = [item.data_url.partition(";base64,") for item in history if isinstance(item, Image)]
    require(len(images) <= count, "too many images", len(images))
    require(sum(len(data) for *_, data in images) <= bytes_in_all, "request too large", len(images))
    for header, _, data in images:
        require(len(data) <= bytes_each, "image too large", len(data))
        try:
            opened = PIL.Image.open(io.BytesIO(base64.b64decode(data)))
        except (OSError, ValueError):
            raise Rejected("unreadable image", data) from None
        if pixels:  # The vendor that minds them also minds the type.
            require(header == f"data:{opened.get_format_mimetype()}", "wrong image type", header)
            require(max(opened.size) <= pixels, "too many pixels", opened.size)
