"""A conversation as every agent's reader returns it: facts about it, and a stream of typed turns."""

# No postponed annotations here: every query would have msgspec compile each of them.
from enum import StrEnum
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct


class Kind(StrEnum):
    USER = "user"
    """Typed by the person, and nothing else."""
    DELEGATION = "delegation"
    """In the user's seat, but written by a model: a subagent's prompt, or a plan that starts a cleared context."""
    ASSISTANT = "assistant"
    TOOL_CALL = "toolCall"
    TOOL_RESULT = "toolResult"
    COMPACTION = "compaction"
    """A summary that replaced earlier turns in the model's context."""
    REASONING = "reasoning"
    INJECTED = "injected"
    """Put there by the agent: instructions, reminders, notifications, output of local commands."""


# For code that runs on every turn: Python 3.11 is slow to look up a member of an enum.
USER, DELEGATION, ASSISTANT, TOOL_CALL, TOOL_RESULT, COMPACTION, REASONING, INJECTED = Kind

UNNUMBERED = frozenset({REASONING, INJECTED})
"""These have no `turnIndex`, and are shown only on request."""


class Material(StrEnum):
    """Injected text that the work rests on. Each value tells the next model what it is reading."""

    FILE = "an attached file"
    SELECTION = "what the user was looking at"
    COMMAND = "the text of the user's command"
    SKILL = "the text of a skill that was loaded"
    OUTPUT = "the output of a command that the user ran"
    REPORT = "a report from another agent, a hook or a background job"


class ToolKind(StrEnum):
    SHELL = "shell"
    READ = "read"
    WRITE = "write"
    EDIT = "edit"
    SEARCH = "search"
    WEB = "web"
    SKILL = "skill"
    SUBAGENT = "subagent"
    OTHER = "other"


class Shell(Struct, frozen=True, gc=False):
    command: str
    workdir: str | None = None
    description: str | None = None


class Read(Struct, frozen=True, gc=False):
    path: str
    first_line: int | None = None
    line_count: int | None = None


class Write(Struct, frozen=True, gc=False):
    path: str
    content: str


class Edit(Struct, frozen=True, gc=False):
    path: str
    old: str
    new: str
    replace_all: bool = False


class Delete(Struct, frozen=True, gc=False):
    path: str


class Move(Struct, frozen=True, gc=False):
    path: str
    to: str


Action = Shell | Read | Write | Edit | Delete | Move
"""What a call did, in terms that are the same for every agent."""


class Todo(Struct, frozen=True, gc=False):
    """One item of the list in which a model keeps track of its work. A cancelled one is `completed`."""

    text: str
    status: Literal["pending", "in_progress", "completed"] = "pending"
    id: str = ""
    """Where the agent's calls refer to items by one."""


class ToolCall(Struct, frozen=True):
    name: str
    input: dict[str, Any]
    """As the agent recorded it. Free-text input is wrapped as `{"input": text}`."""
    kind: ToolKind = ToolKind.OTHER
    actions: tuple[Action, ...] = ()
    """The whole call in neutral terms (a patch has one action per hunk), or empty if any of it has none."""
    other_changes: tuple[str, ...] = ()
    """Where it has no actions: the files that it is known to have changed."""
    todos: tuple[Todo, ...] | None = None
    """The whole todo list, if the call sets it."""
    merges_todos: bool = False
    """`todos` are only the items that are added or changed. One that keeps its text has none."""

    @property
    def files_written(self) -> list[str]:
        """Those that it made or changed, as it names them: relative ones start at the workspace."""
        written = (
            each.to if isinstance(each, Move) else each.path
            for each in self.actions
            if isinstance(each, Write | Edit | Move)
        )
        return list(dict.fromkeys([*written, *self.other_changes]))

    @property
    def files_touched(self) -> list[str]:
        """Also those that it read, deleted or moved away. What a shell command touches is not known."""
        named = (each.path for each in self.actions if not isinstance(each, Shell))
        return list(dict.fromkeys([*named, *self.files_written]))

    def as_text(self) -> str:
        """The name and the input with its strings unescaped, which is what people search for."""
        return "\n".join([self.name] + [f"{key}: {_flatten(value)}" for key, value in self.input.items()])


def _flatten(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return " ".join(map(_flatten, value))
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flatten(inner)}" for key, inner in value.items()) + "}"
    return msgspec.json.encode(value).decode()


class Image(Struct, frozen=True, gc=False):
    """An image, or another attachment that is not text, such as a PDF."""

    media_type: str
    base64: str
    """Empty when the store only says that there was an image or another attachment."""
    name: str = ""
    """Its file name or title, by which a hand-off says that it stayed behind."""


