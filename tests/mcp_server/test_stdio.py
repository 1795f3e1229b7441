"""The real command, and the SDK's own client."""

import json
import os
import subprocess
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters

from sessionferry.mcp.bounds import ANSWER_BYTES
from tests.agents.claude.transcripts import Script, chat


def talk_to_server(conversation, **settings):
    async def connect():
        server = StdioServerParameters(command=sys.executable, args=["-m", "sessionferry", "mcp"], env=dict(os.environ))
        async with Client(server, **settings) as client:
            await conversation(client)

    anyio.run(connect)


async def call(client, tool, **arguments):
    reply = await client.call_tool(tool, arguments)
    (content,) = reply.content
    assert not reply.is_error, content.text
    assert len(content.text.encode()) <= ANSWER_BYTES
    return json.loads(content.text)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_client_lists_the_tools_survives_an_error_and_sees_new_history(home, mode):
    async def conversation(client):
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == [
            "search",
            "evidence",
            "show",
            "check_handoff",
            "list",
            "blame",
            "usage",
        ]
        assert all(tool.annotations.read_only_hint for tool in tools)
        assert (await client.call_tool("show", {"id": "talk"})).is_error

        chat(home, home / "商店", "talk")
        assert (await call(client, "search", terms=["商店"]))["matches"][0]["sessionId"] == "talk"
        assert (await call(client, "evidence", terms=["hello"]))["total"] == 1
        assert (await call(client, "show", id="talk"))["turns"][1]["text"] == "Hello"
        assert (await call(client, "check_handoff", id="talk", to="codex"))["plan"]["turnCount"] == 2

    talk_to_server(conversation, mode=mode)


@pytest.mark.slow
def test_a_turn_of_50_mb_comes_in_small_parts(home):
    output = "one more line of the log\n" * 2_000_000 + "ECONNRESET at last"
    script = Script(home)
    script.user("Build it")
    script.call("Bash", {"command": "make"})
    script.result(output)
    script.reply("It failed.")
    script.save(home)
    chat(home, home, "other")  # With two to read, worker processes are started.

    async def conversation(client):
        (match,) = (await call(client, "search", terms=["econnreset"], roles=["tool"]))["matches"]
        *_, huge, last = (await call(client, "show", id="talk"))["turns"]
        assert (huge["turnIndex"], huge["characters"], last["text"]) == (match["turnIndex"], len(output), "It failed.")
        (end,) = (await call(client, "show", id="talk", turn=2, offset=len(output) - 18))["turns"]
        assert end["text"] == "ECONNRESET at last"

    talk_to_server(conversation)


def test_it_ends_quietly_with_its_input():
    ran = subprocess.run([sys.executable, "-m", "sessionferry", "mcp"], input=b"", capture_output=True, check=True)
    assert (ran.stdout, ran.stderr) == (b"", b"")


def test_without_the_sdk_it_says_how_to_get_it():
    without_sdk = "import sys; sys.modules['mcp'] = None; from sessionferry.cli.main import run; run()"
    ran = subprocess.run([sys.executable, "-c", without_sdk, "mcp"], capture_output=True, text=True, check=False)
    assert (ran.returncode, ran.stdout) == (1, "")
    assert "sessionferry[mcp]" in ran.stderr
    assert "pip install" in ran.stderr
    assert "Traceback" not in ran.stderr
