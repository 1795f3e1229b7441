"""What a secret looks like.

Every query imports this, so a rule is compiled only once its trigger has been seen. To keep the time linear, each
pattern either gives up within a bounded distance, or consumes what it looked at and leaves the verdict to `accepts`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

Verdict = Callable[[str, re.Match[str]], bool]
"""Is this match a secret? Gets the original text, since a caseless rule matches on a lower-cased copy."""


class Rule:
    """Masks the pattern's `secret` group, or else its whole match."""

    def __init__(
        self, kind: str, trigger: str, pattern: str, accepts: Verdict, caseless: bool = False, sketch: str = ""
    ) -> None:
        self.kind = kind
        self.trigger = trigger
        self.pattern = pattern
        self.accepts = accepts
        self.caseless = caseless
        self.sketch = sketch
        """A short pattern that every match starts with. Most texts fail it, and then the long one is not compiled."""

    def spans(self, text: str, searched: str) -> Iterator[tuple[int, int]]:
        if self.sketch and not re.search(self.sketch, searched, re.ASCII):
            return
        for match in re.finditer(self.pattern, searched, re.ASCII):
            if self.accepts(text, match):
                yield match.span("secret" if "secret" in match.re.groupindex else 0)


def _secret(text: str, match: re.Match[str]) -> str:
    return text[match.start("secret") : match.end("secret")]


def is_placeholder(value: str) -> bool:
    """A variable, a template, a path or a blank to fill in."""
    pattern = (
        r"\[masked:|\$[{(]|\$[A-Z_][A-Z0-9_]*$|\$[a-z_]+$|\$env:|%\w+%$|%\(?\w*\)?s$|#?\{.*\}$|<.*>$|\[.*\]$"
        r"|(?:~|\.\.?)?/[\w.-]+(?:/[\w.-]+)*/?$(?<![A-Za-z0-9]{24})|[A-Za-z]:\\|\w{2,8}://[^@]*$"
        r"|(?i:(?:[a-z]{2,8}[-_]){0,3}(?:your|x{3,}$|\*{3})|[x*•._ -]*$|env[:.]|placeholder|redacted"
        r"|(?:none|null|nil|true|false|undefined|password|pass|secret|token|string|todo)$)|.{0,16}(?:\.\.\.|…)$"
    )
    return bool(re.match(pattern, value[:200], re.ASCII))


def _is_filled_in(text: str, match: re.Match[str]) -> bool:
    return not is_placeholder(_secret(text, match) if "secret" in match.re.groupindex else match[0])


def _looks_random(value: str) -> bool:
    """Has a long run in which digits and letters, or the two cases, keep changing places."""
    runs = re.findall(r"[A-Za-z0-9]{8,}", value[:400])
    return any(re.search(r"\d[A-Za-z]|[A-Za-z]\d{3}|[a-z][A-Z]{2}.*[a-z][A-Z]{2}", run) for run in runs)


def _is_random_key(text: str, match: re.Match[str]) -> bool:
    return _looks_random(match[0]) and _is_filled_in(text, match)


def _is_jwt(text: str, match: re.Match[str]) -> bool:
    return "." in match[0]


def _is_key_block(text: str, match: re.Match[str]) -> bool:
    """Code that only names the two marker lines has no key material between them."""
    return "PRIVATE KEY" in match[0] and bool(re.search(r"[A-Za-z0-9+/]{16}", match[0]))


def _is_header_value(text: str, match: re.Match[str]) -> bool:
    value = _secret(text, match)
    follows_header = "authorization" in match.string[max(0, match.start() - 24) : match.start()]
    is_word = re.fullmatch(r"[A-Z]?[a-z_./-]+|[A-Z_]+", value[:200])
    if follows_header:
        return not is_word and not is_placeholder(value)
    return match[0].startswith("bearer") and len(value) >= 16 and _looks_random(value)


