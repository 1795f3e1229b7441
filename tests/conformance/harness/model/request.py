"""What the model was sent, in terms that fit every protocol."""

from dataclasses import dataclass, field
from enum import Enum


class Purpose(Enum):
    CONVERSATION = "conversation"
    TITLE = "title"
    COMPACTION = "compaction"
    SUBAGENT = "subagent"


@dataclass(frozen=True)
class UserText:
    text: str


@dataclass(frozen=True)
class AssistantText:
    text: str


@dataclass(frozen=True)
class Reasoning:
    text: str


@dataclass(frozen=True)
class ToolCall:
    name: str
    input: dict | str
    id: str = field(default="", compare=False)


@dataclass(frozen=True)
class ToolResult:
    text: str
    id: str = field(default="", compare=False)


@dataclass(frozen=True)
class Image:
    """An image in a prompt, or in the result that it follows."""

    data_url: str


@dataclass
class Request:
    model: str
    system: str
    tools: list[str]
    history: list
    body: dict = field(repr=False)

    def items(self, kind):
        return [item for item in self.history if isinstance(item, kind)]

    def texts(self, kind):
        return [item.text for item in self.items(kind)]

    def result_of(self, call):
        return next(result for result in self.items(ToolResult) if result.id == call.id)

    @property
    def text(self):
        """The whole history as one string, for asking whether something reached the model at all."""
        return "\n".join(
            f"{item.name} {item.input}" if isinstance(item, ToolCall) else item.text
            for item in self.history
            if not isinstance(item, Image)
        )
