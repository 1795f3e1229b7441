"""What only OpenCode has to show."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from sessionferry.agents.moving import Migration, Rename
from sessionferry.agents.opencode import move, program, write
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.model import Kind, Read
from sessionferry.paths import Relocation
from tests.agents.opencode.support import database, identities, opened, outline, sources, sql
from tests.conformance.harness import SUMMARY, AssistantText, Call, Image, Shell, ToolResult, UserText, WriteFile
from tests.conformance.harness.http_client import fetch_json
from tests.conformance.harness.model import chat_completions
from tests.conformance.harness.model.request import Purpose
from tests.support.drafts import PIXEL, Composer, draft_of, rich_draft
from tests.support.plans import apply_changes


@pytest.fixture
def env(sandbox):
    return Environment(home=str(sandbox.home), variables=sandbox.env)


@pytest.fixture(params=["opencode1", "opencode2"])
def opencode(request, driver):
    return driver(request.param)


def create(env, draft, model=None):
    written = write.plan_new(env, write.destination(env, draft.workspace, None, model), draft)
    apply_changes(env, written.changes)
    return written.id


def append(env, session_id, draft):
    target = sources(env)[session_id]
    destination = write.destination(env, draft.workspace, target.root, None)
    apply_changes(env, write.plan_append(env, destination, target, draft).changes)


def rename(env, old, new):
    changes = move.plan_rename(env, Rename(relocation=Relocation(str(old), str(new)), folder_now=str(old)))
    old.rename(new)
    apply_changes(env, changes, "rename")


@pytest.mark.matrix
def test_the_resume_command_goes_on_with_the_chosen_model(env, sandbox, opencode):
    shop = sandbox.workspace("shop")
    opencode.listed(shop)
    copy = create(env, rich_draft(shop), "mock/other-model")
    _, *arguments = program.resume(env, sources(env)[copy], "mock/other-model").arguments

    with opencode.scripted(["Carrying on."]), opencode.terminal([*opencode.own_server, *arguments], shop) as terminal:
        terminal.wait_for_text("as it should")
        terminal.press("Go on")
        terminal.wait_for_text("Go on")
        terminal.press("Enter")
        screen = terminal.wait_for_text("Carrying on.")

    assert opencode.model.requests[0].model == "other-model"
    for text in ("pytest -q", "got 1049", "round(amount", "CHANGES.md", "lookup_ticket"):
        assert text in screen


@pytest.mark.matrix
def test_awkward_turns_are_sent_and_a_fork_keeps_every_identity(env, sandbox, opencode):
    shop, say = sandbox.workspace("shop", git=True), Composer()
    original = opencode.start(shop, "Count the files", [Shell("ls | wc -l"), "None."])
    looked = say.reply(
        "Meanwhile", (Read("a.png"), "An image", {"images": (PIXEL,)}), (Read("b"), "Gone", {"failed": True})
    )
    append(
        env, original, draft_of([looked, say.prompt("", images=(PIXEL,)), say.prompt("A note", Kind.INJECTED)], shop)
    )

    assert "A note" not in opencode.drawn(original, shop, until="Meanwhile")
    fork = opencode.fork(original, shop)

    request = opencode.model.requests[0]
    assert AssistantText("Meanwhile") in request.history
    assert (len(request.items(ToolResult)), len(request.items(Image))) == (3, 2)
    assert identities(opened(env, fork))[:-2] == identities(opened(env, original))
    assert opened(env, fork).info.copied_from == f"opencode:{original}"


@pytest.mark.matrix
def test_a_live_agent_blocks_its_workspace_only(env, sandbox, opencode):
    shop, other = sandbox.workspace("shop"), sandbox.workspace("other")
    session_id = opencode.start(shop, "Hello")

    def blocker(folder):
        return program.blocker(
            env, [Touched(agent="opencode", root=str(database(env)), id=None, workspace=str(folder))]
        )

    with opencode.kept_open(session_id, shop):
        assert blocker(shop).holders
        assert blocker(other) is None
    assert blocker(shop) is None


@pytest.mark.matrix
def test_a_turn_in_flight_is_noticed(env, sandbox, opencode):
    shop = sandbox.workspace("shop")
    session_id = opencode.start(shop, "Hello")
    wait = Shell("touch started; while [ ! -e go ]; do sleep 0.1; done; echo released")
    stamps = [sources(env)[session_id].stamp]

    arguments = ["run", *opencode.own_server, "--session", session_id]
    with opencode.scripted([wait, "Done."]), opencode.spawn(arguments, shop) as process:
        process.send("Wait")
        process.child.stdin.close()
        process.wait_for((shop / "started").exists, "the command to start")
        stamps.append(sources(env)[session_id].stamp)
        assert program._has_turn_in_flight(str(database(env)), [str(shop)], 0)
        assert outline(opened(env, session_id).history())[-1] == ("toolCall", opencode.shell_tool)
        (shop / "go").touch()
        process.finish()

    assert len({*stamps, sources(env)[session_id].stamp}) == 3


@pytest.mark.matrix
def test_long_output_and_subagents_are_read_and_migrated(env, sandbox, opencode):
    shop, other = sandbox.workspace("shop", git=True), sandbox.workspace("other")
    task = {"description": "Look", "prompt": "Look around."}
    delegate = (
        Call("task", task | {"subagent_type": "general"})
        if opencode.name == "opencode1"
        else Call("subagent", task | {"agent": "general"})
    )
    original = opencode.start(shop, "Count", [Shell("seq 30000"), delegate, "Counted."])
    seed = "11111111-2222-4333-8444-555555555555"

    migrated = move.plan_migration(env, Migration(source=sources(env)[original], workspace=str(other), id_seed=seed))
    apply_changes(env, migrated.changes, "migrate")

    output, answer = (turn for turn in opened(env, migrated.id).history() if turn.kind is Kind.TOOL_RESULT)
    # The conversation holds the last 2,000 lines. On a busy machine 1.x loses either end, even from its file.
    numbers = [int(line) for line in output.text.split()[-10_001:-1]]
    assert numbers == list(range(numbers[0], numbers[0] + 10_000))
    assert opened(env, answer.subagent_id).info.parent_id == migrated.id
    assert migrated.id in [entry.id for entry in opencode.listed(other)]
    assert "Count" in opencode.drawn(migrated.id, other, until="Counted.")
    assert opencode.next_command_folder(migrated.id, other)[0] == other


@pytest.mark.matrix
def test_the_agents_own_undo_works_after_a_rename(env, sandbox, opencode1):
    shop, store = sandbox.workspace("shop", git=True), sandbox.home / "商店 #2"
    (shop / "price.txt").write_text("before")
    session_id = opencode1.start(
        shop, "Change it", [Shell("printf after > price.txt"), WriteFile(shop / "new.txt", "x"), "Done."]
    )
    ((prompt_id,),) = sql(env, "SELECT min(id) FROM message")

    rename(env, shop, store)
    with opencode1.kept_open(session_id, store) as url:
        fetch_json(f"{url}/session/{session_id}/revert", body={"messageID": prompt_id})

    assert (store / "price.txt").read_text() == "before"
    assert not (store / "new.txt").exists()
    assert outline(opened(env, session_id).history()) == []


@pytest.mark.matrix
def test_a_copy_survives_the_upgrade_and_a_rename_for_both_lines(env, sandbox, opencode1, opencode2):
    notes, renamed = sandbox.workspace("notes"), sandbox.home / "笔记"
    compacted = opencode1.start(notes, "Hello")
    opencode1.compact(compacted, notes)
    copy = create(env, rich_draft(notes))
    before = {name: identities(opened(env, name)) for name in (compacted, copy)}

    def is_upgraded():
        has_table = sql(env, "SELECT 1 FROM sqlite_schema WHERE name = 'kv'")
        return has_table and sql(env, "SELECT 1 FROM kv WHERE key = 'migration.v1-v2' AND value LIKE '%completed%'")

    with opencode2.terminal(opencode2.own_server, notes) as terminal:
        terminal.wait_for_text("ctrl+p")
        terminal.server.wait_for(is_upgraded, "the upgrade")
    assert {name: identities(opened(env, name)) for name in before} == before
    assert outline(opened(env, compacted).context())[0] == ("compaction", SUMMARY)
    rename(env, notes, renamed)

    for line, said in ((opencode2, "For the new line"), (opencode1, "For the old line")):
        sandbox.put_on_path(line.name)
        target = copy if line is opencode2 else compacted
        append(env, target, draft_of([Composer(said).prompt(said)], renamed))
        assert target in [entry.id for entry in line.listed(renamed)]
        folder, request = line.next_command_folder(target, renamed)
        assert folder == renamed
        assert any(said in text for text in request.texts(UserText))


@pytest.mark.matrix
def test_commands_and_answers_are_read_as_they_were_typed(env, sandbox, opencode):
    shop = sandbox.workspace("shop", git=True)
    template = "---\ndescription: Tidy\n---\nLook at every caller of $ARGUMENTS first, and then change little.\n"
    sandbox.write_once(".config/opencode/commands/tidy.md", template)
    question = {"question": "Which colour?", "header": "Colour", "options": [{"label": "Red", "description": "Warm"}]}
    script = [Call("question", {"questions": [question]}), "Noted.", "Written."]

    def type_in(words):
        terminal.press(words)
        terminal.wait_for_text(words)
        terminal.press("Enter")

    with opencode.scripted(script), opencode.terminal(opencode.own_server, shop) as terminal:
        terminal.wait_for_text("ctrl+p")
        type_in("/tidy the cart")
        terminal.wait_for_text("Which colour?", "own answer")
        terminal.press("2")
        terminal.wait_for_text("Which colour?")
        type_in("narwhal blue")
        terminal.wait_for_text("Noted.")
        type_in("/init keep it brief")
        terminal.wait_for_text("Written.")

    (session_id,) = sources(env)
    typed = [said for kind, said in outline(opened(env, session_id).history()) if kind == "user"]
    assert typed == ["/tidy the cart", "narwhal blue", "/init keep it brief"]


@pytest.mark.matrix
def test_the_reason_for_a_rejection_is_the_persons(env, sandbox, opencode, monkeypatch):
    shop = sandbox.workspace("shop")
    (shop / "opencode.json").write_text(json.dumps({"permission": {"bash": "ask"}}))
    task = {"description": "Clean", "prompt": "Clean up."}
    delegate = (
        Call("task", task | {"subagent_type": "general"})
        if opencode.name == "opencode1"
        else Call("subagent", task | {"agent": "general"})
    )

    # The terminal asks for a reason only on behalf of a subagent, which must therefore follow the script too.
    usual = chat_completions.purpose
    as_main = {Purpose.SUBAGENT: Purpose.CONVERSATION}
    monkeypatch.setattr(chat_completions, "purpose", lambda *request: as_main.get(usual(*request), usual(*request)))
    script = [delegate, Shell("touch x"), "Left alone.", "Finished."]
    with opencode.scripted(script), opencode.terminal(opencode.own_server, shop) as terminal:
        terminal.wait_for_text("ctrl+p")
        terminal.press("Go on")
        terminal.wait_for_text("Go on")
        terminal.press("Enter")
        terminal.wait_for_text("Reject")
        terminal.press("Escape")
        terminal.wait_for_text("differently")
        terminal.press("pangolin says no")
        terminal.wait_for_text("pangolin says no")
        terminal.press("Enter")
        terminal.wait_for_text("Finished.")

    turns = [turn for name in sources(env) for turn in outline(opened(env, name).history())]
    assert sorted(said for kind, said in turns if kind == "user") == ["Go on", "pangolin says no"]
    assert ("delegation", "Clean up.") in turns


@pytest.mark.matrix
def test_turns_that_a_later_prompt_deleted_are_rewound(env, sandbox, opencode1):
    shop = sandbox.workspace("shop")
    session_id = opencode1.start(shop, "First try", [Shell("echo one"), "Tried."])
    undone = list(opened(env, session_id).history())
    ((prompt_id,),) = sql(env, "SELECT min(id) FROM message")

    with opencode1.kept_open(session_id, shop) as url:
        fetch_json(f"{url}/session/{session_id}/revert", body={"messageID": prompt_id})
    opencode1.resume(session_id, shop, "Second try", ["Again."])

    assert outline(opened(env, session_id).history()) == [("user", "Second try"), ("assistant", "Again.")]
    assert list(opened(env, session_id).rewound()) == undone


@pytest.mark.matrix
@pytest.mark.parametrize("is_running", [False, True])
def test_a_search_inside_codexs_sandbox_finds_it(env, sandbox, opencode, codex, is_running):
    shop = sandbox.workspace("shop")
    session_id = opencode.start(shop, "Hello")
    inside = [
        "sandbox",
        "-c",
        'sandbox_mode="workspace-write"',
        "-c",
        "sandbox_workspace_write.exclude_slash_tmp=true",
        "--",
    ]
    probe = f"touch inside && ! touch '{database(env).parent}/outside'"

    with opencode.kept_open(session_id, shop) if is_running else nullcontext():
        opencode.resume(session_id, shop, "Where does the kakapo nest?")
        codex.run([*inside, "sh", "-c", probe], shop)
        if is_running and opencode.name == "opencode2":  # 1.x makes a checkpoint even while another instance runs.
            assert b"kakapo" not in database(env).read_bytes()
        sessions = str(Path(sys.executable).with_name("sessions"))
        found = codex.run([*inside, sessions, "search", "kakapo", "--json"], shop)

    assert session_id in found.stdout, found.report()
