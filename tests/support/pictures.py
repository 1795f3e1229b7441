"""Real images of any size."""

import io
import random
from base64 import b64decode, b64encode

import PIL.Image

from sessionferry.model import Image


def picture(width, height=16, name="", noise=False):
    """With `noise`, it takes three bytes a pixel."""
    size = (width, height)
    pixels = random.Random(width).randbytes(3 * width * height) if noise else bytes(3 * width * height)
    content = io.BytesIO()
    PIL.Image.frombytes("RGB", size, pixels).save(content, "png", compress_level=1)
    return Image("image/png", b64encode(content.getvalue()).decode(), name)


def size_of(base64):
    return PIL.Image.open(io.BytesIO(b64decode(base64))).size
