"""The next model knows where it stands, and what is left to do."""

import json
import shlex

import pytest

from sessionferry.agents import AGENTS
from sessionferry.model import Edit, Kind, Shell, Todo, ToolCall
from sessionferry.operations.handoff.lineage import Ending
from tests.agents.claude.transcripts import Script
from tests.handoff.copies import context, hand_off, losses, notes, opened
from tests.handoff.test_what_travels import SECRET
from tests.support.cli import result, sessions
from tests.support.homes import snapshot
from tests.support.world import WRITERS

OTHERS = [name for name in WRITERS if name != "claude"]


@pytest.mark.parametrize("target", OTHERS)
def test_one_note_says_what_stayed_behind_and_none_piles_up(world, target):
    script = Script(world.shop)
    pdf = {"type": "document", "title": "lease.pdf", "source": {"media_type": "application/pdf", "data": "JVBE"}}
    script.user([pdf, {"type": "text", "text": f"Read it with {SECRET}"}])
    script.reply("Three months.")
    script.save(world.home)
    a, (_, b) = "claude:talk", hand_off("claude:talk", target, "--redact")
    (note,) = notes(b)
    assert context(b)[0].text == note
    assert all(part in note for part in ("taking over", "Claude Code", "lease.pdf", "masked"))
    for word in "12":
        world.work(b, word)
        world.hand_off(b, "claude", kind="chain")
        world.work(a, f"DB_PASSWORD=hunter{word}-x9Qz")
        world.hand_off(a, target, kind="chain")
    assert notes(b) == [note]
    (returned,) = notes(a)
    assert f"from {AGENTS[target].label}" in returned
    (passed_on,) = notes(hand_off(b, "codex", "--new")[1])
    assert "lease.pdf" in passed_on
    assert "masked" in passed_on


def test_instructions_that_the_target_does_not_read_are_named(world):
    a, inner = world.start("claude", workspace=world.folder("work/shop/api")), world.shop / "api"
    world.folder("work/shop/.git")
    world.write("work/shop/CLAUDE.md", "Use tabs.")
    assert "CLAUDE.md" in result("open", a, "--to", "codex", "--check")["notes"][0]
    assert "CLAUDE.md" in notes(hand_off(a, "codex")[1])[0]
    assert result("open", a, "--to", "opencode", "--check")["notes"] == []  # 1.x falls back on it.
    assert "CLAUDE.md" in notes(hand_off(world.start("opencode"), "codex")[1])[0]
    (inner / "AGENTS.md").write_text("Use tabs.")
    done, copy = hand_off(a, "codex", "--new")
    assert (done["notes"], "CLAUDE.md" in notes(copy)[0]) == ([], False)


def open_todos(reference):
    conversation, ending = opened(reference), Ending("")
    for turn in conversation.history():
        ending.take(turn)
    items = conversation.todos() or ending.todos.items or []
    return [(each.text, each.status) for each in items if each.status != "completed"]


def with_tasks(world):
    script = Script(world.shop)
    script.user("Do three things.")
    for number, subject in enumerate(["Design", "Build", "Test"], 1):
        script.call("TaskCreate", {"subject": subject}, f"c{number}")
        script.result(f"Task #{number} created successfully: {subject}", f"c{number}")
    for number, change in enumerate([{"status": "completed"}, {"status": "in_progress"}, {"owner": "me"}], 1):
        script.call("TaskUpdate", {"taskId": str(min(number, 2)), **change}, f"u{number}")
        script.result("Updated", f"u{number}")
    script.call("TaskUpdate", {"taskId": "3", "status": "completed"}, "failing")
    script.user([{"type": "tool_result", "tool_use_id": "failing", "content": "No", "is_error": True}])
    script.reply("Building.")
    script.save(world.home)
    return "claude:talk"


@pytest.mark.parametrize("target", WRITERS)
def test_open_todos_become_the_targets_own_and_are_undone(world, env, target):
    a = with_tasks(world)
    _, copy = hand_off(a, target, "--new")
    assert "Build (in progress); Test\n" in notes(copy)[0]
    assert context(copy)[-1].text == "Building."
    if AGENTS[target].writer().todo_call([Todo("x")]) or opened(copy).todos():
        assert open_todos(copy) == [("Build", "in_progress"), ("Test", "pending")]
        assert "Build (in progress); Test\n" in notes(hand_off(copy, "claude", "--new")[1])[0]
        sessions("undo", "--yes")
    sessions("undo", "--yes")
    assert not [path for path in snapshot(world.home) if copy.partition(":")[2] in str(path)]


