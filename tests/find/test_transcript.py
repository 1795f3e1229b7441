"""What `show` and `export` give of a conversation."""

import pytest

from sessionferry.agents.interface import Conversation
from sessionferry.find import transcript
from sessionferry.model import Delete, Info, Kind, Move, ToolCall, ToolKind, Turn, Usage
from sessionferry.storage.decoding import Damage
from tests.support.cli import result, sessions


@pytest.fixture
def holding(world, monkeypatch):
    """Gives the id of a conversation that has exactly these turns."""

    def hold(history, rewound=()):
        conversation = Conversation()
        conversation.info, conversation.damage = Info(workspace="/app"), Damage()
        conversation.history, conversation.rewound = lambda: iter(history), lambda: iter(rewound)
        monkeypatch.setattr(transcript, "open_conversation", lambda source: conversation)
        return "claude:2222"

    return hold


def test_a_reply_has_its_model_and_usage(holding):
    talk = holding([Turn(Kind.USER, "a", "Hi"), Turn(Kind.ASSISTANT, "b", "Hello", model="m1", usage=Usage(7, 2, 5))])
    prompt, reply = result("export", talk)["turns"]
    assert not prompt.keys() & {"model", "usage"}
    assert (reply["model"], reply["usage"]) == ("m1", {"inputTokens": 7, "outputTokens": 2, "cacheReadTokens": 5})


def test_deleted_and_moved_files_are_shown(holding):
    call = ToolCall("patch", {}, ToolKind.EDIT, (Delete("/app/old.py"), Move("/app/a.py", "/app/b.py")))
    talk = holding([Turn(Kind.TOOL_CALL, "a", call=call, call_id="1")])
    tool = result("export", talk)["turns"][0]["tool"]
    assert (tool["deleted"], tool["moved"]) == (["/app/old.py"], [{"path": "/app/a.py", "to": "/app/b.py"}])
    assert tool["summary"] == "/app/old.py, /app/a.py → /app/b.py"
    page = sessions("export", talk, "--format", "html").out
    assert "<del>old.py</del>" in page
    assert '"file">a.py → b.py<' in page
