"""What only Copilot CLI has: todos in a database, and conversations that early versions kept in one file."""

import shutil

import pytest

from tests.conformance.conversation import assert_listed, assert_resumes_it, hold, run
from tests.conformance.harness import Call, ToolResult

pytestmark = pytest.mark.matrix


@pytest.fixture
def copilot(driver):
    return driver("copilot")


def test_open_todos_arrive_in_its_table_and_leave_it_again(sandbox, copilot, claude):
    shop = sandbox.workspace("work/shop")
    claude.start(shop, "An earlier conversation.")
    plan = "INSERT INTO todos (id, title, status) VALUES ('a', 'Add a test', 'pending'), ('b', 'Round', 'done')"
    original = copilot.start(shop, "Plan it.", [Call("sql", {"description": "Plan", "query": plan}), "Planned."])

    there = run(sandbox, "open", original, "--to", "claude")["sessionId"]
    back = run(sandbox, "open", there, "--to", "copilot", "--new")["sessionId"]

    listing = Call("sql", {"description": "List", "query": "SELECT title FROM todos WHERE status = 'pending'"})
    assert "Add a test" in copilot.resume(back, shop, "What is left?", [listing])[-1].texts(ToolResult)[-1]


def test_a_conversation_in_one_file_is_migrated_into_a_folder(sandbox, copilot):
    old, new = sandbox.workspace("work/shop"), sandbox.workspace("work/reports")
    folder = sandbox.home / ".copilot/session-state" / hold(copilot, old)
    (folder / "events.jsonl").rename(f"{folder}.jsonl")
    shutil.rmtree(folder)

    copy = run(sandbox, "migrate", folder.name, new, "--title", "Moved")["sessionId"]

    assert_listed(copilot, copy, new)
    assert_resumes_it(copilot, copy, new)
