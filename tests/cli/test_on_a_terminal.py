"""What only happens when a person is watching."""

import os
import re
import struct
import subprocess
import sys

import pytest
from rich.cells import cell_len

from sessionferry.model import Write

pty, fcntl, termios = (pytest.importorskip(name) for name in ("pty", "fcntl", "termios"))


def on_screen(*arguments, typed="", columns=80, **variables):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 40, columns, 0, 0))
    command = [sys.executable, "-m", "sessionferry", *map(str, arguments)]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=os.environ | variables) as process:
        os.close(theirs)
        os.write(ours, typed.encode())
        output = b""
        try:
            while block := os.read(ours, 65536):
                output += block
        except OSError:  # How Linux says that the other end has closed.
            pass
    os.close(ours)
    return process.returncode, output.decode().replace("\r\n", "\n")


def test_the_list_fits_the_screen_and_lines_up_with_chinese(world):
    _, screen = on_screen("list", NO_COLOR="1")
    rows = [line for line in screen.splitlines() if re.search(r" (claude|codex|opencode|workbuddy) ", line)]
    assert "\x1b" not in screen
    assert "数据库决定" in screen
    assert max(map(cell_len, rows)) <= 80
    assert len({cell_len(row.rpartition(" ")[0]) for row in rows}) == 1
    ids = [row.rpartition(" ")[2] for row in rows]
    assert len(set(ids)) == len(ids)
    assert {world.session(each)["sessionId"].startswith(each) for each in ids} == {True}


def test_matches_are_highlighted(world):
    assert "\x1b[1;33m索引\x1b[0m" in on_screen("search", "索引")[1]


def test_a_long_match_is_wrapped_under_itself(world):
    say = world.composer()
    world.start("claude", [say.prompt("word " * 12 + "needle " + "数据迁移" * 20)])
    lines = on_screen("search", "needle", columns=50, NO_COLOR="1")[1].splitlines()
    wrapped = [line for line in lines if line.startswith("  ")]
    assert max(map(cell_len, wrapped)) <= 50
    assert "".join(line[21:] for line in wrapped).replace(" ", "") == "word" * 12 + "needle" + "数据迁移" * 20


def test_show_goes_through_the_pager(world):
    assert "| - Title: Plan refunds" in on_screen("show", "3333", PAGER="sed 's/^/| /'")[1]


@pytest.mark.parametrize(("answer", "status"), [("y\n", 0), ("\n", 1), ("\x04", 1)])
def test_a_rename_shows_its_plan_and_asks(world, answer, status):
    world.start("claude")
    code, screen = on_screen("rename", world.shop, "~/store", typed=answer)
    assert screen.index("Claude Code: move 1 conversation") < screen.index("Go ahead?")
    assert (code, world.shop.exists()) == (status, bool(status))


def test_a_migration_offers_the_files_that_it_wrote_and_asks_where(world):
    say, reports = world.composer(), world.folder("reports")
    uses = [(Write(str(world.write(f"work/shop/{name}", name)), name + "\n"), "Wrote") for name in ("a.md", "b.md")]
    a = world.start("codex", [say.prompt("Write."), say.reply(None, *uses)])
    code, screen = on_screen("migrate", a, reports, typed="7\n2\nq3\n")
    assert (code, "1  a.md" in screen, "numbers from 1 to 2" in screen) == (0, True, True)
    assert [path.relative_to(reports).as_posix() for path in reports.rglob("*.md")] == ["q3/b.md"]
