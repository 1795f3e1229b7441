"""Whether a value is a secret, judged by its name and by how random it is."""

from __future__ import annotations

import re
from functools import cache
from itertools import pairwise, product

from sessionferry.redact.names import Claim, Name

MARK = "[masked:"
JUDGED_LENGTH = 256
"""Only so much of a value is looked at."""
_SAMPLE_LENGTH = 96

# For each letter, the letters that follow it in the words that programmers use.
_FOLLOWERS = (
    "bcdfgiklmnprstuvwxy aceijlorsuy acehiklmorstuy adeilorstuy abcdefgiklmnopqrstvwxy aefilorstuy aeghilnorsu aeiortu"
    " abcdefglmnoprstvxz aeosu aeils adefilnopstuy abdeilmopstuy acdefgiklnopstuvy abcdfgiklmnoprstuvwx adehiloprstuy"
    " lu acdefgiklmnoprstuvy aceghiklmnopqrstuwy acdefhilmnoprstuwy abcdefgilmnprst aeio aehinors aceipt einpst aeio"
)

_SECRET_WORD = r"(?i:pass|pwd|secret|token|key|cred|auth)"
_TYPE = r"(?:[a-z]*(?:int|float|bytes?|char)|[uif])\d{1,3}|str|string|text|bytes|bool|boolean|number|any|unknown|object"
_TERM = (
    r"(?i:sha|base|utf|aes|rsa|[hre]s|oauth|argon|pbkdf|ed|x|u?int|float|bytes|amd|arm|win)-?\d+[a-z]{0,2}"
    r"|\d+[a-z]{1,7}"
)
_KEYWORD = (
    r"none|null|nil|true|false|undefined|required|optional|await|new|self|this|value|empty|hidden|invalid|missing|unset"
    r"|password|passwd|passwort|pass|secret|token|todo|enabled|disabled|default|read|write|inherit|include|omit|hashed"
)


def looks_random(value: str, shortest: int = 12) -> bool:
    """Most of it is random, after a prefix or between separators."""
    value = value[:_SAMPLE_LENGTH]
    if len(value) < shortest:
        return False
    runs = re.findall(r"[A-Za-z0-9]+", value)
    if _is_bumpy(runs) or re.fullmatch(r"(?i)(?:\w{1,12}[-_:])?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", value):
        return True
    longest = max(runs, key=len, default="")
    return len(longest) >= max(16, 0.6 * len(value)) and (_is_hexadecimal(longest) or _is_bumpy([longest]))


def looks_like_a_key(value: str) -> bool:
    """Long, random and of both cases, as hashes are not, and without the prefix of a common kind of id."""
    is_id = re.match(
        r"(?:msg|req|call|\w{0,3}toolu|resp|chatcmpl|file|run|gen|asst|price|container|cs|pk|id|sha\d*)[-_]", value
    )
    return not is_id and value not in (value.lower(), value.upper()) and looks_random(value, 24)


def _is_hexadecimal(run: str) -> bool:
    return bool(re.fullmatch(r"(?i)(?:0x)?[0-9a-f]+", run)) and not run.isdigit() and not run.isalpha()


def _is_bumpy(runs: list[str]) -> bool:
    """Words and numbers run smoothly; in random text every other character is a surprise after the one before."""
    pairs = sum(map(len, runs)) - len(runs)
    surprises = pairs - sum(map(_smooth_pairs().__contains__, pairwise(" ".join(runs))))
    return surprises >= max(4, 0.36 * pairs)


@cache
def _smooth_pairs() -> frozenset[tuple[str, ...]]:
    pairs = [chr(ord("a") + at) + letter for at, letters in enumerate(_FOLLOWERS.split()) for letter in letters]
    cased = (tuple(each) for pair in pairs for each in (pair, pair.title(), pair.upper()))
    return frozenset([*cased, *product("0123456789", repeat=2)])


def is_placeholder(value: str) -> bool:
    """A variable, a template, a path, an address or a blank to fill in."""
    pattern = (
        r"\$[{(]|\$[A-Z_][A-Z0-9_]*$|\$[a-z_]+(?:[A-Z][a-z]+)*$|\$\d$|\$env:|@[\w.]+@$|%\w+%$|%\(?\w*\)?[sqv]$|#?\{.*\}$|\{\{"
        r"|<.*>$|\[.*\]$|(?:~|\.\.?)?/[\w.-]+(?:/[\w.-]+)*/?$(?<![A-Za-z0-9]{24})|[A-Za-z]:\\|[\w+]{2,12}://|arn:"
        r"|(?i:(?:[a-z]{2,8}[-_]){0,3}(?:your|x{3,}$|\*{3})|[x*•._ -]*$|env[:.]|placeholder|redacted"
        r"|(?:none|null|nil|true|false|undefined|password|pass|secret|token|string|todo)$)|.{0,24}(?:\.\.\.|…)$"
    )
    if re.fullmatch(r"/[A-Za-z0-9+/]{19,}=*", value[:JUDGED_LENGTH]) and looks_random(value):
        return False  # Base64 can start like a path.
    return MARK in value or bool(re.match(pattern, value[:JUDGED_LENGTH], re.ASCII))


