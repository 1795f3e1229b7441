import shutil
import subprocess

import pytest

import sessionferry
from sessionferry.agents.codex.tools import TOOLS
from sessionferry.index import digest
from sessionferry.model import Edit, Read, Shell, Write
from tests.support.cli import refusal, result, sessions
from tests.support.privacy import exclude
from tests.support.world import WRITERS


def editing(world, path, prompt="Round the refunds."):
    say = world.composer()
    return [say.prompt(prompt), say.reply(None, (Edit(str(path), "int", "round"), "Edited")), say.reply("Done.")]


def blamed(path, *options):
    return [(each["action"], each["prompt"]) for each in result("blame", path, *options)["changes"]]


def patching(world, prompt, *lines):
    say, patch = world.composer(), "\n".join(["*** Begin Patch", *lines, "*** End Patch"])
    call = TOOLS.call("apply_patch", patch)
    return [say.prompt(prompt), say.reply(None, (call, "Success"))]


@pytest.mark.parametrize("agent", WRITERS)
def test_changes_come_newest_first_with_their_prompts_and_without_reads_or_failures(world, agent):
    say, path = world.composer(), str(world.shop / "refund.py")
    reference = world.start(
        agent,
        [
            say.prompt("Start the module."),
            say.reply(None, (Write(path, "int\n"), "Wrote"), (Write(path + ".bak", "int\n"), "Wrote")),
            say.prompt("Round it."),
            say.reply(None, (Read(path), "int"), (Shell(f"touch {path}"), "")),
            say.reply(None, (Edit(path, "float", "round"), "Not found", {"failed": True})),
            say.reply(None, (Edit(path, "int", "round"), "Edited")),
            say.reply("Done."),
        ],
    )
    found = result("blame", "work/shop/refund.py")
    assert blamed(path) == [("edit", "Round it."), ("write", "Start the module.")]
    assert found["notes"] == ["Changes made by shell commands are not seen."]
    for change in found["changes"]:
        (turn,) = result("show", reference, "--turn", change["turnIndex"])["turns"]
        assert (f"{change['provider']}:{change['sessionId']}", change["path"]) == (reference, path)
        assert (turn["turnId"], turn["timestampMs"]) == (change["turnId"], change["timestampMs"])
    assert (result("blame", world.shop, "--limit", "1")["total"], blamed(world.shop.with_name("sho"))) == (3, [])
    assert blamed(path, "--since", "2025-06-15T15:06:46Z") == [("edit", "Round it.")]


@pytest.mark.parametrize("agent", WRITERS)
def test_copies_count_once_and_a_rename_is_followed(world, agent):
    original = world.start(agent, editing(world, world.shop / "refund.py"))
    for other in set(WRITERS) - {agent}:
        world.hand_off(original, other)
    sessions("migrate", original, world.folder("work/other"), "--yes")
    assert [each["provider"] for each in result("blame", "~/work")["changes"]] == [agent]
    sessions("rename", world.shop, "~/work/store", "--yes")
    (change,) = result("blame", "~/work/store/refund.py")["changes"]
    assert change["path"] == str(world.home / "work/store/refund.py")
    assert len(blamed(world.shop)) == 1
    world.shop.mkdir()
    assert blamed(world.shop) == []
    world.shop.rmdir()
    sessions("undo", "--yes")
    assert (len(blamed(world.shop)), blamed("~/work/store")) == (1, [])


def test_a_patch_names_files_from_its_workspace_and_a_moved_file_keeps_its_past(world):
    world.start("codex", patching(world, "Add both.", "*** Add File: a.py", "+a", "*** Add File: src/../b.py", "+b"))
    moving = ("*** Update File: a.py", "*** Move to: c.py", "*** Delete File: b.py")
    world.start("codex", patching(world, "Tidy up.", *moving))
    assert blamed(world.shop / "b.py") == [("delete", "Tidy up."), ("write", "Add both.")]
    assert blamed(world.shop / "c.py") == blamed(world.shop / "a.py") == [("move", "Tidy up."), ("write", "Add both.")]
    assert "a.py → work" in sessions("blame", world.shop / "c.py").out


