"""The agent's format, which reading and writing share: its records, its tools, and what it wraps prompts in."""

from typing import Any

from msgspec import Struct, field

from sessionferry.agents.kit import provenance
from sessionferry.agents.kit.prompts import Wrappers
from sessionferry.agents.kit.tools import Tool, ToolTable
from sessionferry.model import Edit, Read, Shell, Write
from sessionferry.storage.decoding import Decoder


class Record(Struct, rename="camel", omit_defaults=True):
    type: str
    """`prompt`, `reply`, `call`, `result` or `title`."""
    id: str = ""
    session_id: str = ""
    cwd: str = ""
    time: int | None = None
    text: str = ""
    tool: str = ""
    input: Any = None
    call_id: str = ""
    failed: bool = False
    mark: str | None = field(default=None, name=provenance.KEY)
    copied_from: str | None = None


RECORD = Decoder(Record)
TOOLS = ToolTable(
    Tool("run", Shell, command="command", workdir="in"),
    Tool("view", Read, path="file"),
    Tool("create", Write, path="file", content="text"),
    Tool("replace", Edit, path="file", old="before", new="after"),
)
WRAPPERS = Wrappers(tags="reminder")
