"""The picker's keys and lines, without a terminal, so on every system."""

import pytest
from prompt_toolkit.application import create_app_session
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput
from rich.cells import cell_len

from sessionferry.find.candidates import Catalogue
from sessionferry.find.selection import Filters
from sessionferry.picker.app import pick
from sessionferry.picker.screen import Screen
from sessionferry.picker.state import Copy, HandOff, Picker, Resume
from tests.picker.test_candidates import talk
from tests.support.cli import result

KEY = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def picker_of(env, typed=""):
    picker = Picker(env, Catalogue(env, Filters()), typed, redact=True)
    picker.load()
    picker.catch_up()
    return picker


def drawn(picker, width=80, height=23):
    return ["".join(text for _, text in line) for line in Screen(picker).lines(width, height, "")]


def pressed(env, keys):
    with create_pipe_input() as keyboard, create_app_session(keyboard, DummyOutput()):
        keyboard.send_text(keys)
        return pick(Picker(env, Catalogue(env, Filters()), "", redact=True))


def test_keys_that_come_before_the_screen_choose_what_they_spell(world, env):
    wanted = talk(world, "数据 kestrel")
    talk(world, "Newer")
    choice = pressed(env, "数据 kes\r")
    assert (type(choice), choice.result.source) == (Resume, wanted)


def test_an_arrow_that_comes_before_the_screen_moves_among_the_matches(world, env):
    older = talk(world, "Kestrel")
    talk(world, "Kestrel")
    choice = pressed(env, "kestrel\x1b[B\x19")
    assert type(choice) is Copy
    assert f"claude --resume {older.partition(':')[2]}" in choice.command


@pytest.mark.parametrize("key", ["\x1b", "\x03", "\x04"])
def test_leaving(world, env, key):
    assert pressed(env, "kes" + key) is None


def test_the_preview_shows_the_match_deep_in_a_long_turn_and_its_reply(world, env):
    say = world.composer()
    long = "filler " * 900 + f"the kestrel has {KEY} " + "filler " * 900
    world.start("claude", [*world.exchange("one"), say.prompt(long), say.reply("It hovers."), *world.exchange("two")])
    screen = "\n".join(drawn(picker_of(env, "kestrel")))
    assert ("the kestrel has [masked:" in screen, "It hovers." in screen, "ask two" in screen) == (True, True, False)


def test_without_words_the_preview_shows_where_it_was_left(world, env):
    world.work(world.start("claude", "one"), "two")
    screen = "\n".join(drawn(picker_of(type(env)(home=env.home, cwd=str(world.shop)))))
    assert ("ask two" in screen, "say two" in screen, "ask one" in screen) == (True, True, False)


@pytest.mark.parametrize(("width", "height"), [(80, 23), (60, 9), (200, 60)])
def test_stored_text_neither_steers_the_terminal_nor_overflows_it(world, env, width, height):
    hostile = f"kestrel \x1b]0;x\x07\x1b[2J\r\u202e {KEY} " + "数据🚀" * 99
    talk(world, hostile, hostile, hostile, workspace=world.folder("work/" + "周报" * 9))
    lines = drawn(picker_of(env, "kestrel"), width, height)
    assert len(lines) == height
    assert max(map(cell_len, lines[:-1])) <= width
    assert all(line.isprintable() and KEY[:12] not in line for line in lines)


def test_a_tiny_terminal_is_no_error(world, env):
    assert len(drawn(picker_of(env), 5, 1)) <= 2


def test_a_local_models_turns_go_to_the_cloud_only_with_their_own_key(world, env):
    world.work(world.hand_off(talk(world, "Kestrel"), "opencode"), "merlin")
    picker = picker_of(env, "kestrel")
    picker.choose_target()
    assert (picker.enter(), picker.check.local_to_cloud, picker.enter()) == (None, True, None)
    assert "y send it to the cloud model" in drawn(picker)[-1]
    assert type(picker.agree()) is HandOff


def test_what_only_the_archive_has_is_restored_by_enter_and_not_by_copying(world, env):
    wanted = talk(world, "Kestrel")
    path = world.path(wanted)
    result("backup", "--session-id", wanted)
    world.delete(wanted)
    picker = picker_of(env, "kestrel")
    assert "only in the archive" in "".join(drawn(picker, width=200))
    assert (f"sessions open {wanted} --launch" in picker.copy().command, path.exists()) == (True, False)
    assert (type(picker.enter()), path.exists()) == (Resume, True)