def is_secret(name: Name, value: str, *, is_literal: bool = True, is_certain: bool = True) -> bool:
    """Without `is_literal` the value could be code; without `is_certain` it may not belong to the name at all."""
    value = value[:JUDGED_LENGTH]
    if not is_certain and re.match(r"[\w-]+=[^=]", value):
        return False  # That is the next name.
    if len(value) < 4 or is_placeholder(value) or _is_reference(value):
        return False
    if name.claim is Claim.PERHAPS:
        return _is_one_word(value) and looks_random(value, 20 if name.is_alone else 16) and not _is_id(name, value)
    if not is_literal and _is_code(name, value):
        return False
    if _is_one_word(value) and looks_random(value, 12 if is_certain or name.kind == "password" else 16):
        return True
    if name.claim is Claim.TOKEN:
        return is_certain and looks_made_up(value) and (is_literal or not re.search(r"[A-Za-z]\d$", value))
    return not _is_label(name, value) if is_certain else looks_made_up(value)


def looks_made_up(value: str) -> bool:
    """As people make passwords: letters with a number or a sign, but not as in `utf8`, `node-18` or `file.py:12`."""
    if not (len(value) >= 6 and _is_one_word(value) and re.search(r"[A-Za-z]", value) and re.search(r"[\d!@#]", value)):
        return False
    return not re.fullmatch(
        rf"{_TERM}|[a-z]+@[a-z][a-z\d.]+|\w+(?:[-./:]\w+)+|[a-z\d]+(?:_[a-z\d]+)+|[A-Z\d]+(?:_[A-Z\d]+)+", value
    )


def _is_one_word(value: str) -> bool:
    return bool(re.fullmatch(r"[!-~¡-ɏ]+", value))


def _is_reference(value: str) -> bool:
    """A version, a file, a pattern, a template, or the name of a constant."""
    pattern = (
        r"[~^<>=v ]{0,3}\d+(?:\.[\dx*]+){1,3}(?:[-+ ,].*)?|[\w./-]+\.[a-z]{2,4}(?::\d+)*|\^.*\$"
        r"|.*(?:\$\{\w|\(\?[:=!<]|\[-?\d\]|\\[xu][\da-f]{2}|ABCDEFGHIJKLMNOPQRSTUVWXYZabc).*"
        r"|0x[0-9a-fA-F]{40}|pk_\w+"
        r"|#[0-9a-fA-F]{3,8}|(?:\W?%[sdv])+|\w[\w.]*\(.*\)|[A-Z]+\d{0,3}(?:_[A-Z]*\d{0,3})+,?"
    )
    return bool(re.fullmatch(pattern, value, re.ASCII))


def _is_id(name: Name, value: str) -> bool:
    """A bare `key` is mostly that of a map or a row."""
    return (
        name.is_alone
        and name.kind == "key"
        and bool(re.search(r"[0-9a-f]{8}-[0-9a-f]{4}-|\w:\w|^[a-z]{2,}(?:/|-[\w.]+-)", value))
    )


def _is_code(name: Name, value: str) -> bool:
    """Whether an unquoted value is an expression, a type or another variable."""
    if re.match(r"(?:[-&*!]{0,2}[A-Za-z_][\w.:]*)?[(\[{<]|[-=]{2}|:", value):
        return not (name.is_setting and value[0].isalnum() and looks_random(value) and value[-1] not in "([{<)],")
    if not re.fullmatch(r"[&*!]?[A-Za-z_]\w*(?:(?:[?!]?\.|::|->)[A-Za-z_]\w*)*[.:!?]?", value):
        return False
    if any(looks_random(part) for part in value.split(".")):
        return False
    if re.search(r"\.\w|::|->|^[&*!]", value) or re.fullmatch(_TYPE, value, re.IGNORECASE):
        return True
    return not name.is_setting and (bool(re.search(_SECRET_WORD, value)) or not re.search(r"\d!?$", value))


def _is_label(name: Name, value: str) -> bool:
    """Words about a password, as in a form, a message or a test."""
    if re.fullmatch(rf"(?:{_KEYWORD}|{_TYPE})(?:[.:!]|\|.*)?", value, re.IGNORECASE) or not re.search(
        r"[A-Za-z0-9]", value
    ):
        return True
    if not re.fullmatch(r"[ -ɏ]+", value) or value[0] in " ,+)":
        return True
    if " " in value:
        is_sentence = re.search(r"^[A-Z]|[.?!:]$|\b(?:an?|the|is|of|to|for|not|in|or|and)\b", value)
        return bool(is_sentence or re.search(_SECRET_WORD, value))
    is_words = re.fullmatch(r"[A-Za-z]+(?:[-_.:][A-Za-z]+)+|[A-Za-z][a-z]+(?:[A-Z][a-z]+)+", value)
    names_a_secret = name.kind == "secret" and not name.is_setting  # As in `existingSecret: postgres-auth`.
    return bool(is_words and (names_a_secret or re.search(_SECRET_WORD, value)))
