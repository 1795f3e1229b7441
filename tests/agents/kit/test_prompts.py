import pytest

from sessionferry.agents.kit.prompts import Typed, Wrappers, command_in, shell_output_in

WRAPPERS = Wrappers(tags="note ide_[a-z]+", closing_tags="done", trailing_tags="note", starts=("[Stopped",))


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        ("  indented", "  indented"),
        ('<note kind="a">x</note>\n<ide_file>y</ide_file> Why?', "Why?"),
        ("Why?\n<note>x</note>\n\n<note>y</note>\n", "Why?"),
        ('Why?\n<note kind="a">x</note>', "Why?"),
        ("Is <note>x</note> sent?", "Is <note>x</note> sent?"),
        ("Explain <note>x</note>", "Explain <note>x</note>"),
        ("<notes>x</notes>", "<notes>x</notes>"),
        ("<note>x</note>", ""),
        ("<note>cut short", ""),
        ("<done>x</done> Read the output.", ""),
        ("<note>x</note>[Stopped by the user]", ""),
        ("\n[Stopped by the user]", ""),
        (" \n", ""),
    ],
)
def test_what_is_left_for_the_person(text, typed):
    assert WRAPPERS.strip(text) == typed


def test_an_empty_list_strips_nothing():
    text = "<>a</>\n<b>c</b>"
    assert Wrappers().strip(text) == text


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        ("<command-name>/a</command-name><command-args>x </command-args> y</command-args>", "/a x </command-args> y"),
        ("<command-message>a</command-message>", "/a"),
    ],
)
def test_a_slash_command(text, typed):
    assert command_in(text) == Typed(typed, "a")


def test_a_shell_escape_and_its_output():
    assert command_in("<bash-input>ls</bash-input>") == Typed("!ls")
    assert shell_output_in("<bash-stdout>a</bash-stdout><bash-stderr>b</bash-stderr>") == "a\nb"
    assert (command_in("/etc"), shell_output_in("a")) == (None, None)
