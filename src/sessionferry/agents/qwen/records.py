"""Qwen Code's records and tools, as far as they are used. `Any` marks what varies between versions."""

from __future__ import annotations

from typing import Any

from msgspec import Raw, Struct, field

from sessionferry.agents.kit import genai, provenance
from sessionferry.agents.kit.times import iso
from sessionferry.agents.kit.tools import Input, Tool, ToolTable
from sessionferry.environment import Environment
from sessionferry.model import Action, Edit, Read, Shell, ToolKind, Write
from sessionferry.storage.decoding import Decoder, number_at, text_at

CALL_MARKS = f"{provenance.KEY}Calls"


def _read(given: Input) -> tuple[Action, ...]:
    """`offset` counts from 0."""
    path, offset = text_at(given, "file_path") or text_at(given, "absolute_path"), number_at(given, "offset")
    return (Read(path, offset + 1 if offset else None, number_at(given, "limit") or None),) if path else ()


TOOLS = ToolTable(
    Tool(genai.SHELL_TOOL, Shell, command="command", workdir="directory", description="description"),
    Tool("read_file", Read, path="file_path", first_line="offset", line_count="limit", parse=_read),
    Tool("write_file", Write, path="file_path", content="content"),
    Tool("edit replace", Edit, path="file_path", old="old_string", new="new_string", replace_all="replace_all"),
    Tool("notebook_edit", ToolKind.EDIT, path="notebook_path"),
    Tool("read_many_files", ToolKind.READ),
    Tool("glob grep_search search_file_content list_directory", ToolKind.SEARCH),
    Tool("web_fetch web_search", ToolKind.WEB),
    Tool("skill", ToolKind.SKILL, skill="skill"),
    Tool("agent task", ToolKind.SUBAGENT),
    Tool("todo_write", ToolKind.OTHER, todos="todos", todo="content"),
)


class Message(Struct, gc=False):
    role: Any = None
    parts: Raw = Raw()


class Outcome(Struct, gc=False):
    status: Any = None


class Record(Struct, gc=False, rename="camel"):
    """One line of a transcript. A `Raw` field stays undecoded until it is needed."""

    uuid: str
    type: str
    parent_uuid: str | None = None
    subtype: str | None = None
    timestamp: Any = None
    cwd: Any = None
    git_branch: Any = None
    model: Any = None
    message: Message | None = None
    usage_metadata: Raw = Raw()
    tool_call_result: Outcome | None = None
    system_payload: Raw = Raw()
    forked_from: Any = None
    is_sidechain: Any = None
    external_input_kind: Any = None
    mark: Any = field(default=None, name=provenance.KEY)
    call_marks: Any = field(default=None, name=CALL_MARKS)
    copied_from: Any = field(default=None, name=provenance.COPIED_FROM)

    @property
    def is_chained(self) -> bool:
        """The agent never goes on from these, though they may be the last in the file."""
        return not (self.subtype or "").startswith(("session_artifact_", "session_sources_", "managed_session_"))


RECORD: Decoder[Record] = Decoder(Record)


class NewRecords(list[genai.Json]):
    """Each is linked to the one before: the agent silently drops all that precedes a broken link."""

    def __init__(self, env: Environment, session_id: str, workspace: str, last_uuid: str | None) -> None:
        self._env, self._session_id, self._workspace, self._last_uuid = env, session_id, workspace, last_uuid

    def add(self, record_type: str, time_ms: int | None, fields: genai.Json) -> None:
        chain = {"uuid": self._env.new_uuid(), "parentUuid": self._last_uuid, "sessionId": self._session_id}
        common = {"timestamp": iso(time_ms or self._env.now_ms()), "type": record_type, "cwd": self._workspace}
        self.append(chain | common | {key: value for key, value in fields.items() if value is not None})
        self._last_uuid = chain["uuid"]

    def add_title(self, title: str, source: str = "manual") -> None:
        self.add(
            "system", None, {"subtype": "custom_title", "systemPayload": {"customTitle": title, "titleSource": source}}
        )
