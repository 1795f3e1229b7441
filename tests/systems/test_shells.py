"""Printed commands, run by each real shell that is installed."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from msgspec.structs import replace

from sessionferry import shell
from tests.support.wine import not_under_wine

WORDS = ["plain", "a b", "it's ’", "$HOME 100%", "a&b|c>d (e) ^f", "C:\\周报\\", "x;y,z=1", "#`~"]
REPORT = """
import json, os, sys
with open(os.path.join(os.path.dirname(__file__), "seen"), "a") as file:
    print(json.dumps([sys.argv[1:], os.getcwd(), os.environ.get("KEPT"), os.environ.get("FRESH")]), file=file)
"""
SHELLS = {
    "sh": ("posix", ["-c"]),
    "fish": ("fish", ["--no-config", "-c"]),
    "pwsh": ("powershell", ["-NoProfile", "-Command"]),
    "cmd": ("cmd", None),
}


@pytest.mark.parametrize("words", [WORDS, pytest.param(["%PATH%"], marks=not_under_wine("carets"))])
@pytest.mark.parametrize("program", SHELLS)
def test_a_command_gets_its_words_folder_and_variables_and_leaves_none_set(home, program, words):
    if not shutil.which(program) or (program == "sh" and os.name == "nt"):
        pytest.skip(f"{program} is not installed")
    dialect, options = SHELLS[program]
    (folder := home / "it's 周报 & (co) [1]").mkdir()
    (home / "report.py").write_text(REPORT)
    report = [sys.executable, str(home / "report.py")]
    first = shell.command_line([*report, *words], dialect, {"KEPT": str(folder), "FRESH": "a b"})
    lines = [
        shell.in_turn(shell.change_folder(str(folder), dialect), first, dialect),
        shell.command_line(report, dialect),
    ]
    variables = os.environ | {"KEPT": "mine", "POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}

    command = [program, *options, "\n".join(lines)] if options else f'cmd /d /s /c "{" & ".join(lines)}"'
    subprocess.run(command, env=variables, check=True)

    assert list(map(json.loads, (home / "seen").read_text().splitlines())) == [
        [words, str(folder), str(folder), "a b"],
        [[], str(folder), "mine", None],
    ]


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        ("%PATH%", '^"^%PATH^%^"'),
        ('say "hi" & go', '"say ""hi"" & go"'),
        ("D:\\a b\\", '"D:\\a b\\\\"'),
        ("one\r\ncalc", '"one  calc"'),
    ],
)
def test_what_quotes_alone_do_not_hide_from_cmd(word, quoted):
    assert shell.quote(word, "cmd") == quoted


def test_cmd_changes_the_drive_too():
    assert shell.change_folder("d:/a b", "cmd") == 'cd /d "d:\\a b"'
    assert shell.change_folder(r"\\?\UNC\nas\team", "cmd") == r'pushd "\\nas\team"'


def test_git_bash_is_kept_from_taking_a_switch_for_a_drive():
    opening = ["cmd", "/c", "start", "app://chat/1"]
    assert shell.command_line(opening, "posix") == "cmd //c start app://chat/1"
    assert shell.command_line(opening, "powershell") == "cmd /c start app://chat/1"


@pytest.mark.parametrize(
    ("platform", "variables", "dialect"),
    [
        ("win32", {}, "powershell"),
        ("win32", {"PROMPT": "$P$G"}, "cmd"),
        ("win32", {"PROMPT": "$P$G", "SHELL": "/usr/bin/bash"}, "posix"),
        ("win32", {"SHELL": r"C:\Windows\System32\CMD.EXE"}, "cmd"),
        ("darwin", {"PROMPT": "%~"}, "posix"),
        ("linux", {"SHELL": "/usr/bin/pwsh"}, "powershell"),
    ],
)
def test_whose_shell_it_is_where_no_process_says(env, monkeypatch, platform, variables, dialect):
    monkeypatch.setattr(shell, "_started_from", lambda: None)
    assert shell.dialect(replace(env, platform=platform, variables=variables)) == dialect
