"""Backing up and restoring, for every agent, on the stores that the real ones wrote."""

import pytest

from sessionferry.agents import AGENTS
from tests.keep.machines import at, contents, counts, listed, other_world, remove_store, snapshots_of
from tests.support.cli import refusal, result
from tests.support.homes import FIXTURES, RECORDED_HOME, restore, snapshot
from tests.support.world import WRITERS, story_of

pytestmark = pytest.mark.slow
others_in_the_matrix = pytest.mark.parametrize(
    "agent", [pytest.param(name, marks=() if name in WRITERS[:3] else pytest.mark.matrix) for name in WRITERS]
)

RECORDINGS = sorted(
    (agent, folder.name)
    for agent in AGENTS
    for folder in FIXTURES.glob(f"{agent}*")
    if any(each.name.startswith(".") for each in folder.iterdir())
)


def without_subagents(sessions):
    return {name: each for name, each in sessions.items() if "parentSessionId" not in each}


@pytest.mark.parametrize(("agent", "recording"), RECORDINGS)
def test_a_recorded_store_reads_the_same_from_the_archive_and_after_a_restore(home, agent, recording):
    restore(home, recording)
    before, untouched = contents(agent), snapshot(home)
    count = len(without_subagents(listed()))
    assert counts(result("backup")) == {"added": count}
    assert counts(result("backup")) == {"unchanged": count}
    assert snapshot(home) == untouched
    assert not any(each.get("onlyInArchive") for each in listed().values())

    remove_store(agent)
    assert all(each["onlyInArchive"] for each in listed().values())
    assert contents(agent) == before

    done = result("restore")
    if not AGENTS[agent].can_write:
        assert (done["restored"], len(done["skipped"])) == (0, count)
        return
    assert {each["code"] for each in done["skipped"]} <= {"unsupported"}
    assert done["restored"] == count - len(done["skipped"]) > 0
    assert sum(each.get("onlyInArchive", 0) for each in without_subagents(listed()).values()) == len(done["skipped"])
    assert contents(agent) == before
    restored = snapshot(home)
    assert "operationId" not in result("restore")
    assert snapshot(home) == restored


@pytest.mark.parametrize(("agent", "recording"), [each for each in RECORDINGS if each[0] in WRITERS])
@pytest.mark.parametrize("new_place", ["/srv/工作 space", "D:\\Users\\bo"])
def test_a_recorded_store_arrives_in_a_new_home_with_its_folders_mapped(home, tmp_path, agent, recording, new_place):
    restore(home, recording)
    before = listed()
    result("backup", tmp_path / "stick")
    (other := tmp_path / "bo").mkdir()
    with at(other):
        done = result("restore", "--from", tmp_path / "stick", "--map", f"{RECORDED_HOME}={new_place}")
        after = listed()
        assert {each["code"] for each in done["skipped"]} <= {"unsupported"}
        skipped = {each["sessionId"] for each in done["skipped"]}
        left_out = {name for name, each in before.items() if skipped & {each["sessionId"], each.get("parentSessionId")}}
        assert after.keys() == before.keys() - left_out
        for reference, session in after.items():
            wanted = before[reference]["workspacePath"].replace(RECORDED_HOME, new_place)
            assert session["workspacePath"].replace("\\", "/").lower() == wanted.replace("\\", "/").lower()
            assert (session.get("title"), session["turnCount"]) == (
                before[reference].get("title"),
                before[reference]["turnCount"],
            )
        assert result("backup", tmp_path / "stick")["added"] == 0
        assert all(len(snapshots_of(reference, tmp_path / "stick")) <= 1 for reference in after)
        result("undo", "--yes")
        assert listed() == {}


@pytest.mark.parametrize("agent", WRITERS)
def test_a_deleted_conversation_is_found_handed_off_and_restored_by_open(world, agent):
    reference = world.start(agent, "walrus")
    result("backup", "--agent", agent)
    world.delete(reference)
    (match,) = result("search", "ask walrus")["matches"]
    assert f"{match['provider']}:{match['sessionId']}" == reference
    assert result("search", "out walrus", "--role", "tool")["total"] == 1
    assert world.session(reference)["onlyInArchive"] is True
    assert refusal("migrate", reference, world.folder("elsewhere")) == "unsupported"

    copy = world.hand_off(reference, next(each for each in WRITERS if each != agent), kind="new")
    assert world.story(copy) == story_of("walrus")
    result("undo", "--yes")

    assert result("open", reference, "--check")["plan"]["kind"] == "resume"
    assert world.session(reference)["onlyInArchive"] is True
    opened = result("open", reference)
    assert (opened["sessionId"], opened["cwd"]) == (reference.partition(":")[2], str(world.shop))
    assert "onlyInArchive" not in world.session(reference)
    assert result("search", "ask walrus")["total"] == 1