def test_tasks_keep_their_numbers(world):
    copy = hand_off(with_tasks(world), "workbuddy")[1].partition(":")[2]
    tasks = {path.name: json.loads(path.read_bytes())["subject"] for path in world.home.glob(f".*/tasks/{copy}/*")}
    assert tasks == {"2.json": "Build", "3.json": "Test"}


@pytest.mark.parametrize("first", ["claude", "opencode", "workbuddy"])
def test_todos_follow_the_work_there_and_back(world, first):
    def plan(**steps):
        say = world.composer()
        call = ToolCall("update_plan", {"plan": [{"step": step, "status": status} for step, status in steps.items()]})
        return [say.prompt("Go on."), say.reply(None, (call, "Plan updated")), say.reply("So far.")]

    b = world.start("codex", plan(Build="in_progress", Test="pending"))
    a = world.hand_off(b, first)
    world.work(b, plan(Build="completed", Test="in_progress", Ship="pending"))
    world.hand_off(b, first, kind="chain")
    assert open_todos(a) == [("Test", "in_progress"), ("Ship", "pending")]
    sessions("undo", "--yes")
    assert open_todos(a) == [("Build", "in_progress"), ("Test", "pending")]
    world.work(b, plan(Ship="completed"))
    world.hand_off(b, first, kind="chain")
    assert (open_todos(a), len(notes(a))) == ([], 1)


@pytest.mark.parametrize("filling", ["word ", "请看日志"])
def test_a_small_window_keeps_every_prompt_and_a_digest(world, filling):
    say, messages = world.composer(), []
    for n in range(21):
        messages += [
            say.prompt(f"Goal {n}: {filling * 900} Question {n}?"),
            say.reply("Editing.", (Edit(f"{world.shop}/f{n}.py", "a", "b"), "Edited")),
            say.reply(None, (Shell("git commit -m x"), f"{'hook ' * 200}\n[main abc12{n:02}] Step {n}\n")),
            say.reply(None, (Shell("git push"), f"pushed {n} " + "x " * 900)),
            say.reply(f"Answer {n}. {filling * 100}"),
        ]
    done, copy = hand_off(world.start("claude", messages), "opencode", "--max-tokens", "16000")
    turns, (note,) = context(copy), notes(copy)
    prompts = [turn.text for turn in turns if turn.kind is Kind.USER]
    assert [(text.split(":")[0], text.split()[-1]) for text in prompts] == [(f"Goal {n}", f"{n}?") for n in range(21)]
    assert 14_000 < done["estimatedTokens"] <= 16_000
    assert turns[-1].text.startswith("Answer 20.")
    assert ["pushed 0 " in turn.text for turn in turns if "pushed" in turn.text] == [False]
    assert all(part in note for part in ("f0.py", "f19.py", "abc1200 Step 0"))

    command = shlex.split(note.split("`")[1])[1:]
    page = sessions(*command)
    assert "Goal 0" in page.out
    assert len((page.out + page.err).encode()) < 6000
    following = sessions(*command, "--turn", page.err.split("--turn ")[-1].strip())
    assert following.out != page.out
    assert len(following.out.encode()) < 6000
    assert result(*shlex.split(note.split("`")[3].replace("WORDS", "abc1203"))[1:])["total"] == 1


def test_a_cut_leaves_no_part_of_a_secret(world):
    key = "-----BEGIN RSA PRIVATE KEY-----\n" + "MIIEowIBAAKCAQEA7cVb9xQ2kLm3Zp8RtYw4\n" * 40
    say = world.composer()
    a = world.start("claude", [say.prompt("word " * 5000 + key + "-----END RSA PRIVATE KEY-----"), say.reply("Seen.")])
    done, copy = hand_off(a, "codex", "--max-tokens", "1500")
    assert "text_shortened" in losses(done)
    assert b"MIIE" not in world.path(copy).read_bytes()


def test_the_page_that_the_note_offers_starts_where_the_copy_does(world):
    a = world.start("claude", "early")
    world.compact_claude(a)
    world.work(a, [message for word in range(30) for message in world.exchange(word)])
    (note,) = notes(hand_off(a, "codex", "--max-tokens", "1000")[1])
    assert result(*shlex.split(note.split("`")[1])[1:])["turns"][0]["text"] == "So far: a summary."
