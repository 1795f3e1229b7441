"""What is special to Codex: forks that point into their parents by byte offset, and its two history modes."""

import json
import shutil

import pytest

from sessionferry.agents.codex import program, store, write
from sessionferry.engine.plan import Touched
from sessionferry.environment import Environment
from sessionferry.errors import Code
from tests.agents.codex.rollouts import OTHER, compress, opened, prompts, sources, texts
from tests.conformance.harness import FOLDER_PROMPT, AssistantText, Shell, ToolResult, UserText
from tests.conformance.harness.drivers.codex import send_prompt, wait_for_turn
from tests.support.drafts import rich_draft
from tests.support.homes import FIXTURES
from tests.support.plans import apply_changes

INHERITED = ["What is the total?", "echo 4$((1+1))", "It is 42."]
OWN = ["Try it in cents.", "It is 4200."]
TOOLS_DRAWN = [
    "pytest -q tests/test_refund.py",
    "1 failed: expected 1050, got 1049",
    "def cents(amount):",
    "return round(amount * 100)",
    "Refunds are rounded, not cut.",
    "lookup_ticket",
    "SHOP-42 is waiting for review",
]


@pytest.fixture
def env(sandbox):
    return Environment(home=str(sandbox.home), variables=sandbox.env)


@pytest.fixture
def shop(sandbox):
    return sandbox.workspace("work/shop")


@pytest.fixture
def parent(codex, shop):
    return codex.start(shop, INHERITED[0], [Shell(INHERITED[1]), INHERITED[2]])


@pytest.fixture
def fork(codex, shop, parent):
    return codex.fork(parent, shop, OWN[0], [OWN[1]])


def rename(sandbox, old, new, *options):
    sandbox.run_sessions("rename", old, new, "--yes", *options)


def check_fork(codex, thread_id, folder):
    """Listed, drawn, sent whole and at work in the folder. Each of these can fail alone."""
    assert thread_id in [entry.id for entry in codex.listed(folder)]
    screen = codex.drawn(thread_id, folder, until=OWN[1])
    assert [text for text in INHERITED + OWN if text not in screen] == []
    ran_in, request = codex.next_command_folder(thread_id, folder)
    assert ran_in == folder
    assert request.texts(AssistantText) == [INHERITED[2], OWN[1]]
    assert [text for text in request.texts(UserText) if text[0] != "<"] == [INHERITED[0], OWN[0], FOLDER_PROMPT]


def undo_last_turn(codex, thread_id, folder):
    with codex.scripted(["Gone."]), codex.kept_open(thread_id, folder) as server:
        send_prompt(server, thread_id, "Delete everything.")
        (last, *_) = server.call("thread/turns/list", threadId=thread_id, sortDirection="desc")["data"]
        server.call("thread/revert", threadId=thread_id, beforeTurnId=last["id"])


@pytest.mark.parametrize("name", ["a much longer name 商店", pytest.param("s", marks=pytest.mark.matrix)])
def test_a_fork_after_a_rename(sandbox, codex, shop, fork, name):
    rename(sandbox, shop, shop.with_name(name))
    check_fork(codex, fork, shop.with_name(name))


@pytest.mark.parametrize("is_worked_in", [False, pytest.param(True, marks=pytest.mark.matrix)])
def test_a_fork_after_a_rename_is_undone(sandbox, codex, shop, parent, fork, is_worked_in):
    rename(sandbox, shop, shop.with_name("the store"))
    if is_worked_in:
        codex.resume(parent, shop.with_name("the store"), "One more thing.", ["Done."])
    sandbox.run_sessions("undo", "--yes")
    check_fork(codex, fork, shop)


def test_a_fork_after_a_rename_that_keeps_the_source(env, sandbox, codex, shop, parent, fork):
    copy = shop.with_name("second shop")
    rename(sandbox, shop, copy, "--keep-source")
    (copied_fork,) = (id for id in sources(env) if id != fork and OWN[0] in prompts(env, id))
    check_fork(codex, copied_fork, copy)
    assert {entry.id for entry in codex.listed(shop)} == {parent, fork}


def test_a_fork_with_an_undone_turn_after_a_migration_that_deletes_it(env, sandbox, codex, shop, fork):
    undo_last_turn(codex, fork, shop)
    target = sandbox.workspace("work/the other shop")
    sandbox.run_sessions("migrate", fork, target, "--session-id", OTHER, "--delete-source", "--yes")
    check_fork(codex, OTHER, target)
    assert texts(opened(env, OTHER).rewound()) == ["Delete everything.", "Gone."]


@pytest.mark.matrix
def test_a_fork_elsewhere_after_its_parent_moved(sandbox, codex, shop, parent):
    elsewhere = sandbox.workspace("work/elsewhere")
    with codex.scripted([OWN[1]]), codex.app_server(elsewhere) as server:
        fork = server.call("thread/fork", threadId=parent, cwd=str(elsewhere))["thread"]["id"]
        send_prompt(server, fork, OWN[0])
    rename(sandbox, shop, shop.with_name("s"))
    check_fork(codex, fork, elsewhere)


