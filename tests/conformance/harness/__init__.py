"""Drives the real agents, offline, against a scripted model that refuses what the vendors' APIs refuse.

    python -m tests.conformance.harness
    scripts/offline pytest tests/conformance

The fixtures `claude`, `codex`, `opencode1`, `opencode2` and `workbuddy` are drivers that share the test's `sandbox`.
`driver("codex")` gives one by name, and `agent` runs a test once with each.

    def test_codex_carries_on_from_claude(sandbox, claude, codex):
        shop = sandbox.workspace("work/shop", git=True)
        replies = [[Think("Look first."), Shell("echo 42"), Shell("ls")], "It is 42."]  # Two parallel calls, then text.
        source = claude.start(shop, "What is the total?", replies)

        output = sandbox.run_sessions(..., cwd=shop).stdout  # The product, in the same home.
        target = ...

        assert target in [entry.id for entry in codex.listed(shop)]
        assert "echo 42" in codex.drawn(target, shop, until="It is 42.")
        folder, request = codex.next_command_folder(target, shop)
        assert folder == shop
        assert AssistantText("It is 42.") in request.history

Every operation starts the agent once, and fails if the model refused a request. `drivers/base.py` has the rest:
`resume`, `compact`, `fork` and `kept_open`. The product finds the OpenCode line whose driver was made last, or the one
given to `sandbox.put_on_path`. SESSIONFERRY_TEST_DEADLINE (seconds) shortens the wait for a failure.
"""

from .drivers import DRIVERS
from .drivers.base import FOLDER_PROMPT, Entry
from .model.request import AssistantText, Image, Purpose, Reasoning, Request, ToolCall, ToolResult, UserText
from .model.script import LAST_WORDS, SUMMARY, TITLE, Call, EditFile, ReadFile, Say, Shell, Think, WriteFile

__all__ = [
    "DRIVERS",
    "FOLDER_PROMPT",
    "LAST_WORDS",
    "SUMMARY",
    "TITLE",
    "AssistantText",
    "Call",
    "EditFile",
    "Entry",
    "Image",
    "Purpose",
    "ReadFile",
    "Reasoning",
    "Request",
    "Say",
    "Shell",
    "Think",
    "ToolCall",
    "ToolResult",
    "UserText",
    "WriteFile",
]