def _is_assigned_secret(text: str, match: re.Match[str]) -> bool:
    value, name = _secret(text, match)[:400], text[match.start() : match.end("name")]
    if is_placeholder(value):
        return False
    if name.lower().endswith("token") and (len(value) < 8 or re.fullmatch(r"[A-Z]?[a-z_ .:-]+|[\d.]+", value)):
        return False  # Parsers, models and style sheets have tokens too.
    if re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+", value):
        return False  # The name of a variable or a constant.
    if match["quote"]:
        is_one_word = value.isascii() or bool(re.fullmatch(r"[!-\u024f]*\d[!-\u024f]*", value))
        return is_one_word and value.count(" ") < 4 and not re.search(r"(?i)^[ ,+)]| password|password ", value)
    return not _is_code(value, name, match["sign"], text[match.end() : match.end() + 1])


def _is_setting(text: str, match: re.Match[str]) -> bool:
    """`NAME=value` as in an environment file, where nothing but white space ends the value."""
    value, name = match["secret"][:400], match["name"]
    is_code = re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+,?|[\w.]+[(\[].*[)\],]|(?:os|env|self|settings|process)\..*", value)
    if is_code or is_placeholder(value.rstrip(",;)")):
        return False
    return name.endswith(("PASSWORD", "PASSWD", "SECRET", "SECRET_KEY")) or _looks_random(value)


def _is_random_value(text: str, match: re.Match[str]) -> bool:
    return _looks_random(_secret(text, match)) and _is_filled_in(text, match)


def _is_code(value: str, name: str, sign: str, following: str) -> bool:
    """Whether an unquoted value is an expression, a type or prose."""
    if following in ("(", "[", "<") or value[0] in "-=:":
        return True
    if not re.fullmatch(r"[*!]?[A-Za-z_]\w*(?:(?:\??\.|::|->)[A-Za-z_]\w*)*[.:!?]?", value):
        return False
    if _looks_random(value) or not name.isascii():
        return False
    if re.search(r"\.\w|::|->|^(?:str|bytes|bool|boolean|[uif]\d\d|required|optional|await|new)$", value):
        return True
    is_setting = name.isupper() and " =" not in sign
    if re.search(r"(?i)(?:pass|password|pwd|secret|token|key|str)\d?$", value):
        return not is_setting
    if is_setting or re.search(r"\d", value):
        return False
    ends_yaml_line = sign == ": " and following in ("", "\n", "\r")
    return not (ends_yaml_line and name == "password" and value.isalpha() and value.islower())


def _starting(word: str) -> str:
    """`word`, not inside another. It comes first because the regex engine finds a literal start quickly."""
    return rf"{word}(?:(?<![A-Za-z0-9]{word})|(?<=\\[nrt]{word}))"


def _key(kind: str, prefix: str, rest: str, accepts: Verdict = _is_filled_in) -> Rule:
    return Rule(kind, prefix, _starting(prefix.replace(".", r"\.")) + rest, accepts)


# The quote may be escaped, as in JSON within JSON. An unquoted value ends where CJK text begins.
_VALUE = (
    r"""(?:[bru]?(?P<quote>\\?["'`]))?(?P<secret>(?(quote)(?:(?!(?P=quote))(?:\\.|[^\\\n])){4,4096}"""
    r"""|[!#$%*+\-./0-9:=?@A-Z^_a-z|~]{4,}))"""
)
_SIGN = r"""(?:\\?["']\]?|\*\*)?(?P<sign>(?:: ?(?:str|string))?[ \t]{0,24}(?::=|=>|=(?!=)|:|：)(?:\*\*)?[ \t]{0,24})"""
_CHINESE_SIGN = r"""["']?(?P<sign> ?(?:[是为][:：]?|[:：=]) ?)"""
_KEY_OWNERS = ("api", "access", "secret", "private", "auth", "app", "account", "master", "signing", "encryption")
_KEY_NAME = "key(?:" + "|".join(f"(?<={owner}key)|(?<={owner}[-_ ]key)" for owner in _KEY_OWNERS) + ")(?:_base)?"
PASSWORD_NAME = r"pass(?:word|wd|phrase|(?<=_pass))"
SECRET_NAME = rf"(?:{PASSWORD_NAME}|pwd|secret|token|{_KEY_NAME}|authorization|密码|口令|密钥|令牌)$"


