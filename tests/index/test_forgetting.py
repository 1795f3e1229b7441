"""Text that was deleted, edited or excluded is neither shown nor kept."""

import random
import shutil
from pathlib import Path

import pytest

from benchmarks.histories import claude, codex
from benchmarks.histories.script import Script
from benchmarks.histories.text import corpus
from sessionferry.index import digest
from sessionferry.model import Shell
from tests.support.cli import result
from tests.support.homes import query, restore
from tests.support.privacy import exclude
from tests.support.world import WRITERS


def cached(env):
    return b"".join(path.read_bytes() for path in Path(env.cache_dir).iterdir()).lower()


def total(word):
    return result("search", word, "--role", "all")["total"]


@pytest.mark.parametrize("agent", WRITERS)
@pytest.mark.parametrize("how", ["delete", "exclude"])
def test_no_byte_stays_of_a_conversation_that_is_gone(world, env, agent, how):
    say = world.composer()
    messages = [say.prompt("zebraprompt"), say.reply("zebrareply", (Shell("zebracall"), "zebraoutput"))]
    reference = world.start(agent, messages, title="zebratitle")
    assert total("zebra") == 4
    assert all(f"zebra{part}".encode() in cached(env) for part in ("prompt", "reply", "call", "output"))

    if how == "exclude":
        exclude(env, reference)
    else:  # With the whole store, so that nothing asks after its titles again.
        (store,) = (each for each in world.home.iterdir() if world.path(reference).is_relative_to(each))
        shutil.rmtree(store / "share" if store.name == ".local" else store)
    result("list")

    assert b"zebra" not in cached(env)


def test_no_byte_stays_however_the_rows_were_shuffled(home, env):
    """SQLite moves rows between pages as they fill and empty."""
    chance, paths, gone = random.Random(1), {}, []
    for number in range(240):
        script = Script(str(number), corpus(12), str(home), size=chance.randrange(1, 30_000))
        script.go_on_with(f"zebra{number}x " * chance.choice([1, 20, 300]))
        (transcript := claude.Transcript(home, script)).write()
        paths[f"zebra{number}x"] = transcript.path
        if number % 20 == 19:
            for word in chance.sample(sorted(paths), 12):
                paths.pop(word).unlink()
                gone.append(word)
            assert total("zebra") == len(paths)
            content = cached(env)
            assert [word for word in gone if word.encode() in content] == []


@pytest.mark.parametrize("checked_at_once", [0, 8 << 20])
@pytest.mark.parametrize("appended", [False, True])
@pytest.mark.parametrize("spelling", [claude.Transcript, codex.Rollout])
def test_an_edit_of_the_same_length_in_a_large_transcript(home, env, monkeypatch, spelling, appended, checked_at_once):
    monkeypatch.setattr(digest, "CHECKED_AT_ONCE_BYTES", checked_at_once)
    script = Script("seed", corpus(12), str(home), size=1_200_000)
    transcript = spelling(home, script)
    transcript.write()
    script.go_on_with("The word is zebrasecret")
    transcript.write()
    script.go_on_with("Something else")
    script.size += 1_200_000
    transcript.write()
    assert total("zebrasecret") == 1

    edited = transcript.path.read_bytes().replace(b"zebrasecret", b"okapisecret")
    with transcript.path.open("r+b") as file:
        file.write(edited)
    if appended:
        script.go_on_with("One more thing")
        transcript.write()

    assert (total("zebrasecret"), total("okapisecret")) == (0, 1)
    assert b"zebrasecret" not in cached(env)


@pytest.mark.parametrize("agent", ["claude", "workbuddy"])
@pytest.mark.parametrize("deleted", [False, True])
def test_spilled_output_that_was_edited_or_deleted(home, env, agent, deleted):
    restore(home, agent)
    for database in home.glob(".workbuddy/workbuddy.db"):
        query(database, "UPDATE sessions SET deleted_at = NULL")
    (spill,) = home.glob("**/tool-results/*.txt")
    spill.write_text(spill.read_text() + "\nzebrasecret")
    assert total("zebrasecret") == 1

    spill.unlink() if deleted else spill.write_text(spill.read_text().replace("zebra", "okapi"))

    assert (total("zebrasecret"), total("okapisecret")) == (0, int(not deleted))
    assert b"zebrasecret" not in cached(env)
