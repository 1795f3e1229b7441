"""Which terminal is opened, and with what."""

import base64
import os
import subprocess

import pytest
from msgspec.structs import replace

from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError
from sessionferry.operations.handoff.resuming import Resumption
from sessionferry.web.terminals import open_terminal, terminal_command
from tests.web.support import configure

RESUME = Resumption("/work/my shop", ["claude", "--resume", "abc"], {}, "fish")
IN_SH = ["sh", "-c", """cd '/work/my shop' && claude --resume abc || exec "${SHELL:-sh}\""""]


def command(env, platform, installed=(), resume=RESUME, **variables):
    env = replace(env, platform=platform, variables={"SESSIONS_CONFIG_DIR": env.config_dir, **variables})
    return terminal_command(env, resume, lambda name: name if name in installed else None)


@pytest.mark.parametrize(
    ("installed", "start"),
    [
        (["xterm", "gnome-terminal"], ["gnome-terminal", "--"]),
        (["konsole"], ["konsole", "-e"]),
        (["xfce4-terminal"], ["xfce4-terminal", "-x"]),
        (["kitty"], ["kitty"]),
        (["kitty", "x-terminal-emulator"], ["x-terminal-emulator", "-e"]),
    ],
)
def test_linux_takes_the_first_terminal_that_is_installed(env, installed, start):
    assert command(env, "linux", installed, DISPLAY=":0") == [*start, *IN_SH]


def test_the_persons_own_choice_comes_first(env):
    assert command(env, "linux", ["xterm", "foot"], WAYLAND_DISPLAY="w", TERMINAL="xterm") == ["xterm", "-e", *IN_SH]
    configure(env, "terminal = ['tmux', 'new-window']")
    assert command(env, "darwin") == ["tmux", "new-window", *IN_SH]
    assert command(env, "linux", SESSIONS_TERMINAL="'my term' -e") == ["my term", "-e", *IN_SH]


@pytest.mark.parametrize(("variables", "app"), [({}, "Terminal"), ({"TERM_PROGRAM": "iTerm.app"}, "iTerm")])
def test_macos_gets_the_command_as_an_argument_and_never_as_applescript(env, variables, app):
    *script, last = command(env, "darwin", **variables)
    assert f'tell application "{app}"' in script
    assert last == RESUME.command
    assert "shop" not in " ".join(script)


def test_windows_gets_it_encoded(env):
    *start, encoded = command(env, "win32", ["wt"], replace(RESUME, cwd=r"C:\a;b"))
    assert start == ["wt", "new-tab", "powershell", "-NoExit", "-EncodedCommand"]
    script = base64.b64decode(encoded).decode("utf-16-le")
    assert script == r"Set-Location -LiteralPath 'C:\a;b'; if ($?) { claude --resume abc }"
    assert command(env, "win32")[0] == "powershell"
    assert command(env, "win32", SESSIONS_TERMINAL=r"C:\bin\term.exe -e")[:2] == [r"C:\bin\term.exe", "-e"]


def test_a_desktop_app_needs_no_terminal(env):
    link = ["open", "workbuddy://chat/abc"]
    assert command(env, "darwin", resume=replace(RESUME, arguments=link)) == link


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"installed": ["xterm"]}, "no display"),
        ({"DISPLAY": ":0"}, "No terminal"),
        ({"SESSIONS_TERMINAL": "'open"}, "cannot be understood"),
        ({"resume": replace(RESUME, cwd="/a\x03b")}, "control character"),
    ],
)
def test_what_cannot_be_opened_is_explained(env, settings, cause):
    with pytest.raises(SessionsError, match=cause) as raised:
        command(env, "linux", **settings)
    assert raised.value.code is Code.LAUNCH_FAILED


def test_a_terminal_that_is_not_there_is_explained(env, home):
    with pytest.raises(SessionsError, match="could not be started"):
        open_terminal(replace(env, variables={"SESSIONS_TERMINAL": str(home / "none")}), replace(RESUME, cwd=str(home)))


@pytest.mark.skipif(os.name != "posix", reason="needs sh")
def test_a_folders_name_is_never_run(env, home):
    folder = home / "it's $(touch planted); `touch planted`"
    folder.mkdir()
    resume = Resumption(str(folder), ["pwd"], {}, "posix")
    _, *in_shell = command(env, "linux", resume=resume, SESSIONS_TERMINAL="stand-in")
    assert subprocess.check_output(in_shell, stdin=subprocess.DEVNULL, text=True).strip() == str(folder)
    assert list(home.rglob("planted")) == []


def test_the_chosen_terminal_holds_for_another_home_too(home, monkeypatch):
    monkeypatch.setenv("SESSIONS_HOME", str(home))
    monkeypatch.setenv("SESSIONS_TERMINAL", "tmux new-window")
    assert terminal_command(Environment.current(), RESUME, lambda _: None)[:2] == ["tmux", "new-window"]