def _assignment(kind: str, trigger: str, name: str = "", sign: str = _SIGN) -> Rule:
    pattern = f"{name or trigger}(?P<name>){sign}{_VALUE}"
    sketch = rf"{trigger}\w{{0,6}}\W{{0,32}}[:=：]" if sign == _SIGN else name
    return Rule(kind, trigger, pattern, _is_assigned_secret, caseless=True, sketch=sketch)


def _argument(program: str, flag: str) -> Rule:
    return Rule("password", program, rf"{program}[^\n|;&]{{0,200}}? {flag}{_VALUE}", _is_filled_in)


def _header(kind: str, scheme: str) -> Rule:
    return Rule(kind, f"{scheme} ", rf"{scheme} (?P<secret>[\w.~+/-]{{8,}}=*)", _is_header_value, caseless=True)


def _setting(kind: str, word: str, trigger: str = "") -> Rule:
    pattern = rf"""(?P<name>{word}(?:_[A-Z0-9]{{1,12}}){{0,2}})=(?P<secret>(?![\\"'`=])[!#-&(-\[\]-_a-~]{{6,}})"""
    return Rule(kind, trigger or word, pattern, _is_setting)


def _labelled(kind: str, trigger: str, lead: str, secret: str, accepts: Verdict = _is_filled_in) -> Rule:
    return Rule(kind, trigger, f"{lead}(?P<secret>{secret})", accepts, caseless=True)


# A name and its value as two arguments, as two fields, or with a space between them.
_THEN_ITS_VALUE = r"""[_-]WORD(?:["'], ?(?:"value": ?)?["']| |(?<=-key): )"""
_KEY_MARKER = r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_LINE_BREAK = r"(?:\s|\\{1,2}[nr]){1,24}(?:\d{1,6}[\t→])?"
_KEY_LINE = r"[A-Za-z0-9+/=]{16,}"
_WHOLE_KEY = rf"(?:[^-]|-(?!----)){{16,16000}}-----END {_KEY_MARKER}"
_KEY_START = rf"(?:{_LINE_BREAK}(?:{_KEY_LINE}|(?:Proc-Type|DEK-Info): [\w,-]+)){{1,400}}(?:{_LINE_BREAK}[\w+/=]+$)?"
_KEY_END = rf"(?:{_KEY_LINE}(?:{_LINE_BREAK})?){{1,400}}(?:(?:[\w+/=]{{1,15}}{_LINE_BREAK})?-----END {_KEY_MARKER})?"

