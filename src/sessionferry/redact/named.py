"""Finding the values that stand beside a secret's name, in code, configuration, commands and prose.

Every pattern gives up within a bounded distance, and a secret is passed over once it is found, so time stays linear.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from sessionferry.redact.names import Claim, Name, announces_no_secret, secret_name
from sessionferry.redact.values import (
    JUDGED_LENGTH,
    MARK,
    is_placeholder,
    is_secret,
    looks_like_a_key,
    looks_made_up,
    looks_random,
)

_LONGEST_NAME = 64
_IN_A_NAME = "".join(filter(str.isalnum, map(chr, range(128)))) + "_.-"
_REACH = 72
_QUOTE = r"""\\{0,3}["'`]"""  # Escaped, in JSON within JSON.
_CLOSE = rf"(?:{_QUOTE}\]?|\*\*|[)）])?"
_GAP = r"[ \t]{0,40}"
_NEW_LINE = r"(?:\s|\\[nrt]|\d{1,6}[\t→]|\+ ){1,80}"  # Perhaps of a numbered listing or a diff.

# What may stand between a name and its value. After `certain` links, the value is surely that name's.
_LINK = (
    rf"(?P<certain>{_CLOSE}(?:,|[ ]\{{)?{_NEW_LINE}{_QUOTE}?(?:(?:parameter)?value|default){_QUOTE}?{_GAP}[:=]{_GAP}"
    rf"|(?P<element>{_QUOTE}?>(?=[^\s<]{{4,256}}</))"
    rf"|:[ ][|>]-?{_NEW_LINE}(?=\S{{1,4096}}(?:\n|$))"
    rf"|{_CLOSE}(?::[ ]?&?(?:str|string))?{_GAP}"
    rf"(?::[=-]|=>|(?:\?|\|\|)?=(?!=)|<-|:(?!:)|：|[是为為][:：]?)(?:\*\*)?{_GAP})"
    rf"|{_QUOTE}(?:,[ ]?|\)?[ ](?:\|\||\?\?|or)[ ])(?={_QUOTE})|[ ](?:\|\||\?\?)[ ]|\((?={_QUOTE})"
    rf"|{_CLOSE}(?:[ ]\d)?(?:[ ](?:is|was|to|\|):?|:)?[ \t]{{1,40}}"
).replace(f"{_QUOTE}?", f"(?:{_QUOTE})?")
_SCHEME = r"(?:[A-Za-z][\w-]{2,20} (?=[\w+/=.~:-]{8}))?"
_QUOTED = rf"""[bru@]?(?P<quote>{_QUOTE})(?P<value>(?:(?!(?P=quote))(?:\\.|[^\\\n])){{0,{JUDGED_LENGTH}}})"""
_NEARBY = r"""(?<![!#-&(-=?-Z\\-~])(?=[\w!#%*+^~@/-]{0,23}[\d!#%^~])[\w!#%*+^~@/-]{7}"""
_LAST_ARGUMENT = r"""["']|[^\s-]\S{0,256}(?: -|$)"""  # Unlike "the --password flag is".
_BARE = r"[!#$%*+\-./0-9:=?@A-Z^_a-z|~]"
_IN_A_SETTING = r"[!#-&(-\[\]-_a-~]"  # As in an environment file, where only white space ends a value.


def named_secrets(trigger: str, text: str, lowered: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and kind of each secret whose name holds `trigger`."""
    rest_of_name = re.compile(rf"[\w.-]{{0,{_LONGEST_NAME}}}", re.ASCII)
    at = lowered.find(trigger)
    while at >= 0:
        end = _end_of(rest_of_name, text, at + len(trigger.rstrip(' =:"')))
        if found := _secret_after(text, lowered, at, end):
            yield found
            end = found[1]
        at = lowered.find(trigger, end)


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _secret_after(text: str, lowered: str, at: int, end: int) -> tuple[int, int, str] | None:
    # Most prose fails both of these short patterns, so the long ones are seldom compiled.
    may_be_linked = not re.compile(r"[.,;]?(?: [A-Za-z]{1,11}[.,]?){2}\s|[.;/]\s|$").match(text, end)
    link = re.compile(_LINK, re.ASCII).match(lowered, end) if may_be_linked else None
    nearby = re.compile(_NEARBY, re.ASCII).search(text, end, end + _REACH)
    if not link and not nearby:
        return None
    written, before = _name_at(text, at, end)
    if not (name := secret_name(written)) or _is_no_name(written, before, link[0] if link else ""):
        return None
    span = _value_span(text, name, written, before, link) if link else None
    if not span and nearby and written != "pass":
        span = _nearby_span(text, name, end, nearby.start())
    return (*span, name.kind) if span else None


def _name_at(text: str, at: int, end: int) -> tuple[str, str]:
    """The whole name, and some of what stands before it."""
    before = text[max(0, at - _LONGEST_NAME) : at]
    lead = before[len(before.rstrip(_IN_A_NAME)) :]
    before = before.removesuffix(lead)
    if before.endswith("\\") and lead[:1] in ("n", "r", "t"):
        lead = lead[1:]
    if before.endswith(" ") and not lead and text[at:end].lower() == "key":
        lead = before[-12:].rstrip().rpartition(" ")[2] + " "  # "API key", in prose.
    return lead + text[at:end], before


def _nearby_span(text: str, name: Name, name_end: int, start: int) -> tuple[int, int] | None:
    """Whatever the syntax, what plainly looks like a key or a password soon after a secret's name is one."""
    end = _end_of(re.compile(rf"{_BARE}{{0,{JUDGED_LENGTH}}}"), text, start)
    gap, value = text[name_end:start], text[start:end].rstrip(".:")
    lines = gap.split("\n")
    is_under_it = not lines[-1].strip() and lines[0].endswith(":") and not "".join(lines[1:]).strip()
    is_in_reach = len(lines) == 1 or is_under_it or re.fullmatch(r"</\w+>\s*<\w+>", gap)
    if not is_in_reach or is_placeholder(value) or announces_no_secret(gap):
        return None
    if not _is_plainly_secret(name, gap, value):
        return None
    is_cut = end - start == JUDGED_LENGTH
    return start, _end_of(re.compile(f"{_BARE}*"), text, end) if is_cut else start + len(value)


def _is_plainly_secret(name: Name, gap: str, value: str) -> bool:
    is_set_apart = gap.endswith(('"', "'", ">", ": ", "\n")) or not gap[-1:].isascii()
    is_hexadecimal_key = re.fullmatch(r"[0-9a-f]{32}|0x[0-9a-f]{64}", value) and looks_random(value)
    is_key = looks_like_a_key(value) or bool(is_set_apart and is_hexadecimal_key)
    if name.claim is Claim.PERHAPS:
        is_introduced = name.is_setting or (name.is_alone and re.fullmatch(r"[\w ]*(?::| is|[|│]) ", gap))
        return name.kind == "key" and bool(is_introduced) and is_key
    if is_key:
        return bool(re.fullmatch(r"[\w+/.~-]+=*", value))
    is_word_and_number = re.fullmatch(r"[A-Z][a-z]{2,}\W?_?\d\d+\W?", value) and looks_made_up(value)
    is_short_and_random = is_set_apart and len(value) < 32 and looks_random(value)
    return name.kind == "password" and bool(is_word_and_number or is_short_and_random)


def _is_no_name(written: str, before: str, sign: str) -> bool:
    """A mask, a test's verdict, a random id, the end of a path, or a field among others, as in `arn:…:secret:db`."""
    is_verdict = written in ("PASS", "Pass") and "=" not in sign
    is_in_path = before.endswith("/") and not before.endswith("//") and not sign.strip(" :")
    is_field = before.endswith(":") and sign == ":"
    return before.endswith(MARK) or is_verdict or is_in_path or is_field or looks_random(written, 16)


def _is_false_link(link: re.Match[str], before: str) -> bool:
    """The text of an element that the name does not name, or a pipe outside a table."""
    if link["element"]:
        return not re.search(r"""(?:<|<\w+:|(?:name|key)=["'])$""", before)
    return " | " in link[0] and "|" not in before


def _value_span(text: str, name: Name, written: str, before: str, link: re.Match[str]) -> tuple[int, int] | None:
    start, sign = link.end(), link[0]
    if _is_false_link(link, before):
        return None
    is_flag = written.startswith("-")
    is_argument = (
        written.isupper() and "," in sign and before.endswith(("('", '("', "( '", '( "'))
    )  # Of `define` or `getenv`.
    is_certain = (
        link["certain"] is not None or is_argument or (is_flag and bool(re.compile(_LAST_ARGUMENT).match(text, start)))
    )
    if written.lower().endswith("authorization"):
        start = _end_of(re.compile(rf"(?:{_QUOTE})?{_SCHEME}", re.ASCII), text, start)
    elif text.startswith(("「", "“"), start):
        start += 1
    elif quoted := re.compile(_QUOTED).match(text, start):
        is_markdown = quoted["quote"] == "`" and "=" not in sign
        is_next_field = "," in sign and not is_certain and re.fullmatch(r"[a-z_]+\d", quoted["value"])
        return None if is_next_field else _quoted_span(text, name, quoted, is_certain and not is_markdown)

    is_in_braces = before.endswith("${")
    is_setting = sign == "=" and written.isupper() and not before.endswith(("?", "&"))
    character = _IN_A_SETTING if is_setting else _BARE
    end = _end_of(re.compile(rf"{character}{{0,{JUDGED_LENGTH}}}"), text, start)
    value, following = text[start:end], text[end : end + 16]
    if len(value) < 4 or (is_in_braces and value[0] in "?+"):
        return None
    if following[:1] in ("(", "[", "<", "{") and not link["element"]:
        return None
    if re.match(r"""["']\]?(?::| =) $""", sign) and value.isidentifier() and not looks_random(value):
        return None  # Where the name has quotes, a text would have them too.
    if is_setting:
        value = value.rstrip(",;)")
    elif not is_certain or following[:1] == " ":
        value = value.rstrip(".:?")
    is_literal = is_in_braces or bool(link["element"]) or _is_literal(name, written, before, sign, value, following)
    if " =" in sign and not is_literal and re.fullmatch(r"[a-z_]+\d|[a-z]+(?:_[a-z\d]+)+", value):
        return None  # Another variable.
    is_whole = is_literal or name.is_setting or not re.match(r" [a-z]", following)  # Else a sentence goes on.
    if not is_secret(name, value, is_literal=is_literal or not is_certain, is_certain=is_certain and is_whole):
        return None
    is_cut = end - start == JUDGED_LENGTH
    return start, _end_of(re.compile(f"{character}*"), text, end) if is_cut else start + len(value)


def _quoted_span(text: str, name: Name, quoted: re.Match[str], is_certain: bool) -> tuple[int, int] | None:
    start, end = quoted.span("value")
    is_closed = text.startswith(quoted["quote"], end)
    if not is_closed:  # It is long or cut off, or the quote closed a text such as "Password: ".
        end = min(end, _end_of(re.compile(rf"{_BARE}{{0,{JUDGED_LENGTH}}}"), text, start))
    if not is_secret(name, text[start:end], is_certain=is_certain and is_closed):
        return None
    return start, end if is_closed else _end_of(re.compile(f"{_BARE}*"), text, end)


def _is_literal(name: Name, written: str, before: str, sign: str, value: str, following: str) -> bool:
    """Whether a bare word is in a file or a line that needs no quotes: YAML, properties, a URL, a command."""
    if name.claim is not Claim.PASSWORD or written.startswith(("self.", "this.")) or not value.isalnum():
        return False
    if sign.strip() == "=":
        is_argument = bool(re.search(r"[^\s,(] $", before)) and following[:1] not in (",", ")")
        is_among_settings = before.endswith((";", "?", "&", "=")) or re.match(r" \w+=", following)
        is_whole_line = following[:1] in ("", "\n", "\r") and before[-1:] in ("", "\n")
        return is_whole_line or (sign == "=" and bool(is_argument or is_among_settings))
    ends_line = following[:1] in ("", "\n", "\r") or following[:2] in (" #", "\\n")
    return ends_line and sign.strip() == ":" and value.islower() and name.kind == "password"
