"""What the index holds about a conversation."""

# No postponed annotations here: every query would have msgspec compile each of them.
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, defstruct, field

from sessionferry.agents import AGENTS
from sessionferry.model import ASSISTANT, DELEGATION, USER, Source

Shelf = Literal["prompts", "replies", "tools", "rewound"]
"""Texts lie apart by who wrote them, so that a search reads no more than it needs. Summaries are with `tools`."""
PROSE: tuple[Shelf, ...] = ("prompts", "replies")
SHELVES: tuple[Shelf, ...] = (*PROSE, "tools", "rewound")
_PROSE_SHELF: dict[str, Shelf] = {USER: "prompts", DELEGATION: "prompts", ASSISTANT: "replies"}

REWOUND = -1
"""The index of a rewound turn, which has no place in the history."""


def shelf_of(kind: str) -> Shelf:
    return _PROSE_SHELF.get(kind, "tools")


class _SharedFacts(Struct, kw_only=True, rename="camel", omit_defaults=True, gc=False):
    schema_version: int
    provider: str
    session_id: str
    file_path: str
    workspace_key: str
    workspace_path: str
    workspace_path_confidence: str
    workspace_path_source: str | None = None
    title: str | None = None
    title_source: str | None = None
    created_at_ms: int | None = None
    updated_at_ms: int | None = None
    is_automation: bool
    is_subagent: bool
    is_headless: bool = False
    is_archived: bool = False
    first_user_query: str | None = None
    turn_count: int
    user_turn_count: int
    model: str | None = None
    branch: str | None = None
    """The git branch that it last recorded."""
    parent_session_id: str | None = None
    copied_from: str | None = None
    only_in_archive: bool = False
    """Its agent no longer has it. `filePath` is then its file in the archive."""


def attribute_of(key: str) -> str:
    """`thread_id` for the JSON key `threadId`."""
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in key)


if TYPE_CHECKING:
    _WithAgentKeys = _SharedFacts
else:
    _KEYS = {attribute_of(key): key for agent in AGENTS.values() for key in agent.session_keys}
    _WithAgentKeys = defstruct(
        "_WithAgentKeys",
        [(attribute, str | None, field(default=None, name=key)) for attribute, key in _KEYS.items()],
        bases=(_SharedFacts,),
        module="msgspec",  # It has no source for tools to look up.
        kw_only=True,
    )


class Session(_WithAgentKeys):
    """A conversation's facts, with the keys that its agent declares. What is unknown is left out of the JSON."""

    @property
    def reference(self) -> str:
        return f"{self.provider}:{self.session_id}"

    @property
    def heading(self) -> str:
        """The title, or else the start of the first prompt."""
        words = " ".join((self.title or self.first_user_query or "(untitled)").split())
        return words if len(words) <= 100 else words[:99] + "…"


class Entry(Struct, array_like=True, gc=False):
    """The little that filtering and ordering need, which is quick to load for every conversation."""

    agent: str
    id: str
    workspace: str
    created_ms: int
    updated_ms: int
    is_subagent: bool
    is_automation: bool
    is_copy: bool
    user_turns: int
    row: int
    branch: str | None
    first_ms: int
    last_ms: int
    """The times of its oldest and its newest turn."""

    @classmethod
    def of(cls, session: Session, tally: "Tally", row: int) -> "Entry":
        untimed = [session.updated_at_ms or 0] * tally.has_untimed_turns
        times = [time_ms for time_ms in (tally.first_ms, tally.last_ms) if time_ms] + untimed
        return cls(
            session.provider,
            session.session_id,
            session.workspace_path,
            session.created_at_ms or 0,
            session.updated_at_ms or 0,
            session.is_subagent,
            session.is_automation,
            session.copied_from is not None,
            session.user_turn_count,
            row,
            session.branch,
            min(times, default=0),
            max(times, default=0),
        )

    def time_of(self, turn: "TurnRef") -> int:
        """A turn without a time takes its conversation's."""
        return turn.time_ms or self.updated_ms


class TurnRef(Struct, array_like=True, gc=False):
    index: int
    id: str
    origin: str | None
    time_ms: int | None
    kind: str

    @property
    def rewound(self) -> bool:
        return self.index == REWOUND

    @property
    def turn_index(self) -> int | None:
        return None if self.index == REWOUND else self.index


class SkillUse(Struct, array_like=True, gc=False):
    name: str
    turn: TurnRef


class Tally(Struct, array_like=True, gc=False):
    """What is learned by going through the turns, kept so that appended turns can be added to it."""

    turns: int = 0
    user_turns: int = 0
    first_prompt: str | None = None
    first_prompt_index: int | None = None
    is_automated: bool = False
    first_ms: int = 0
    last_ms: int = 0
    has_untimed_turns: bool = False
    last_own_ms: int | None = None
    """Of the newest turn that is no copy."""


class Checksums(Struct, array_like=True, gc=False):
    """Of each block of a file's first `size` bytes."""

    size: int
    blocks: list[int]


class Bookmark(Struct, array_like=True, gc=False):
    """Where reading can go on when the transcript has grown."""

    place: bytes
    """The reader's own."""
    checksums: Checksums
    parser_version: int


class Details(Struct, array_like=True, gc=False):
    source: Source
    session: Session | None = None
    """None for a conversation that is empty, unreadable or excluded."""
    tally: Tally | None = None
    bookmark: Bookmark | None = None
    unchecked: int = 0
    """So many turns were read before the transcript last grew, and may have been edited since."""
    side_files: dict[str, tuple[str, int]] = {}
    """The stamp and size of other files that it was read from, such as spilled output or a fork's original."""
    has_tool_text: bool = False
    skipped_records: int = 0
    notes: list[str] = []
    """What was skipped, in words."""
    unfinished: bool = False
    is_unreadable: bool = False
    is_excluded: bool = False