# Where two rules find the same secret, the earlier one names it.
RULES = (
    Rule("private-key", "PRIVATE KEY", f"-----BEGIN {_KEY_MARKER}(?:{_WHOLE_KEY}|{_KEY_START})", _is_key_block),
    Rule("private-key", "PRIVATE KEY", _KEY_END, _is_key_block),
    _key("anthropic-key", "sk-ant-", r"[\w-]{20,}"),
    _key("openai-key", "sk-", r"(?:proj|svcacct|admin)-[\w-]{20,}"),
    _key("api-key", "sk-", r"[\w-]{20,}", _is_random_key),  # Also DeepSeek, Moonshot, DashScope and OpenRouter.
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
    Rule("stripe-key", "k_live_", r"[sr]k_live_[A-Za-z0-9]{16,}", _is_filled_in),
    _key("stripe-key", "sk_test_", r"[A-Za-z0-9]{16,}"),
    _key("stripe-key", "whsec_", r"[A-Za-z0-9]{24,}"),
    _key("npm-token", "npm_", r"[A-Za-z0-9]{36,}"),
    _key("pypi-token", "pypi-Ag", r"[\w-]{40,}"),
    _key("huggingface-token", "hf_", r"[A-Za-z0-9]{30,}"),
    _key("groq-key", "gsk_", r"[A-Za-z0-9]{40,}"),
    _key("xai-key", "xai-", r"[A-Za-z0-9]{40,}"),
    _key("docker-token", "dckr_pat_", r"[\w-]{20,}"),
    _key("sendgrid-key", "SG.", r"[\w-]{22}\.[\w-]{40,}"),
    _key("tencent-key", "AKID", r"[A-Za-z0-9]{28,}"),
    _key("alibaba-key", "LTAI", r"[A-Za-z0-9]{12,}"),
    _key("jwt", "eyJ", r"[\w-]{8,}(?:\.[\w-]{8,}(?:\.[\w-]+){0,3})?", _is_jwt),
    _header("token", "bearer"),
    _header("token", "token"),
    _header("password", "basic"),
    Rule("password", "://", r"""://[^\s/:@"']{0,128}:(?P<secret>[^\s/?"'`]{1,256})@(?=[\w\[$<{])""", _is_filled_in),
    _labelled("password", "://", r"""://[\w.-]{1,64}:(?!\d{1,5}[/?#])""", r"""[^\s@"'`]{1,128}(?=@[\w-]+[.:/])"""),
    _labelled("password", "@tcp(", r"(?<!\[masked):", r"[^\s:@]{1,128}(?=@tcp\()"),
    _labelled("token", "sig=", "[?&]sig=", r"[\w%+/=]{20,}"),
    _labelled("token", "/api/webhooks/", r"/api/webhooks/\d{10,24}/", r"[\w-]{30,}"),
    _labelled("token", "telegram.org/bot", r"telegram\.org/bot\d{6,12}:", r"[\w-]{30,}"),
    _labelled("password", "password=", r"; ?password=", r"""[^\s;"'`]{4,128}(?=;)"""),
    _labelled("password", "<password>", "<password>", r"[^\s<]{4,128}"),
    _labelled("password", " password '", r"(?:with|encrypted|login) password '", r"[^'\n]{4,128}"),
    _labelled("password", "identified by '", "identified by '", r"[^'\n]{4,128}"),
    _labelled("password", '"auth"', r'"auth": ?"', r"[a-z0-9+/=]{12,}", _is_random_value),
    _labelled("private-key", "-key-data: ", "-key-data: ", r"[a-z0-9+/=]{20,}"),
    *(
        _labelled(word, word, _THEN_ITS_VALUE.replace("WORD", word), r"""[^\s"'\\]{6,256}""", _is_random_value)
        for word in ("password", "secret", "token", "key")
    ),
    _assignment("password", "pass", PASSWORD_NAME),
    _assignment("password", "pwd"),
    _assignment("secret", "secret"),
    _assignment("token", "token"),
    _assignment("key", "key", _KEY_NAME),
    _setting("password", "PASSW(?:OR)?D", "PASSW"),
    _setting("secret", "SECRET"),
    _setting("token", "TOKEN"),
    _setting("key", "_KEY"),
    _assignment("password", "密码", sign=_CHINESE_SIGN),
    _assignment("password", "口令", sign=_CHINESE_SIGN),
    _assignment("key", "密钥", sign=_CHINESE_SIGN),
    _assignment("token", "令牌", sign=_CHINESE_SIGN),
    _assignment("secret", "--", r"--(?:[a-z]{1,12}-){0,3}(?:password|secret|token|api-?key)", "(?P<sign> )"),
    Rule("password", "--password=", f"--password={_VALUE}", _is_filled_in),
    _argument("mysql", "-p"),
    _argument("sshpass", "-p ?"),
    _argument("redis-cli", "-a "),
    _argument("docker login", "-p "),
    _argument("curl", r"""(?:-u|--user) ["']?[\w.@-]{1,64}:"""),
)
