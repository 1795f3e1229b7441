"""The last line of an installed skill: a checksum of the rest, which tells our own file from one that was edited.

The proof lies in the file itself, so it outlasts the journal and travels with a person's dotfiles.
"""

from __future__ import annotations

import hashlib

# Installed files carry these words for good: with other words, none of them would be upgraded again.
_OPENING = b"\n<!-- From `sessions skills install`, which replaces this file only while it is unedited. sha256:"


def sealed(content: bytes) -> bytes:
    return content + _OPENING + hashlib.sha256(content).hexdigest().encode() + b" -->\n"


def is_intact(installed: bytes) -> bool:
    return sealed(installed.rpartition(_OPENING)[0]) == installed
