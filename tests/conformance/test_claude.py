"""What only Claude Code has to show."""

import json
import re
from pathlib import Path

import pytest

from sessionferry.agents.claude import move, program, write
from sessionferry.agents.moving import Migration, Rename
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.model import UNNUMBERED, Kind
from sessionferry.paths import Relocation
from tests.agents.claude.transcripts import Script, opened, project, sample_id, sources, texts
from tests.conformance.harness import SUMMARY, AssistantText, Call, Shell, ToolCall, ToolResult
from tests.support.drafts import Composer, draft_of, rich_draft
from tests.support.plans import apply_changes


@pytest.fixture
def env(sandbox):
    return Environment(home=str(sandbox.home), variables=sandbox.env)


def create(env, draft):
    written = write.plan_new(env, write.destination(env, draft.workspace, None, None), draft)
    apply_changes(env, written.changes)
    return written.id


def origins(env, conversation_id):
    return [turn.origin for turn in opened(env, conversation_id).history() if turn.kind not in UNNUMBERED]


def test_every_kind_of_call_is_drawn_and_marks_survive_a_fork(env, sandbox, claude):
    shop = sandbox.workspace("商店 app")
    copy = create(env, rich_draft(shop))
    marks = origins(env, copy)

    screen = claude.drawn(copy, shop, until="as it should")
    fork = claude.fork(copy, shop)

    for text in ("pytest -q", "got 1049", "Read 2 lines", "round(amount", "not cut", "lookup_ticket", "for review"):
        assert text in screen
    assert len(claude.model.requests[0].items(ToolResult)) == 6
    assert origins(env, fork) == [*marks, None, None]


def test_filler_added_on_resume_is_no_turn(env, sandbox, claude):
    shop, say = sandbox.workspace("shop"), Composer()
    messages = [say.prompt("Summed up", Kind.COMPACTION), say.prompt("Left out", Kind.INJECTED), say.prompt("Well?")]
    copy = create(env, draft_of(messages, shop))

    (request,) = claude.resume(copy, shop, "Go on", ["Gone on"])

    assert request.text.index("Summed up") < request.text.index("Left out") < request.text.index("Well?")
    assert texts(opened(env, copy).history()) == ["Summed up", "Well?", "Go on", "Gone on"]


def test_an_append_follows_parallel_calls_and_a_compaction(env, sandbox, claude):
    shop, say = sandbox.workspace("shop"), Composer()
    talk = claude.start(shop, "Count", [[Shell("sleep 0.3; echo one"), Shell("echo two")], "Counted"])
    claude.compact(talk, shop)
    draft = draft_of([say.prompt("Elsewhere"), say.reply("Answered there")], shop)
    destination = write.destination(env, str(shop), None, None)
    apply_changes(env, write.plan_append(env, destination, sources(env)[talk], draft).changes)

    (request,) = claude.resume(talk, shop, "Back", ["Here"])

    context = list(opened(env, talk).context())
    assert SUMMARY in context[0].text
    assert request.texts(AssistantText) == [turn.text for turn in context if turn.kind is Kind.ASSISTANT][:-1]
    assert "Answered there" in request.texts(AssistantText)
    assert len(request.items(ToolCall)) == sum(turn.kind is Kind.TOOL_CALL for turn in context)
    assert {"one", "two"} < set(texts(opened(env, talk).history()))


def test_memory_trust_and_spilled_output_follow_a_rename(env, sandbox, claude):
    old, new = sandbox.workspace("shop", git=True), sandbox.home / "store"
    talk = claude.start(old, "Dump", [Shell("seq 20000"), "Dumped"])
    (project(env.home, old) / "memory").mkdir(exist_ok=True)
    (project(env.home, old) / "memory/MEMORY.md").write_text("- Prices are in cents\n")

    changes = move.plan_rename(env, Rename(relocation=Relocation(str(old), str(new)), folder_now=str(old)))
    old.rename(new)
    apply_changes(env, changes, "rename")

    assert json.loads((sandbox.home / ".claude.json").read_bytes())["projects"][str(new)]["hasTrustDialogAccepted"]
    folder, request = claude.next_command_folder(talk, new)
    assert folder == new
    assert f"{project(env.home, new)}/memory" in request.system
    assert str(project(env.home, old)) not in request.system + request.texts(ToolResult)[0]
    assert texts(opened(env, talk).history())[2].split() == [str(number) for number in range(1, 20001)]
    claude.start(new, "Afresh", ["Hello"])
    assert "Prices are in cents" in json.dumps(claude.model.requests[0].body)