@pytest.mark.parametrize("agent", WRITERS)
def test_there_and_back_between_two_homes(world, tmp_path, agent):
    stick, other = tmp_path / "stick", other_world(world.home)
    reference = world.start(agent)
    result("backup", stick, "--session-id", reference)
    with at(other.home):
        other.composer()
        assert counts(result("restore", "--from", stick)) == {"restored": 1}
        assert other.session(reference)["workspacePath"] == str(other.shop)
        other.work(reference, "two")
        assert counts(result("backup", stick, "--session-id", reference)) == {"updated": 1}
    assert len(snapshots_of(reference, stick)) == 1
    assert counts(result("backup", stick, "--session-id", reference)) == {"unchanged": 1}

    behind = snapshot(world.home)
    assert counts(result("restore", "--from", stick)) == {"updated": 1}
    assert world.story(reference) == story_of("one", "two")
    assert world.conversations_in(world.shop) == [reference]
    assert world.session(reference)["title"] == "A task"
    assert counts(result("restore", "--from", stick)) == {"unchanged": 1}
    result("undo", "--yes")
    assert snapshot(world.home) == behind


@others_in_the_matrix
def test_where_both_went_on_both_are_kept_on_both_machines(world, tmp_path, agent):
    stick, other = tmp_path / "stick", other_world(world.home)

    def sync(side):
        with at(side.home):
            result("backup", stick, "--workspace", side.shop)
            done = result("restore", "--from", stick)
            assert done["skipped"] == []
            return done, sorted(map(side.story, side.conversations_in(side.shop)))

    reference = world.start(agent)
    sync(world), sync(other)
    world.work(reference, "here")
    with at(other.home):
        other.composer()
        other.work(reference, "there")
    both = [story_of("one", "here"), story_of("one", "there")]
    sync(world)
    for side in (other, world):
        done, stories = sync(side)
        assert stories == both
        assert "both are kept" in done["warnings"][0]
    assert world.story(reference) == story_of("one", "here")
    for side in (other, world, other):
        done, stories = sync(side)
        assert (stories, counts(done).keys()) == (both, {"unchanged"})

    with at(other.home):
        other.work(reference, "further")
    sync(other)
    done, stories = sync(world)
    assert stories == [story_of("one", "here"), story_of("one", "there", "further")]
    assert done["updated"] == 1

    (third := tmp_path / "cy").mkdir()
    with at(third):
        result("restore", "--from", stick)
        assert sorted(map(world.story, world.conversations_in(third / "work"))) == stories


@others_in_the_matrix
def test_one_that_only_grew_has_one_copy_and_one_that_is_ahead_is_left_alone(world, agent):
    reference = world.start(agent)
    result("backup", "--session-id", reference)
    world.work(reference, "two")
    assert counts(result("restore")) == {"unchanged": 1}
    assert counts(result("backup", "--session-id", reference)) == {"updated": 1}
    result("rename", world.shop, world.home / "work" / "store", "--yes")
    world.work(reference, "three")
    assert counts(result("backup", "--session-id", reference)) == {"updated": 1}
    assert len(snapshots_of(reference)) == 1
    world.delete(reference)
    assert world.story(reference) == story_of("one", "two", "three")


@others_in_the_matrix
def test_undo_keeps_work_done_since_and_the_last_copy(world, agent):
    reference = world.start(agent)
    result("backup", "--session-id", reference)
    world.delete(reference)
    result("restore")
    (archived,) = snapshots_of(reference)
    archived.rename(aside := world.home / "aside")
    assert refusal("undo", "--yes") == "would_lose_work"
    aside.rename(archived)
    assert result("undo", "--dry-run")["ok"]
    world.work(reference, "two")
    assert refusal("undo", "--yes") == "would_lose_work"
    assert world.story(reference) == story_of("one", "two")
