"""What only Pi has: a flat folder, a guard that knows it by its process, and files and skills inside a prompt."""

import json
import sys

import pytest

from tests.conformance.conversation import assert_listed, assert_resumes_it, hold, run
from tests.conformance.harness import Shell, ToolResult

pytestmark = pytest.mark.matrix


@pytest.fixture
def pi(driver):
    return driver("pi")


def test_a_flat_folder_is_renamed_and_handed_to(sandbox, pi):
    old, new = sandbox.workspace("work/shop"), sandbox.home / "work/store"
    elsewhere = hold(pi, sandbox.workspace("work/other"))
    sandbox.env["PI_CODING_AGENT_SESSION_DIR"] = str(sandbox.workspace("chats"))
    session_id = hold(pi, old)

    run(sandbox, "rename", old, new, "--yes")
    copy = run(sandbox, "open", elsewhere, "--to", "pi", "--cwd", new, "--new")["sessionId"]

    for each in (session_id, copy):
        assert len(assert_listed(pi, each, new)) == 2
        assert_resumes_it(pi, each, new)


def test_its_screen_blocks_its_own_folder_only(sandbox, pi):
    shop, other = sandbox.workspace("work/shop"), sandbox.workspace("work/other")
    session_id = pi.start(shop, "First question.", ["First answer."])
    pi.start(other, "Elsewhere.")
    with pi.terminal(["--session", session_id], shop) as terminal:
        terminal.wait_for_text("First answer.")
        assert run(sandbox, "rename", shop, shop.with_name("a"), "--yes", check=False)["code"] == "agent_running"
        assert run(sandbox, "rename", other, shop.with_name("b"), "--yes")["ok"]


def test_from_inside_it_hands_off_its_own_conversation_with_its_file(sandbox, pi, claude):
    shop = sandbox.workspace("work/shop")
    (shop / "notes.txt").write_text("The rate is nineteen percent.\n")
    claude.start(shop, "An earlier conversation.")
    with pi.scripted(["Noted."]):
        pi.run(["--print", "@notes.txt", "Use this rate."], shop)
    (own,) = pi.listed(shop)
    pi.start(shop, "A later conversation.")

    command = f"cd / && {sys.executable} -m sessionferry open --to claude --json 2>/dev/null"
    requests = pi.resume(own.id, shop, "Hand it over.", [Shell(command)])

    copy = json.loads(requests[-1].texts(ToolResult)[-1])["sessionId"]
    assert "nineteen percent" in claude.resume(copy, shop, "Go on.")[0].text