@pytest.mark.matrix
def test_a_renamed_fork_after_codex_rebuilt_its_database(sandbox, codex, shop, fork):
    rename(sandbox, shop, shop.with_name("store"))
    for path in sandbox.home.glob(".codex/state_5.sqlite*"):
        path.unlink()
    check_fork(codex, fork, shop.with_name("store"))


@pytest.mark.parametrize("old_home_remains", [pytest.param(False, marks=pytest.mark.matrix), True])
def test_a_fork_after_its_home_was_copied_to_another_path(env, sandbox, codex, shop, fork, old_home_remains):
    old_root, new_root, moved = sandbox.home / ".codex", sandbox.home / "new/.codex", sandbox.home / "new/shop"
    shutil.copytree(old_root, new_root, symlinks=True)
    shutil.copytree(shop, moved)
    if not old_home_remains:
        shutil.rmtree(old_root / "sessions")
    left = {path: path.read_bytes() for path in old_root.rglob("rollout-*")}
    sandbox.env["CODEX_HOME"] = str(new_root)
    assert "rollouts_left_behind" in sandbox.run_sessions("doctor", "--json", check=False).stdout
    rename(sandbox, shop, moved, "--history-only")
    check_fork(codex, fork, moved)
    assert {path: path.read_bytes() for path in left} == left
    assert FOLDER_PROMPT in prompts(env, fork)


@pytest.mark.parametrize("mode", ["paginated", pytest.param("legacy", marks=pytest.mark.matrix)])
def test_commands_are_read_as_the_person_gave_them(env, codex, shop, mode):
    with codex.scripted(["Hello."]), codex.app_server(shop) as server:
        thread_id = server.call("thread/start", cwd=str(shop), historyMode=mode)["thread"]["id"]
        send_prompt(server, thread_id, "Hi")
        server.call("thread/goal/set", threadId=thread_id, objective="Ship it", status="paused")
        server.call("review/start", threadId=thread_id, target={"type": "uncommittedChanges"})
        wait_for_turn(server, thread_id)
    assert prompts(env, thread_id) == ["Hi", "/goal Ship it", "/review current changes"]


def test_what_codex_imported_is_found_once(sandbox, codex, shop):
    (case,) = (FIXTURES / "cases/codex-own-import-counted-twice").rglob("*.jsonl")
    sandbox.write_once(f".claude/projects/shop/{case.name}", case.read_text().replace("/home/dev/app", str(shop)))
    with codex.app_server(shop) as server:
        items = server.call("externalAgentConfig/detect", includeHome=True)["items"]
        server.call("externalAgentConfig/import", migrationItems=items)
        server.wait_for(lambda message: message.get("method") == "externalAgentConfig/import/completed", "the import")
    for options, agent in [((), "claude"), (("--provider", "codex"), "codex")]:
        matches = json.loads(sandbox.run_sessions("search", "ibex", "--json", *options).stdout)["matches"]
        assert [match["provider"] for match in matches] == [agent]


def test_undo_leaves_a_copy_that_was_forked_since(sandbox, codex, shop, parent):
    sandbox.run_sessions("migrate", parent, shop, "--session-id", OTHER)
    codex.fork(OTHER, shop, OWN[0], [OWN[1]])
    refusal = json.loads(sandbox.run_sessions("undo", "--yes", "--json", check=False).stdout)
    assert refusal["code"] == Code.WOULD_LOSE_WORK


def test_an_open_thread_is_in_the_way(env, codex, shop, parent):
    touched = [Touched(agent="codex", root=store.home(env), id=parent, workspace=str(shop))]
    with codex.kept_open(parent, shop):
        error = program.blocker(env, touched)
        assert error.code == Code.AGENT_RUNNING
        assert error.holders
    assert program.blocker(env, touched) is None


@pytest.mark.parametrize("into", ["new", "legacy", pytest.param("compressed", marks=pytest.mark.matrix)])
def test_written_calls_are_drawn_with_their_output(env, codex, shop, into):
    with codex.scripted(["Hello."]), codex.app_server(shop) as server:
        mode = "legacy" if into == "legacy" else "paginated"
        existing = send_prompt(
            server, server.call("thread/start", cwd=str(shop), historyMode=mode)["thread"]["id"], "Hi"
        )
    if into == "compressed":
        compress(sources(env)[existing].path)
    draft, destination = rich_draft(shop), write.destination(env, str(shop), None, None)
    if into == "new":
        written = write.plan_new(env, destination, draft)
    else:
        written = write.plan_append(env, destination, sources(env)[existing], draft)
    apply_changes(env, written.changes)

    assert written.id in [entry.id for entry in codex.listed(shop)]
    screen = codex.drawn(written.id, shop, until="The receipt shows 10.50")
    assert [text for text in TOOLS_DRAWN if text not in screen] == []
    ran_in, request = codex.next_command_folder(written.id, shop)
    assert (ran_in, len(request.texts(ToolResult))) == (shop, 6)
    marked = [turn.origin for turn in opened(env, written.id).history() if turn.origin]
    assert marked == [turn.origin for message in draft.messages for turn in message.turns()]
