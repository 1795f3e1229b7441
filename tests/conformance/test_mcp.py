"""A real agent consults another's history through `sessions mcp`, registered as the manual says."""

import json
import sys

from tests.conformance.harness import Call, ToolResult

SERVER = [sys.executable, "-m", "sessionferry", "mcp"]


def test_claude_code_finds_and_reads_a_conversation_of_codex(sandbox, model, claude, codex):
    shop = sandbox.workspace("work/shop")
    thread = codex.start(shop, "How often do we retry a refund?", ["Three times, with backoff."])
    claude.run(["mcp", "add", "--scope", "user", "sessions", "--", *SERVER], shop)
    sandbox.write_once(".claude/settings.json", json.dumps({"permissions": {"allow": ["mcp__sessions"]}}))

    search = Call("mcp__sessions__search", {"terms": ["retry", "refund"], "provider": "codex"})
    claude.start(shop, "What did Codex say?", [search, Call("mcp__sessions__show", {"id": thread}), "Three times."])

    found, shown = (json.JSONDecoder().raw_decode(text)[0] for text in model.requests[-1].texts(ToolResult))
    assert [match["sessionId"] for match in found["matches"]] == [thread]
    assert shown["turns"][-1]["text"] == "Three times, with backoff."
