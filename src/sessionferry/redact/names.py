"""What a name says about its value: `DB_PASSWORD_PROD` holds a secret, and `PASSWORD_FILE` only tells of one."""

from __future__ import annotations

import re
from enum import Enum
from functools import lru_cache


class Claim(Enum):
    """How much a value must look like a secret to be taken for one."""

    PASSWORD = "people choose these, so any word will do"
    TOKEN = "programs make these, so it is random, or at least no word"
    PERHAPS = "the name has other uses too, so it is long and random"


class Name:
    def __init__(self, text: str, kind: str, claim: Claim) -> None:
        self.kind = kind
        self.claim = claim
        self.is_setting = text.isupper() or text.startswith("-") or not text.isascii()
        """Written as no variable of a program is, so a bare word after it is hardly another variable."""
        self.is_alone = (text.isalpha() and (text.islower() or text.istitle())) or " " in text


def _each(words: str, kind: str, claim: Claim) -> dict[str, tuple[str, Claim]]:
    return dict.fromkeys(words.split(), (kind, claim))


_ENDINGS = {
    **_each("password passwd passphrase passcode passwort pwd", "password", Claim.PASSWORD),
    **_each("密码 密碼 口令 パスワード 비밀번호 пароль", "password", Claim.PASSWORD),
    **_each("secret", "secret", Claim.PASSWORD),
    **_each("token authorization 令牌 授权码 凭证", "token", Claim.TOKEN),
    **_each("密钥 秘钥 私钥 金鑰 密鑰", "key", Claim.TOKEN),
    **_each("key キー", "key", Claim.PERHAPS),
    **_each("pass", "password", Claim.TOKEN),
}
"""These count also at the end of a longer word, as in `PGPASSWORD`."""
_WORDS = {
    **_each("pass pw psk", "password", Claim.PASSWORD),
    **_each("requirepass storepass keypass dbpass masterauth", "password", Claim.PASSWORD),
    **_each("credential credentials creds", "password", Claim.TOKEN),
    **_each("auth secrets", "password", Claim.PERHAPS),
    **_each("tokens cookie sessid phpsessid jsessionid pat", "token", Claim.PERHAPS),
    **_each("keys sk salt", "key", Claim.PERHAPS),
}
TRIGGERS = (
    *("pass", "secret", "token", "key", "auth", "cred", "cookie", "sessid", "jsessionid"),
    *("pw", "psk", "_pat", "salt", "_sk", "sk =", "sk:", 'sk"'),
    *(word for word in _ENDINGS if not word.isascii()),
)
"""Every name of a secret holds one of these, in lower case."""


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_BEFORE_A_SECRET_KEY = _set(
    "api access secret private priv auth app account master signing encryption license admin hmac jwt"
)
_BEFORE_NO_SECRET = {
    "key": _set("pub gpg cache foreign sort partition idempotency object row dedup lookup recv restore host site"),
    "token": _set("page next continuation cursor cancellation bos eos pad pagination starting request change creation"),
    "password": _set("by com first second single multi"),
    "secret": _set("has is"),
}
_ABOUT_A_SECRET = _set(
    "id ids name names path file dir url uri arn ref type kind len length size count ttl min max days hours minutes"
    " seconds ms at age label title hint help prompt message msg error field input form regex pattern format policy"
    " mode method prefix suffix var hash digest sha fingerprint version source scope limit rate usage index header"
    " address endpoint host port domain username reset stdin command cmd algorithm alg timeout expiry provider"
)
_OF_NO_SECRET = _set(
    "uid kid guid uuid public publishable checksum integrity etag commit rev revision signature tag md nonce"
).union(_ABOUT_A_SECRET, _BEFORE_NO_SECRET["key"], _BEFORE_NO_SECRET["token"])
_STAGES = _set("prod production staging dev test local admin root old new readonly")


def announces_no_secret(before: str) -> bool:
    """Whether a text ends in the name of an id, a checksum or something public, which are as random as any key."""
    name = re.search(r"""(?<![\w-])([\w-]+)["']?(?: ?[:=] ?| )["']?$""", before)
    return name is not None and not _OF_NO_SECRET.isdisjoint(_words(name[1]))


def _words(text: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\0-\x7f]+", text)]


@lru_cache(1024)
def secret_name(text: str) -> Name | None:
    """The last word that speaks of a secret decides, unless a word beside it turns it into something else."""
    words = _words(text)
    for at in reversed(range(len(words))):
        ending = next((each for each in _ENDINGS if words[at].endswith(each)), "")
        if meaning := _WORDS.get(words[at]) or _ENDINGS.get(ending):
            before = (ending and words[at].removesuffix(ending)) or "".join(words[:at][-1:])
            return _qualified(text, before, words[at], words[at + 1 :], *meaning)
    return None


def _qualified(text: str, before: str, word: str, after: list[str], kind: str, claim: Claim) -> Name | None:
    if before in _BEFORE_NO_SECRET[kind] or re.search("(?i)public_?key|publishable", text):
        return None
    if not _ABOUT_A_SECRET.isdisjoint(after):
        return None
    if word.endswith("key") and before in _BEFORE_A_SECRET_KEY:
        claim = Claim.PASSWORD if before == "secret" and text.isupper() else Claim.TOKEN
    if claim is Claim.PASSWORD and ((after and after[-1] not in _STAGES) or text.lower() == "pass"):
        claim = Claim.TOKEN
    return Name(text, kind, claim)