class Usage(Struct, frozen=True, gc=False, rename="camel", omit_defaults=True):
    """What one request to a model cost, as the store records it."""

    input_tokens: int
    """Without the cached ones."""
    output_tokens: int
    """With reasoning."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None
    hour_cache_write_tokens: int = 0
    """Those of `cacheWriteTokens` that were cached for an hour, which costs more."""


FILLER = "filler"
"""The `origin` of a turn that a hand-off made up, such as the result of an interrupted call."""


class Turn(Struct, gc=False):
    kind: Kind
    id: str
    """From the native record. Unique among all of the agent's turns, except that a fork's copy may keep it."""
    text: str = ""
    """Without the agent's wrappers. Empty for a tool call, whose text is `call.as_text()`."""
    time_ms: int | None = None
    raw_text: str | None = None
    """With the wrappers, where there were any."""
    images: tuple[Image, ...] = ()
    call: ToolCall | None = None
    call_id: str = ""
    """Pairs a call with its result."""
    failed: bool = False
    """A result that is an error, or a command's non-zero exit."""
    skill: str | None = None
    """The skill or slash command that a prompt invokes, or that a call loads."""
    subagent_id: str | None = None
    """On a call or its result: the conversation of the subagent that it started."""
    origin: str | None = None
    """On a copy: the `identity` of the turn it was made from, or `FILLER`."""
    is_local: bool = False
    """Stored with the conversation, but never sent to its model: a command to the agent's program, such as `/exit`,
    or a turn of a subagent that Claude Code 1.x wrote into its parent's file."""
    material: Material | None = None
    """On injected text that is about the task, and so travels in a hand-off. Text about the agent has none."""
    model: str | None = None
    """On what a model wrote: that model, spelled as `Info.model` is."""
    usage: Usage | None = None
    """On exactly one turn of each reply that a model really wrote here, so never on a hand-off's copy."""

    @property
    def body(self) -> str:
        return self.call.as_text() if self.call else self.text

    @property
    def is_real(self) -> bool:
        """Whether it is part of the conversation's substance: no summary, filler, or command to the agent itself."""
        return not (self.kind in UNNUMBERED or self.kind is COMPACTION or self.origin == FILLER or self.is_local)

    def identity(self, agent: str) -> str:
        """The same for a turn and all copies of it, in whichever agent."""
        return self.origin or f"{agent}:{self.id}"


class Info(Struct, kw_only=True):
    """What a store says about a conversation, apart from its turns."""

    workspace: str = ""
    """Empty when unknown."""
    workspace_confidence: Literal["explicit", "decoded"] = "explicit"
    workspace_source: Literal["transcript", "store-db", "project-key"] = "transcript"
    title: str | None = None
    title_source: str | None = None
    created_ms: int | None = None
    updated_ms: int | None = None
    model: str | None = None
    """The last one used; `provider/model` where the agent has providers."""
    branch: str | None = None
    """The git branch that it last recorded."""
    parent_id: str | None = None
    """A subagent's parent."""
    copied_from: str | None = None
    """`AGENT:ID` of the conversation that this one was forked or handed off from, where the store says."""
    is_subagent: bool = False
    is_automation: bool = False
    is_headless: bool = False
    is_archived: bool = False
    extra: dict[str, str] = {}
    """This agent's own keys of the `session` JSON, in camelCase. Each is declared in `Agent.session_keys`."""


F = TypeVar("F", bound=Struct)

pack = msgspec.msgpack.encode
"""Makes `Source.facts` of a Struct of the agent's own."""


class Source(Struct, frozen=True, array_like=True, gc=False):
    """Where one conversation is stored: all that its reader needs, found without parsing it."""

    agent: str
    id: str
    path: str
    """The transcript, or the database that holds it."""
    root: str
    """The store that it belongs to."""
    stamp: str
    """Changes whenever anything that the reader returns could."""
    size: int = 0
    """Roughly the bytes to read, for sharing out work."""
    facts: bytes = b""
    """What discovery passes to the agent's own reader, such as a title from a database: see `pack` and `facts_as`."""

    def facts_as(self, shape: type[F]) -> F:
        """`shape` is a Struct whose fields all have defaults, since a source may have no facts."""
        return msgspec.msgpack.decode(self.facts, type=shape) if self.facts else shape()

    @property
    def reference(self) -> str:
        return f"{self.agent}:{self.id}"


def bare_id(id_: str) -> str:
    """Without a leading word such as `session_`, which all ids of an agent share and people leave out."""
    word, underscore, rest = id_.partition("_")
    return rest if underscore and word.isalpha() else id_


def id_starts_with(id_: str, start: str) -> bool:
    return id_.startswith(start) or bare_id(id_).startswith(start)