@pytest.mark.matrix
def test_folders_that_share_one_history_folder_list_their_own(env, sandbox, claude):
    ours, theirs = sandbox.workspace("项目"), sandbox.workspace("商店")
    talk = create(env, draft_of([Composer().prompt("Hello")], ours, title="Ours"))
    migration = Migration(source=sources(env)[talk], workspace=str(theirs), id_seed=sample_id(9), title="Theirs")
    apply_changes(env, move.plan_migration(env, migration).changes, "migrate")
    assert [[entry.title for entry in claude.listed(folder)] for folder in (ours, theirs)] == [["Ours"], ["Theirs"]]


@pytest.mark.matrix
def test_a_long_path_is_filed_where_the_agent_files_it(env, sandbox, claude):
    folder = sandbox.workspace("😀" + "long" * 50)
    talk = claude.start(folder, "Hello", ["Hello"])
    assert Path(sources(env)[talk].path).parent == project(env.home, folder)


def test_only_an_open_conversation_is_in_the_way(env, sandbox, claude):
    shop = sandbox.workspace("shop")
    talk = create(env, draft_of([Composer().prompt("Hello")], shop))
    touched = [Touched(agent="claude", root=sources(env)[talk].root, id=talk, workspace=str(shop))]
    with claude.kept_open(talk, shop):
        assert len(program.blocker(env, touched).holders) == 1
    assert program.blocker(env, touched) is None


def test_the_context_leaves_out_a_fork_that_the_history_keeps(env, sandbox, claude):
    shop = sandbox.workspace("shop")
    script = Script(shop, sample_id(8))
    prompt = script.user("Why is it slow?")
    script.reply("An index is missing", model="<synthetic>")
    script.link("system", prompt, subtype="api_error")
    script.user("Well?")
    script.reply("Adding it", model="<synthetic>")
    script.save(env.home)

    (request,) = claude.resume(script.id, shop, "Go on", ["Gone on"])

    conversation = opened(env, script.id)
    replies = [turn.text for turn in conversation.context() if turn.kind is Kind.ASSISTANT]
    assert [*request.texts(AssistantText), "Gone on"] == replies == ["Adding it", "Gone on"]
    assert "An index is missing" in texts(conversation.history())


@pytest.mark.matrix
def test_what_is_typed_into_dialogs_is_the_persons_and_a_plan_the_models(env, sandbox, claude):
    shop = sandbox.workspace("shop")
    claude.trust(shop)
    sandbox.write_once(".claude/settings.json", json.dumps({"showClearContextOnPlanAccept": True}))
    options = [{"label": label, "description": label} for label in ("SQLite", "MySQL")]
    question = {"question": "Which database?", "header": "Database", "multiSelect": False, "options": options}
    replies = [Call("AskUserQuestion", {"questions": [question]}), *[Call("ExitPlanMode", {})] * 2, "Implemented."]

    with claude.scripted(replies), claude.terminal(["--permission-mode", "plan"], shop) as terminal:

        def enter(after, steps_down, words):
            terminal.wait_for_text(after)
            for _ in range(steps_down):
                terminal.press("Down")
            terminal.wait_for_text(after)
            terminal.press("-l", words)
            terminal.wait_for_text(words)
            terminal.press("Enter")

        enter("plan mode on", 0, "importer")
        terminal.wait_for_text("Which database?")
        plan = Path(re.search(r"/[^\s\"]+/plans/[\w-]+\.md", json.dumps(claude.model.requests[0].body))[0])
        plan.parent.mkdir(exist_ok=True)
        plan.write_text("# Import faster\n\n1. Stream.\n")
        enter("Which database?", 2, "narwhal")
        enter("Would you like to proceed?", 3, "pangolin")
        terminal.wait_until(lambda screen: len(claude.model.requests) == 3 and "clear context" in screen, "the plan")
        terminal.press("Enter")
        terminal.wait_for_text("Implemented.")

    turns = [turn for id in sources(env) for turn in opened(env, id).history() if turn.kind not in UNNUMBERED]
    assert [turn.text for turn in turns if turn.kind is Kind.USER and not turn.is_local] == [
        "importer",
        "narwhal",
        "pangolin",
    ]
    assert [turn.text for turn in turns if turn.kind is Kind.DELEGATION] == [
        "Implement the following plan:\n\n# Import faster\n\n1. Stream."
    ]
