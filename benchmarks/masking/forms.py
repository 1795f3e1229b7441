"""Forms of secrets and of innocent look-alikes, filled with values invented from a seed.

A form is one line. `⏎` is a line break, and `«hex:32»` is a value of that alphabet and length. In a secret form, the
values are the secret, but for those written `‹hex:32›`.
"""

import base64
import re
import string
from pathlib import Path
from random import Random
from uuid import UUID

SAMPLES_PER_FORM = 20
_TELLING_LENGTH = 6
_ALPHABETS = {
    "hex": "0123456789abcdef",
    "HEX": "0123456789ABCDEF",
    "num": string.digits,
    "low": string.ascii_lowercase + string.digits,
    "UP": string.ascii_uppercase + string.digits,
    "b32": string.ascii_uppercase + "234567",
    "b62": string.ascii_letters + string.digits,
    "url": string.ascii_letters + string.digits + "-_",
    "sym": string.ascii_letters + string.digits + "!#%*+^~",
}
_WORDS = ("maple", "harbor", "walrus", "copper", "meadow", "falcon", "juniper", "lantern", "pepper", "glacier")


def forms(name, kind):
    return (Path(__file__).parent / f"{name}.{kind}.txt").read_text(encoding="utf-8").splitlines()


def misses(form, mask):
    """In how many samples any six characters in a row of a secret survive."""
    return sum(any(_shows(secret, text, mask(text)) for secret in secrets) for text, secrets in samples(form))


def false_alarms(form, mask):
    return sum(mask(text) != text for text, _ in samples(form))


def _shows(secret, text, masked):
    pieces = (secret[start : start + _TELLING_LENGTH] for start in range(max(1, len(secret) - _TELLING_LENGTH + 1)))
    return any(piece in masked and piece not in text.replace(secret, "") for piece in pieces)


def samples(form):
    random = Random(form)
    for _ in range(SAMPLES_PER_FORM):
        text, secrets = "", []
        for piece in re.split("([«‹].*?[»›])", form.replace("⏎", "\n")):
            value = _invented(random, *piece[1:-1].split(":")) if piece.startswith(("«", "‹")) else piece
            secrets += [value] if piece.startswith("«") else []
            text += value
        yield text, secrets


def _invented(random, shape, length="0"):
    match shape:
        case "uuid":
            return str(UUID(bytes=random.randbytes(16), version=4))
        case "b64":
            return base64.b64encode(random.randbytes(int(length))).decode()
        case "word":
            return "".join(random.sample(_WORDS, 2))
        case "phrase":
            return " ".join(random.sample(_WORDS, 4))
        case "human":
            return f"{random.choice(_WORDS).title()}{random.choice(['', '@', '_'])}{random.randint(10, 2030)}"
    return "".join(random.choices(_ALPHABETS[shape], k=int(length)))
