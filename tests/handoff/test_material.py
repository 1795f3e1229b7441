"""Injected text that is about the task travels, and does not become the person's words."""

import pytest

from sessionferry.model import Kind
from tests.agents.claude.transcripts import Script
from tests.agents.codex import rollouts
from tests.agents.cursor import stores
from tests.agents.opencode.test_read import FIX, LATER_MS, add_v1, text
from tests.agents.workbuddy.support import message, save
from tests.handoff.copies import context, hand_off, losses
from tests.support.cli import result
from tests.support.world import WRITERS, story_of

REPORT = "<task-notification>\n<result>The manatee cache is never cleared.</result>\n</task-notification>"


def claude_conversation(world, _=None):
    script = Script(world.shop)
    script.user("<ide_selection>quoll = 1</ide_selection>Look at @a.py")
    file = {"type": "text", "file": {"content": "okapi = 2"}}
    script.link("attachment", attachment={"type": "file", "filename": "a.py", "content": file})
    script.link("attachment", attachment={"type": "date"}, rendered=[{"content": "AGENT'S OWN"}])
    script.call("Skill", {"skill": "lint"})
    script.result("Launching skill: lint")
    script.user([{"type": "text", "text": "Lint like a lemur."}], isMeta=True, sourceToolUseID="call")
    script.reply("A helper is looking.")
    script.user(REPORT, origin={"kind": "task-notification"})
    script.reply("Found.")
    script.user("AGENT'S OWN", isMeta=True)
    script.user("<command-message>ship</command-message>\n<command-name>/ship</command-name>")
    script.user([{"type": "text", "text": "Ship it the tapir way."}], isMeta=True)
    script.reply("Shipped.")
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "An ocelot clause."}}
    script.user([document, {"type": "text", "text": "And this?"}])
    script.reply("A clause.")
    script.save(world.home)
    return "claude:talk", ["quoll", "okapi", "lemur", "manatee", "tapir", "ocelot"]


def codex_conversation(world, env):
    escape = "<user_shell_command>\n<command>\nls\n</command>\n<result>\nwombat.py\n</result>\n</user_shell_command>"
    lines = [
        rollouts.message("user", "<environment_context>AGENT'S OWN</environment_context>"),
        *rollouts.exchange("# Context from my IDE setup:\nquoll = 1\n## My request for Codex:\nFix it", "On it."),
        rollouts.message("user", "<skill>\n<name>lint</name>\nLint like a lemur.\n</skill>"),
        rollouts.message("user", "<subagent_notification>A manatee did it.</subagent_notification>"),
        rollouts.message("user", escape),
    ]
    rollouts.write_rollout(env, lines, cwd=str(world.shop))
    return f"codex:{rollouts.OTHER}", ["quoll", "lemur", "manatee", "wombat"]


def workbuddy_conversation(world, _):
    hint = '<system-reminder data-role="tool-hint">Result of calling the Read tool: "okapi"\n</system-reminder>'
    attached = [{"type": "input_text", "text": text} for text in (hint, "Look at @a.py")]
    command = {"type": "input_text", "text": "Ship it the tapir way.", "providerData": {"content": "/ship"}}
    records = [
        message("a", None, "user", "", content=attached),
        message("b", "a", "user", "", content=[command]),
        message("c", "b", "user", "<system-reminder>AGENT'S OWN</system-reminder>"),
        message("d", "c", "user", "<bash-input>ls</bash-input>"),
        message("e", "d", "user", "<bash-stdout>wombat.py</bash-stdout><bash-stderr></bash-stderr>"),
        message("f", "e", "user", REPORT),
    ]
    save(world.home / ".workbuddy", "talk", records, str(world.shop))
    return "workbuddy:talk", ["okapi", "tapir", "wombat", "manatee"]


def cursor_conversation(world, _):
    wrappers = (
        "<rules>AGENT'S OWN</rules><attached_files>okapi</attached_files><cursor_commands>tapir</cursor_commands>"
    )
    lines = [stores.line("user", wrappers + stores.query_of("Look")), stores.line("assistant", "Seen.")]
    stores.transcript(world.home, lines)
    return "cursor:chat", ["okapi", "tapir"]


