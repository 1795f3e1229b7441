"""Secrets that need no name: a vendor's prefix, a key block, or a place where only a password can stand.

Every query imports this, so a rule is compiled only once its trigger has been seen. To keep the time linear, each
pattern either gives up within a bounded distance, or consumes what it looked at and leaves the verdict to `accepts`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from sessionferry.redact.names import announces_no_secret
from sessionferry.redact.values import is_placeholder, looks_like_a_key, looks_made_up, looks_random

Verdict = Callable[[str, re.Match[str]], bool]
"""Is this a secret? Gets the text that would be masked, and the match around it."""


def _is_filled_in(secret: str, match: re.Match[str]) -> bool:
    return not is_placeholder(secret)


class Rule:
    """Masks the pattern's `secret` group, or else its whole match; with `each`, that pattern's groups within it."""

    def __init__(
        self,
        kind: str,
        trigger: str,
        pattern: str,
        accepts: Verdict = _is_filled_in,
        caseless: bool = False,
        each: str = "",
    ) -> None:
        self.kind = kind
        self.trigger = trigger
        self.pattern = pattern
        self.accepts = accepts
        self.caseless = caseless
        self.each = each

    def spans(self, text: str, lowered: str) -> Iterator[tuple[int, int, str]]:
        if not self.caseless and self.trigger not in text:
            return
        for match in re.finditer(self.pattern, lowered if self.caseless else text, re.ASCII):
            span = match.span("secret" if "secret" in match.re.groupindex else 0)
            spans = [part.span(1) for part in re.compile(self.each).finditer(text, *span)] if self.each else [span]
            yield from ((start, end, self.kind) for start, end in spans if self.accepts(text[start:end], match))


def _before(match: re.Match[str], length: int) -> str:
    return match.string[max(0, match.start() - length) : match.start()]


def _is_random(secret: str, match: re.Match[str]) -> bool:
    return looks_random(secret) and not is_placeholder(secret)


def _is_made_up(secret: str, match: re.Match[str]) -> bool:
    return (looks_random(secret) or looks_made_up(secret)) and not is_placeholder(secret)


def _is_jwt(secret: str, match: re.Match[str]) -> bool:
    return "." in secret


def _is_key_block(secret: str, match: re.Match[str]) -> bool:
    """Code that only names the two marker lines has no key material between them."""
    return "PRIVATE KEY" in secret and bool(re.search(r"[A-Za-z0-9+/]{16}", secret))


def _is_vendors_key(secret: str, match: re.Match[str]) -> bool:
    before = _before(match, 64)
    prefix = re.search(r"(?<![\w+/.-])[a-z][a-z\d]{1,9}(?:[-_][A-Za-z\d]{1,16}){0,2}$", before)
    if not prefix or (
        re.search(r"[:=]\W*$", before[: prefix.start()]) and announces_no_secret(before[: prefix.start()])
    ):
        return False
    return looks_like_a_key(f"{prefix[0]}_{secret}") and looks_random(secret)


def _is_secret_setting(secret: str, match: re.Match[str]) -> bool:
    """A variable of any name, unless the name explains why its value is random."""
    before = _before(match, 64)
    is_setting = re.search(r"(?<!\S)[A-Z][A-Z\d_]+$", before) and not announces_no_secret(f"{before}=")
    is_hexadecimal_key = re.fullmatch(r"[0-9a-f]{32}|[0-9a-f]{64}", secret) and looks_random(secret)
    return bool(is_setting and (is_hexadecimal_key or looks_like_a_key(secret))) and not is_placeholder(secret)


def _is_webhook(secret: str, match: re.Match[str]) -> bool:
    return bool(re.search(r"https://\S*$", _before(match, 200))) and looks_random(secret)


def _is_in_netrc(secret: str, match: re.Match[str]) -> bool:
    return bool(re.search(r"(?:machine \S+|default)\s+$", _before(match, 200))) and not is_placeholder(secret)


def _is_database_password(secret: str, match: re.Match[str]) -> bool:
    """`mysql` also names folders and containers, and `-p` starts options of `find` and `docker`."""
    is_other_command = re.search(r"\bfind [^\n|;&]*$", _before(match, 200)) and "-exec" not in _before(match, 200)
    is_option = re.fullmatch(r"[\d.]+(?::\d+)+|rint[0f]?|rune|erm|ath", secret)
    return not (is_other_command or is_option or is_placeholder(secret))


def _is_in_kubernetes_secret(secret: str, match: re.Match[str]) -> bool:
    before, after = _before(match, 1000), match.string[match.end() : match.end() + 100]
    document = before.rpartition("---")[2] + after.partition("---")[0]
    return bool(re.search(r"kind: Secret\b", document)) and not is_placeholder(secret)


def _starting(word: str) -> str:
    """`word`, not inside another. It comes first because the regex engine finds a literal start quickly."""
    return rf"{word}(?:(?<![A-Za-z0-9]{word})|(?<=\\[nrt]{word}))"


def _key(kind: str, prefix: str, rest: str, accepts: Verdict = _is_filled_in) -> Rule:
    return Rule(kind, prefix, _starting(prefix.replace(".", r"\.")) + rest, accepts)


def _after(kind: str, trigger: str, lead: str, secret: str, accepts: Verdict = _is_filled_in) -> Rule:
    return Rule(kind, trigger, f"{lead}(?P<secret>{secret})", accepts, caseless=True)


_ARGUMENT = r"""(?P<quote>\\?["'])?(?P<secret>(?(quote)[^"'\\\n]{4,256}|[^\s"'`\\;|<>()-][^\s"'`\\;|<>()]{3,256}))"""


def _argument(program: str, flag: str, accepts: Verdict = _is_filled_in) -> Rule:
    return Rule("password", program, rf"{program}[^\n|;&]{{0,200}}? {flag}{_ARGUMENT}", accepts)


def _prefixed(sign: str) -> Rule:
    """Found from its long random part, since no literal starts it. The prefix is looked at, but stays."""
    secret = r"(?=[\w-]{0,24}[A-Z][A-Za-z]{0,24}\d)[\w-]{32,512}+"
    return Rule("api-key", sign, rf"{sign}(?P<secret>{secret})(?![\w+/=-])", _is_vendors_key)


_KEY_MARKER = r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_LINE_BREAK = r"(?:\s|\\{1,2}[nr]){1,24}(?:\d{1,6}[\t→])?"
_KEY_LINE = r"[A-Za-z0-9+/=]{16,}"
_WHOLE_KEY = rf"(?:[^-]|-(?!----)){{16,16000}}-----END {_KEY_MARKER}"
_KEY_START = rf"(?:{_LINE_BREAK}(?:{_KEY_LINE}|(?:Proc-Type|DEK-Info): [\w,-]+)){{1,400}}(?:{_LINE_BREAK}[\w+/=]+$)?"
_KEY_END = rf"(?:{_KEY_LINE}(?:{_LINE_BREAK})?){{1,400}}(?:(?:[\w+/=]{{1,15}}{_LINE_BREAK})?-----END {_KEY_MARKER})?"
_COOKIE = r"=([\w%.+/|:-]{16,}=*)"
_IDENTIFIED_BY = r"(?:user|grant) [^\n;]{1,200}?\sidentified (?:with \w{1,32} )?by ['\"]"
_PARAMETERS = ("key", "code", "appid")
_ENTRY = r""": ["']?([^\s"']{4,})"""
_USER_AND_PASSWORD = r"""["'][^"'\n]{1,128}["'], ?["'](?P<secret>[^"'\s]{4,128})["']\)"""

RULES = (
    Rule("private-key", "PRIVATE KEY", f"-----BEGIN {_KEY_MARKER}(?:{_WHOLE_KEY}|{_KEY_START})", _is_key_block),
    Rule("private-key", "PRIVATE KEY", _KEY_END, _is_key_block),
    _key("private-key", "AGE-SECRET-KEY-1", r"[A-Z0-9]{50,}"),
    _after("private-key", "-key-data: ", "-key-data: ", r"[a-z0-9+/=]{20,}"),
    _key("anthropic-key", "sk-ant-", r"[\w-]{20,}"),
    _key("openai-key", "sk-", r"(?:proj|svcacct|admin)-[\w-]{20,}"),
    _key("api-key", "sk-", r"[\w-]{20,}", _is_random),  # Also DeepSeek, Moonshot, DashScope and OpenRouter.
    _key("aws-key", "AKIA", r"[A-Z0-9]{16}\b"),
    _key("aws-key", "ASIA", r"[A-Z0-9]{16}\b"),
    _key("github-token", "gh", r"[pousr]_[A-Za-z0-9]{30,}"),
    _key("github-token", "github_pat_", r"\w{30,}"),
    _key("gitlab-token", "glpat-", r"[\w-]{20,}(?:\.\w\w\.\w{9})?"),
    _key("slack-token", "xox", r"[abeprs]-[A-Za-z0-9-]{16,}"),
    _key("slack-token", "xapp-", r"\d-[A-Za-z0-9-]{16,}"),
    _key("slack-webhook", "hooks.slack.com/services/", r"(?P<secret>T\w{6,14}/B\w{6,14}/\w{20,})"),
    _key("google-key", "AIza", r"[\w-]{30,}"),
    _key("google-token", "ya29.", r"[\w.-]{20,}[\w-]"),
    _key("google-secret", "GOCSPX-", r"[\w-]{20,}"),
    Rule("stripe-key", "k_live_", r"[sr]k_live_[A-Za-z0-9]{16,}"),
    _key("stripe-key", "sk_test_", r"[A-Za-z0-9]{16,}"),
    _key("stripe-key", "whsec_", r"[A-Za-z0-9]{24,}"),
    _key("npm-token", "npm_", r"[A-Za-z0-9]{36,}"),
    _key("pypi-token", "pypi-Ag", r"[\w-]{40,}"),
    _key("huggingface-token", "hf_", r"[A-Za-z0-9]{30,}"),
    _key("groq-key", "gsk_", r"[A-Za-z0-9]{40,}"),
    _key("xai-key", "xai-", r"[A-Za-z0-9]{40,}"),
    _key("docker-token", "dckr_pat_", r"[\w-]{20,}"),
    _key("sendgrid-key", "SG.", r"[\w-]{22}\.[\w-]{40,}"),
    _key("digitalocean-token", "dop_v1_", r"[0-9a-f]{64}"),
    _key("shopify-token", "shpat_", r"[0-9a-f]{32}"),
    _key("supabase-token", "sbp_", r"[0-9a-f]{40}"),
    _key("databricks-token", "dapi", r"[0-9a-f]{32}"),
    _key("atlassian-token", "ATATT3", r"[\w=-]{40,}"),
    _key("vault-token", "hvs.", r"[\w-]{24,}"),
    _key("tailscale-key", "tskey-", r"[\w-]{24,}", _is_random),
    _key("tencent-key", "AKID", r"[A-Za-z0-9]{28,}"),
    _key("alibaba-key", "LTAI", r"[A-Za-z0-9]{12,}"),
    _key("volcengine-key", "AKLT", r"[\w-]{28,}"),
    _key("baidu-key", "bce-v3/", r"[\w-]{16,64}/[0-9a-f]{32,}"),
    _key("dingtalk-secret", "SEC", r"[0-9a-f]{64}"),
    _key("serverchan-key", "SCT", r"\d{3,10}T[A-Za-z0-9]{20,}"),
    Rule(
        "zhipu-key",
        ".",
        r"\.(?=\w{16}\b)(?<=(?<![0-9a-f])(?=(?P<secret>[0-9a-f]{32}\.[A-Za-z0-9]{16})).{33})",
        _is_random,
    ),
    Rule("token", ":AA", r":(?<=\d{8}:)(?P<secret>AA[\w-]{30,})"),  # Telegram.
    _key("jwt", "eyJ", r"[\w-]{8,}(?:\.[\w-]{8,}(?:\.[\w-]+){0,3})?", _is_jwt),
    _after("token", "bearer ", "bearer ", r"[\w.~+/-]{16,}=*", _is_random),
    _after("password", "basic ", r"authorization\W{1,8}basic ", r"[\w+/]{8,}=*", _is_random),
    Rule(
        "token", "cookie", r"""cookie["']?(?: =|[:= ]) ?["']?[^\n"']{1,8192}""", _is_random, caseless=True, each=_COOKIE
    ),
    Rule("token", " -b ", r""" -b ["']?[^\n"']{1,8192}""", _is_random, each=_COOKIE),
    Rule("password", "@", r"""://[^\s/:@"']{0,128}:(?P<secret>[^\s/?"'`]{1,256})@(?=[\w\[$<{])"""),
    Rule("password", "@", r"""://[\w.-]{1,64}:(?!\d{1,5}[/?#])(?P<secret>[^\s@"'`]{1,128})@[\w-]+[.:/]"""),
    Rule("token", "@", r"://(?P<secret>[\w.~%-]{16,256})(?::[\w-]{0,16})?@", _is_random),
    _after("password", "@tcp(", ":", r"[^\s:@]{1,128}(?=@tcp\()"),
    _after("token", "sig", r"sig(?<=[?&_-]sig)(?:nature)?=", r"[\w%+/=-]{20,}", _is_random),
    *(_after("token", f"{word}=", rf"{word}=(?<=[?&]{word}=)", r"[\w-]{20,}", _is_random) for word in _PARAMETERS),
    _after("token", "hook", r"hooks?/(?:[\w@-]{1,80}/){0,4}", r"[\w-]{20,}(?![\w./-])", _is_webhook),
    _after("token", "telegram.org/bot", r"telegram\.org/bot\d{6,12}:", r"[\w-]{30,}"),
    Rule(
        "secret",
        "kind: Secret",
        r"ata:(?<!metadata:)(?:\n(?: *\d+[\t→])? +[\w.-]+: \S+)+",
        _is_in_kubernetes_secret,
        each=_ENTRY,
    ),
    _after("password", "password", r"login \S{1,128}\s{1,16}password ", r"\S{4,256}", _is_in_netrc),
    Rule("password", ":5432:", r":5432:[\w*-]{1,64}:[\w*-]{1,64}:(?P<secret>\S{4,256})"),  # .pgpass
    _after("password", "passphrase=", "passphrase=", r"[a-z]{1,20}(?: [a-z]{1,20}){2,12}(?=\n|$)"),
    _after("private-key", "mnemonic", r"mnemonic\W{1,6}", r"[a-z]{3,8}(?: [a-z]{3,8}){11,23}\b(?! \w)"),
    _after("password", " password '", r" password '", r"[^'\s]{4,128}(?=')"),
    _after("password", "identified ", _IDENTIFIED_BY, r"[^'\"\n]{4,128}"),
    Rule("password", "auth", rf"auth(?:=|\(| = )\(?{_USER_AND_PASSWORD}"),
    Rule("password", "Auth(", rf"Auth\({_USER_AND_PASSWORD}"),
    Rule("password", "login(", rf"login\({_USER_AND_PASSWORD}"),
    Rule("password", "sudo -S", rf"echo {_ARGUMENT}(?(quote)(?P=quote)) ?\| ?sudo -S"),
    _argument("mysql", "-p", _is_database_password),
    _argument("mariadb", "-p", _is_database_password),
    _argument("sshpass", "-p ?"),
    _argument("redis-cli", "-a "),
    _argument("docker login", "-p "),
    _argument("curl", r"""(?:-u|--user) ["']?[\w.@-]{1,64}:"""),
    Rule("key", "curl", r""" -u ["']?(?P<secret>[\w-]{16,256}):(?!\w)""", _is_random),
    _argument("ldap", "-w "),
    _argument("sqlcmd", "-P ?"),
    _argument("SecureString", "", _is_made_up),
    Rule("password", "chpasswd", r""":(?P<secret>[^\s:"']{4,128})["']? ?\| ?(?:sudo )?chpasswd"""),
    Rule("password", " -p ", rf" (?:-u|-U|--user(?:name)?) \S{{1,64}} -[pP] {_ARGUMENT}", _is_made_up),
)
# These go by randomness alone, so a name knows better what kind of secret it is.
LAST_RULES = (
    Rule("secret", "=", r"""=(?<=[A-Z\d]=)["']?(?P<secret>[\w+/-]{32,}+=*)(?![.:@])""", _is_secret_setting),
    _prefixed("_"),
    _prefixed("-"),
)
