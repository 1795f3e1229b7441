"""What is particular to Kimi Code, judged by the real one."""

import shutil
from hashlib import md5

import pytest

from sessionferry.agents.kimi.parts import hashed_key
from tests.conformance.conversation import run
from tests.conformance.harness import AssistantText, Call, ToolResult
from tests.conformance.harness.drivers.kimi import READY
from tests.support.homes import FIXTURES, RECORDED_HOME


@pytest.fixture
def kimi(driver):
    return driver("kimi")


def picked(kimi, cwd, until):
    """The screen after the first entry of the picker is opened, which goes by Kimi Code's index."""
    with kimi.opened(["--session"], cwd, "Sessions") as terminal:
        terminal.wait_for_text("session_")
        terminal.press("Enter")
        return terminal.wait_for_text(READY, until)


@pytest.mark.matrix
def test_the_picker_opens_it_whole_after_a_rename_and_after_its_undo(sandbox, kimi):
    shop, store = sandbox.workspace("work/shop"), sandbox.home / "work/store"
    session_id = kimi.start(shop, "First question.", ["First answer."])
    picked(kimi, shop, "First answer.")
    run(sandbox, "rename", shop, store, "--yes")
    assert (sandbox.home / ".kimi-code/workspace-trust" / hashed_key(str(store))).is_file()
    picked(kimi, store, "First answer.")
    run(sandbox, "undo", "--yes")
    picked(kimi, shop, "First answer.")
    (request,) = kimi.resume(session_id, shop, "Go on.")
    assert f"`{shop}`" in request.system
    assert [each.parent.name for each in sandbox.home.glob(".kimi-code/sessions/wd_*/*")] == [hashed_key(str(shop))]


@pytest.mark.matrix
def test_a_copy_has_a_system_prompt_and_todos_and_can_be_undone_after_a_look(sandbox, kimi, claude):
    shop = sandbox.workspace("work/shop")
    claude.env["CLAUDE_CODE_ENABLE_TODO_TOOLS"] = "1"
    task = Call("TaskCreate", {"subject": "Tell the team", "description": "By mail"})
    original = claude.start(shop, "First question.", [task, "First answer."])
    copy = run(sandbox, "open", original, "--to", "kimi")["sessionId"]
    assert "○ Tell the team" in kimi.drawn(copy, shop, "First answer.")
    run(sandbox, "undo", "--yes")
    assert kimi.listed(shop) == []

    copy = run(sandbox, "open", original, "--to", "kimi")["sessionId"]
    with kimi.kept_open(copy, shop) as terminal, kimi.scripted(["Second answer."]):
        kimi.enter(terminal, "Second question.")
        terminal.wait_for_text("Second answer.")
        (request,) = sandbox.model.requests
        kimi.enter(terminal, "/undo 1")
        terminal.wait_until(lambda screen: "Second answer." not in screen, "the undo")
    assert f"`{shop}`" in request.system
    assert request.texts(AssistantText) == ["First answer."]
    assert run(sandbox, "search", "Second question")["hiddenRewound"] == 1


@pytest.mark.matrix
def test_a_migrated_conversation_is_found_once_and_can_be_added_to(sandbox, kimi, claude):
    blog, retired = sandbox.workspace("work/blog"), sandbox.home / ".kimi"
    (folder,) = FIXTURES.glob("kimi-retired/.kimi/sessions/*/1f70*")
    shutil.copytree(folder, retired / "sessions" / md5(bytes(blog)).hexdigest() / folder.name)
    listed = (FIXTURES / "kimi-retired/.kimi/kimi.json").read_text(encoding="utf-8")
    (retired / "kimi.json").write_text(listed.replace(RECORDED_HOME, str(sandbox.home)), encoding="utf-8")
    kimi.run(["migrate", "--run"], blog)
    (session,) = run(sandbox, "list")["sessions"]

    copy = run(sandbox, "open", session["sessionId"], "--to", "claude")["sessionId"]
    claude.resume(copy, blog, "Second question.", ["Second answer."])
    assert run(sandbox, "open", copy, "--to", "kimi")["sessionId"] == session["sessionId"]
    (request,) = kimi.resume(session["sessionId"], blog, "Go on.")
    assert request.texts(AssistantText) == ["The post is drafted.", "Second answer."]
    assert len(request.items(ToolResult)) == 3
    # Opening it has rewritten the log in today's protocol, and its turns are still known.
    assert run(sandbox, "search", "Draft the launch post")["total"] == 1
    assert run(sandbox, "open", session["sessionId"], "--to", "claude")["plan"]["kind"] == "chain"