def cursor_editor_conversation(world, _):
    chunk, selection = {"relativeWorkspacePath": "a.py", "lines": ["okapi = 2"]}, {"text": "quoll = 1"}
    prompt = {"type": 1, "text": "Look", "attachedCodeChunks": [chunk], "context": {"selections": [selection]}}
    stores.composer(world.home, [prompt, {"type": 2, "text": "Seen."}])
    return "cursor:chat", ["okapi", "quoll"]


def opencode_conversation(world, env):
    read = [text('Called the Read tool with the following input: {"filePath":"a.py"}', synthetic=True)]
    read += [
        text("1: okapi = 2", synthetic=True),
        text("<system-reminder>AGENT'S OWN</system-reminder>", synthetic=True),
    ]
    add_v1(env, FIX, "user", [*read, text("Look at @a.py")])
    skill = "Ship it the tapir way.\nBase directory for this skill: /s/ship\nRelative paths in this skill are relative."
    add_v1(env, FIX, "user", [text(skill)], LATER_MS + 1)
    add_v1(env, FIX, "user", [text('<task id="s" state="completed">manatee</task>', synthetic=True)], LATER_MS + 2)
    return f"opencode:{FIX}", ["okapi", "tapir", "manatee"]


def assert_holds_once(reference, words):
    turns = context(reference)
    for word in words:
        assert [turn.kind for turn in turns if word in turn.text] == [Kind.INJECTED], word
    assert not any("AGENT'S OWN" in turn.text for turn in turns)
    assert all(turn.text.count("Not typed by the user") <= 1 for turn in turns)


@pytest.mark.parametrize(
    "source",
    [
        claude_conversation,
        codex_conversation,
        workbuddy_conversation,
        cursor_conversation,
        cursor_editor_conversation,
        opencode_conversation,
    ],
)
def test_each_source_tells_the_task_from_the_agent(world, env, source):
    reference, words = source(world, env)
    done, copy = hand_off(reference, "codex" if source is claude_conversation else "claude", "--cwd", world.shop)
    assert_holds_once(copy, words)
    assert all(result("search", word, "--role", "user")["total"] == 0 for word in words)
    assert done["plan"]["turnCount"] == len(world.turns(copy))


@pytest.mark.parametrize("target", WRITERS)
def test_each_target_takes_it_and_passes_it_on(world, target):
    reference, words = claude_conversation(world)
    done, copy = hand_off(reference, target, "--new")
    assert losses(done) == {"injected_context": 2}
    assert_holds_once(copy, words)
    assert_holds_once(hand_off(copy, "codex", "--new")[1], words)


@pytest.mark.parametrize("is_new", [True, False])
def test_material_at_the_very_end_travels_once(world, is_new):
    a = world.start("claude", "1")
    if not is_new:
        world.hand_off(a, "codex")
        world.work(a, "2")
    leaf = [row for row in world.claude_rows(a) if "uuid" in row][-1]
    report = {"type": "user", "uuid": "report", "parentUuid": leaf["uuid"], "message": {"content": REPORT}}
    world.add_claude_rows(a, report)
    b = world.hand_off(a, "codex")
    assert_holds_once(b, ["manatee"])
    world.work(a, "3")
    world.hand_off(a, "codex", kind="chain")
    assert_holds_once(b, ["manatee"])
    world.work(b, "4")
    world.hand_off(b, "claude", kind="chain")
    assert_holds_once(a, ["manatee"])
    assert world.story(a) == world.story(b) == story_of(1, *([] if is_new else [2]), 3, 4)


def test_turns_off_the_models_branch_are_not_called_compacted(world):
    script = Script(world.shop)
    script.user("Plan it.")
    script.reply("Planned.")
    script.user("Implement the following plan:\n\nGo", parent=None, planContent="Go")
    script.reply("Done.")
    script.save(world.home)
    assert losses(hand_off("claude:talk", "codex")[0]) == {"off_branch": 2}
