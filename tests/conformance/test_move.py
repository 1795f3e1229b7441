"""After each kind of move, and after its undo, the real agent lists it and goes on in the right folder."""

import json

import pytest

from tests.conformance.conversation import (
    ANSWER,
    assert_drawn,
    assert_listed,
    assert_resumes_it,
    each_agent_slow_ones_in_the_matrix,
    hold,
    run,
)
from tests.conformance.harness import FOLDER_PROMPT


def assert_lives_in(agent, session_id, folder):
    assert_listed(agent, session_id, folder)
    return assert_resumes_it(agent, session_id, folder)


def test_a_rename_and_its_undo_after_more_work(sandbox, agent):
    old, new = sandbox.workspace("work/shop", git=True), sandbox.home / "项目/shop v2"
    session_id = hold(agent, old)

    run(sandbox, "rename", old, new, "--yes")

    assert not old.exists()
    assert_drawn(agent, session_id, new, ["请检查退款的舍入", ANSWER])
    assert_lives_in(agent, session_id, new)

    run(sandbox, "undo", "--yes")

    assert not new.exists()
    assert assert_lives_in(agent, session_id, old).text.count(FOLDER_PROMPT) == 2


@each_agent_slow_ones_in_the_matrix
def test_a_migration_with_a_file(sandbox, agent):
    old, new = sandbox.workspace("work/shop", git=True), sandbox.workspace("work/reports")
    session_id = hold(agent, old)

    copy = run(sandbox, "migrate", session_id, new, "--files", "CHANGES.md", "--sha256", "--title", "Moved task")

    assert (new / "CHANGES.md").read_text() == "Refunds are rounded.\n"
    assert_lives_in(agent, copy["sessionId"], new)
    assert run(sandbox, "undo", "--yes", check=False)["code"] == "would_lose_work"
    assert assert_resumes_it(agent, session_id, old).text.count(FOLDER_PROMPT) == 1


@each_agent_slow_ones_in_the_matrix
def test_a_migration_that_deletes_its_source_and_its_undo(sandbox, agent):
    old, new = sandbox.workspace("work/shop"), sandbox.workspace("work/reports", git=True)
    session_id = hold(agent, old)

    copy = run(sandbox, "migrate", session_id, new, "--delete-source", "--yes")["sessionId"]

    assert agent.listed(old) == []
    assert_listed(agent, copy, new)
    assert_drawn(agent, copy, new, [ANSWER])

    run(sandbox, "undo", "--yes")  # The copy was only looked at.

    assert agent.listed(new) == []
    assert_lives_in(agent, session_id, old)


@each_agent_slow_ones_in_the_matrix
def test_keep_source_leaves_two_working_folders(sandbox, agent):
    old, new = sandbox.workspace("work/notes"), sandbox.home / "work/notes-copy"
    session_id = hold(agent, old)

    run(sandbox, "rename", old, new, "--keep-source", "--yes")

    (copy,) = (each["sessionId"] for each in run(sandbox, "list", "--workspace", new)["sessions"])
    assert copy != session_id
    assert run(sandbox, "search", "off by a cent")["total"] == 1
    assert_lives_in(agent, copy, new)
    assert assert_lives_in(agent, session_id, old).text.count(FOLDER_PROMPT) == 1


@each_agent_slow_ones_in_the_matrix
def test_history_only_mends_a_folder_that_was_moved_by_hand(sandbox, agent):
    old, new = sandbox.workspace("work/notes/2026"), sandbox.home / "work/journal/2026"
    session_id = hold(agent, old)
    old.parent.rename(new.parent)
    agent.start(new, "Where has my history gone?", ["I cannot see it."])

    assert "--history-only" in run(sandbox, "rename", old.parent, new.parent, "--yes", check=False)["hint"]
    run(sandbox, "rename", old.parent, new.parent, "--history-only", "--yes")

    assert len(assert_listed(agent, session_id, new)) == 2
    assert_resumes_it(agent, session_id, new)


@each_agent_slow_ones_in_the_matrix
def test_an_undo_at_once_leaves_it_as_it_was(sandbox, agent):
    old = sandbox.workspace("work/shop", git=True)
    session_id = hold(agent, old)
    run(sandbox, "rename", old, old.with_name("store"), "--yes")
    run(sandbox, "undo", "--yes")
    assert_lives_in(agent, session_id, old)


def test_claude_keeps_an_mcp_server_from_the_config_file_of_early_versions(sandbox, claude):
    old, new = sandbox.workspace("app"), sandbox.home / "shop"
    project = {"hasTrustDialogAccepted": True, "mcpServers": {"notes": {"type": "stdio", "command": "true"}}}
    config = {"hasCompletedOnboarding": True, "projects": {str(old): project}}
    sandbox.write_once(".claude/.config.json", json.dumps(config))

    run(sandbox, "rename", old, new, "--yes")

    assert "Command: true" in claude.run(["mcp", "get", "notes"], new).stdout


@pytest.mark.matrix
def test_claude_finds_a_linked_project_folder_from_both_ends_afterwards(sandbox, claude):
    """Not for WorkBuddy: its engine, 2.163.0, refuses to list conversations while a project folder is a link."""
    old, twin, new = sandbox.workspace("shop"), sandbox.workspace("twin"), sandbox.home / "store"
    session_id = hold(claude, old)
    (transcript,) = sandbox.home.glob(f".*/projects/*/{session_id}.jsonl")
    alias = transcript.parent.with_name(transcript.parent.name.removesuffix("shop") + "twin")
    alias.symlink_to(transcript.parent)

    run(sandbox, "rename", old, new, "--yes")

    assert_lives_in(claude, session_id, new)
    assert_resumes_it(claude, session_id, twin)
