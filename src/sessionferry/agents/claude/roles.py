"""What part a row plays in the conversation, as far as a glance at it tells."""

from __future__ import annotations

from enum import IntEnum

from sessionferry.agents.claude import tools
from sessionferry.agents.claude.records import Row
from sessionferry.agents.kit.skimming import MUST_READ


class Role(IntEnum):
    PROMPT = 0
    REPLY = 1
    FOLLOWER = 2
    """Results, or a message slipped in among results."""
    ASIDE = 3
    """Gives no numbered turn."""
    BOUNDARY = 4
    SUMMARY = 5
    THOUGHT = 6
    """A reply's row with reasoning alone."""
    CALL = 7
    """A reply's row with one call, which is no copy and loads no skill."""
    RESULT = 8
    """A follower with one result, which is no copy."""


# Python 3.11 is slow to look up a member of an enum, and each row would need ten.
PROMPT, REPLY, FOLLOWER, ASIDE, BOUNDARY, SUMMARY, THOUGHT, CALL, RESULT = Role

REPLYING = frozenset({REPLY, THOUGHT, CALL})
CONTINUING = frozenset({FOLLOWER, RESULT, ASIDE})
"""These belong to the step of the row before them."""

NUMBERED_TURNS = dict.fromkeys(Role, MUST_READ) | {ASIDE: 0, BOUNDARY: 0, THOUGHT: 0, CALL: 1, RESULT: 1}
WORTH_READING = frozenset(role for role, count in NUMBERED_TURNS.items() if count == MUST_READ)


def role_of(row: Row) -> Role:
    content = row.message.content if row.message is not None else None
    only = content[0] if type(content) is list and len(content) == 1 and not row.mark else None
    if row.type == "assistant":
        if only is None or only.type == "text":
            return REPLY
        if only.type == "tool_use":
            return REPLY if tools.loads_skill(only) else CALL
        return THOUGHT
    if row.type == "user":
        if row.is_compact_summary:
            return SUMMARY
        if only is not None and only.type == "tool_result":
            return RESULT
        has_results = type(content) is list and any(block.type == "tool_result" for block in content)
        return FOLLOWER if has_results or row.is_meta else PROMPT
    if row.type == "attachment" and row.attachment and row.attachment.type == "queued_command":
        return FOLLOWER
    if row.type == "system" and row.subtype == "compact_boundary":
        return BOUNDARY
    return PROMPT if row.type == "system" and row.subtype == "local_command" else ASIDE