def test_the_same_file_in_every_worktree(world):
    def git(*arguments):
        subprocess.run(["git", "-C", world.shop, "-c", "user.name=t", "-c", "user.email=t@t", *arguments], check=True)

    git("init", "-q")
    git("commit", "-q", "--allow-empty", "-m", "Start")
    for name in ("trees/live", "trees/deleted"):
        git("worktree", "add", "-q", world.home / name)
    shutil.rmtree(world.home / "trees/deleted")
    inside = ["work/shop", "trees/live", "trees/deleted", "work/shop/.claude/worktrees/a", "work/shop.worktrees/a"]
    inside += [".codex/worktrees/ab12/shop", ".cursor/worktrees/shop/xyz"]
    for name in [*inside, "work/shop/gone", "work/shop-old", ".codex/worktrees/ab12/blog"]:
        world.start("claude", editing(world, world.home / name / "src/a.py", name), workspace=world.home / name)
    for asked in ("work/shop/src/a.py", "trees/live/src"):
        assert sorted(prompt for _, prompt in blamed(asked)) == sorted(inside)


def test_a_subagents_change_has_the_prompt_of_the_person(world):
    parent = world.start("claude", "one")
    child = world.start("claude", editing(world, world.shop / "a.py", "A task that a model wrote."))
    world.work(parent, "two")
    rows, folder = world.path(child).read_bytes(), world.path(parent).with_suffix("") / "subagents"
    world.path(child).unlink()
    folder.mkdir(parents=True)
    (folder / "agent-a1.jsonl").write_bytes(rows.replace(b'"isSidechain":false', b'"isSidechain":true'))
    for options in ([], ["--session-id", parent]):
        (change,) = result("blame", world.shop, *options)["changes"]
        assert (change["sessionId"], change["prompt"]) == ("agent-a1", "ask one")
        assert f"claude:{change['parentSessionId']}" == parent


def test_a_call_counts_once_its_result_is_there_and_until_it_is_rewound(world, monkeypatch):
    monkeypatch.setattr(digest, "BOOKMARK_FROM_BYTES", 0)
    reference = world.start("claude", "one")
    world.work(reference, editing(world, world.shop / "a.py"))
    path = world.path(reference)
    whole = path.read_bytes()
    path.write_bytes(whole[: whole.rindex(b"\n", 0, whole.index(b"Edited")) + 1])
    assert blamed(world.shop) == []
    path.write_bytes(whole)
    assert blamed(world.shop) == [("edit", "Round the refunds.")]
    world.rewind_claude(reference, "say one")
    assert "1 change in rewound turns" in sessions("blame", world.shop).err
    assert (blamed(world.shop), blamed(world.shop, "--include-rewound")) == ([], [("edit", "Round the refunds.")])


def test_secrets_are_masked_and_what_is_excluded_stays_out(world, env):
    secret = "ghp_" + "a1B2" * 9
    world.start("claude", editing(world, world.shop / "a.py", f"Use {secret} \x1b]0;title\x07"))
    for out in (sessions("blame", world.shop).out, sessions("blame", world.shop, "--json").out):
        assert ("Use" in out, secret in out, "\x1b" in out) == (True, False, False)
    assert secret in sessions("blame", world.shop, "--no-redact").out
    exclude(env, world.shop)
    assert blamed(world.shop) == []


def test_a_windows_path_in_any_spelling(world):
    world.start("claude", editing(world, r"D:\Shop\src\a.py"))
    assert len(blamed("d:/shop/src")) == 1


def test_no_path_is_every_file_in_python_and_an_error_on_the_command_line(world):
    reference = world.start("claude", editing(world, world.home / "elsewhere.py"))
    assert sessionferry.blame(None, sessionferry.Filters(session_id=reference)).total == 1
    assert refusal("blame", "", status=2) == "usage"
