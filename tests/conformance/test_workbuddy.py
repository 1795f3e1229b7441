"""What only WorkBuddy's engine does: image blobs, its limit on records, branches with new ids, pid files."""

import re
from base64 import b64decode

import pytest
from msgspec.structs import replace

from sessionferry.agents.moving import Migration, Rename
from sessionferry.agents.workbuddy import AGENT, move, program, write
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.model import Kind, Shell
from sessionferry.paths import Relocation
from tests.agents.workbuddy.support import message, opened, save, sources
from tests.conformance.harness import AssistantText, ReadFile, ToolResult, UserText
from tests.conformance.harness.model.request import Image
from tests.support.drafts import PIXEL, Composer, draft_of, rich_draft
from tests.support.plans import apply_changes

# The engine sends each image only once.
OTHER_PIXEL = replace(
    PIXEL, base64="iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@pytest.fixture
def env(sandbox):
    return Environment(home=str(sandbox.home))


def hand_off(env, draft):
    written = write.plan_new(env, write.destination(env, draft.workspace, None, None), draft)
    apply_changes(env, written.changes)
    return written.id


def test_blobs_reach_the_model_from_prompts_and_from_results(env, sandbox, workbuddy):
    shop, say = sandbox.workspace("work/shop"), Composer()
    screenshot = say.reply(None, (Shell("screenshot"), "Saved the page", {"images": (OTHER_PIXEL,)}))
    messages = [say.prompt("Like this?", images=(PIXEL,)), screenshot, say.reply("Yes.")]
    (request,) = workbuddy.resume(hand_off(env, draft_of(messages, shop)), shop, "Go on.")
    sent = [image.data_url for image in request.items(Image)]
    assert sent == [f"data:image/png;base64,{image.base64}" for image in (PIXEL, OTHER_PIXEL)]
    assert "Saved the page" in request.text


def test_the_longest_hand_off_is_loaded_whole(env, sandbox, workbuddy):
    shop, say = sandbox.workspace("work/shop"), Composer()
    pairs = [(say.prompt(f"Question {n}"), say.reply(f"Answer {n}")) for n in range(write.MAX_TURNS // 2)]
    session_id = hand_off(env, draft_of([message for pair in pairs for message in pair], shop))
    (request,) = workbuddy.resume(session_id, shop, "Go on.")
    assert UserText("Question 0") in request.history
    assert len(request.items(AssistantText)) == len(pairs)


def test_the_context_is_what_the_engine_sends(env, sandbox, workbuddy):
    shop = sandbox.workspace("work/shop")
    summary = message("c", None, "user", "<cb_summary>SAID so far</cb_summary>", logicalParentId="b")
    records = [
        message("a", None, "user", "SAID early"),
        message("b", "a", "assistant", "SAID before the summary"),
        summary | {"providerData": {"compactType": "pre-message-auto"}},
        message("d", "c", "user", "SAID and taken back"),
        message("e", "c", "user", "SAID instead"),
        message("f", "e", "assistant", "SAID and retried"),
        message("g", "e", "assistant", "SAID at last"),
    ]
    for record in records:
        record["content"][0]["type"] = "output_text" if record["role"] == "assistant" else "input_text"
    save(sandbox.home / ".workbuddy", session_id := env.new_uuid(), records, str(shop))
    context = [turn.text for turn in opened(env, session_id).context()]
    (request,) = workbuddy.resume(session_id, shop, "Go on.")
    assert re.findall(r"SAID[a-z ]+", request.text) == context
    assert [turn.text for turn in opened(env, session_id).rewound()] == ["SAID and taken back"]
    assert not opened(env, session_id).damage.notes


@pytest.mark.matrix
def test_an_open_engine_blocks_and_its_branch_shares_turn_ids(env, sandbox, workbuddy):
    shop = sandbox.workspace("work/shop")
    (shop / "page.png").write_bytes(b64decode(PIXEL.base64))
    session_id = workbuddy.start(shop, "Look at the page.", [ReadFile(shop / "page.png"), "It is red."])
    turns = list(opened(env, session_id).history())
    assert [turn.images for turn in turns if turn.kind is Kind.TOOL_RESULT] == [(PIXEL,)]

    touched = [Touched(agent="workbuddy", root=sources(env)[session_id].root, id=session_id, workspace=str(shop))]
    with workbuddy.kept_open(session_id, shop) as engine:
        assert program.blocker(env, touched).holders
        assert program.version(env) in AGENT.tested_versions
        engine.call("session/prompt", sessionId=session_id, prompt=[{"type": "text", "text": "/branch"}])
    assert program.blocker(env, touched) is None

    (branch_id,) = set(sources(env)) - {session_id}
    assert list(opened(env, branch_id).history())[: len(turns)] == turns


@pytest.mark.matrix
def test_a_name_too_long_for_a_history_folder(env, sandbox, workbuddy):
    shop, other = sandbox.workspace("work/shop"), sandbox.workspace("work/AI Chat/周报")
    session_id = hand_off(env, rich_draft(shop))
    long = shop.rename(sandbox.workspace("x" * 100) / ("周" * 70))
    rename = Rename(relocation=Relocation(str(shop), str(long)), folder_now=str(long))
    apply_changes(env, move.plan_rename(env, rename), "rename")
    migration = Migration(source=sources(env)[session_id], workspace=str(other), id_seed=env.new_uuid(), title="Copy")
    apply_changes(env, move.plan_migration(env, migration).changes, "migrate")

    for name, title, workspace in [(session_id, "Refund rounding", long), (migration.id_seed, "Copy", other)]:
        assert [(entry.id, entry.title) for entry in workbuddy.listed(workspace)] == [(name, title)]
        folder, request = workbuddy.next_command_folder(name, workspace)
        assert folder == workspace
        assert len(request.items(ToolResult)) == 6
