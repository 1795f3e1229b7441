"""The homes that scenarios run in, and timing whole processes there."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import msgspec

from benchmarks.histories.homes import Contents, Recipe, build

T = TypeVar("T")

TRANSCRIPTS = (".claude/projects", ".codex/sessions")


class WrongAnswer(Exception):
    pass


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise WrongAnswer(f"{what}: {found!r} instead of {wanted!r}")


@dataclass
class Run:
    seconds: float
    peak_bytes: int
    """Of the largest of the process and its workers."""
    bytes_read: int
    """By read calls, the interpreter's own files included. 0 where the system does not tell."""
    output: bytes

    @property
    def json(self) -> Any:
        return msgspec.json.decode(self.output)


@dataclass
class Home:
    path: Path
    recipe: Recipe
    contents: Contents
    """Empty for real recordings."""

    @property
    def variables(self) -> dict[str, str]:
        return {
            "HOME": str(self.path),
            "TMPDIR": str(self.path.with_name("tmp")),
            "XDG_RUNTIME_DIR": str(self.path.with_name("tmp")),
            "XDG_CACHE_HOME": str(self.path / ".cache"),
            "SESSIONS_CACHE_DIR": str(self.cache),
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.defpath]),
            "LANG": "C.UTF-8",
        }

    def run(self, *command: str | Path) -> Run:
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            read_before, started = _bytes_read(), time.perf_counter()
            process = subprocess.Popen(
                command, env=self.variables, cwd=self.path, stdin=subprocess.DEVNULL, stdout=output, stderr=errors
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds, bytes_read = time.perf_counter() - started, _bytes_read() - read_before
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            errors.seek(0)
            if process.returncode and not (process.returncode == 1 and Path(command[0]).name == "rg"):
                raise WrongAnswer(f"{command} failed: {(errors.read() or output.read()).decode()}")
            return Run(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), bytes_read, output.read())

    def sessions(self, *arguments: str | Path) -> Run:
        return self.run("sessions", *arguments, "--json")

    @property
    def transcripts(self) -> list[Path]:
        return [(self.path / name).resolve() for name in TRANSCRIPTS if (self.path / name).is_dir()]

    @property
    def cache(self) -> Path:
        return self.path / ".cache" / "sessionferry"

    def first_index(self) -> Run:
        shutil.rmtree(self.cache, ignore_errors=True)
        run = self.sessions("list")
        if self.contents.ids:
            expect("conversations indexed", run.json["total"], len(self.contents.ids))
            expect("warnings", run.json["warnings"], [])
        return run


@dataclass
class Bench:
    folder: Path
    scale: float
    runs: int
    recordings: Path | None
    terms: tuple[str, str]
    """A rare word and a rare phrase of the recordings."""

    def real_home(self, recordings: Path) -> Home:
        """It has links to their transcripts, and caches of its own."""
        path = self.folder / "real" / "home"
        shutil.rmtree(path, ignore_errors=True)
        path.with_name("tmp").mkdir(parents=True, exist_ok=True)
        for name in TRANSCRIPTS:
            if (recordings / name).is_dir():
                (path / name).parent.mkdir(parents=True)
                (path / name).symlink_to(recordings / name)
        return Home(path, Recipe("files", 0), Contents([], {}))

    def home(self, name: str, recipe: Recipe) -> Home:
        """Generated unless it is there from an earlier run."""
        sizes = {"size": int(recipe.size * self.scale), "long_line": int(recipe.long_line * self.scale)}
        recipe = msgspec.structs.replace(recipe, **sizes)
        path, record = self.folder / name / "home", self.folder / name / f"{_fingerprint(recipe)}.json"
        if not record.exists():
            print(f"Generating {path}", file=sys.stderr)
            for stale in record.parent.glob("*.json"):
                stale.unlink()
            shutil.rmtree(path, ignore_errors=True)
            path.with_name("tmp").mkdir(parents=True, exist_ok=True)
            record.write_bytes(msgspec.json.encode(elsewhere(build, path, recipe)))
            os.sync()
        return Home(path, recipe, msgspec.json.decode(record.read_bytes(), type=Contents))

    @contextmanager
    def borrowed(self, name: str, recipe: Recipe) -> Iterator[Home]:
        """For a scenario that changes a home and puts it back. If it does not get that far, the home is made anew."""
        home = self.home(name, recipe)
        (record,) = home.path.parent.glob("*.json")
        content = record.read_bytes()
        record.unlink()
        yield home
        record.write_bytes(content)


def in_turn(runs: int, *commands: Callable[[], Run]) -> list[float]:
    """Each command's median time. They take turns, so that noise hits all alike, after a round that warms caches."""
    rounds = [[command().seconds for command in commands] for _ in range(runs + 1)]
    return [median(times) for times in zip(*rounds[1:], strict=True)]


def elsewhere(function: Callable[..., T], *arguments: object) -> T:
    """In a process of its own: a child's peak memory is never reported as less than its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def size_of(*folders: Path) -> int:
    return sum(path.stat().st_size for folder in folders for path in folder.rglob("*") if path.is_file())


def _fingerprint(recipe: Recipe) -> str:
    sources = sorted(Path(__file__).with_name("histories").glob("*.py"))
    return sha256(b"".join([msgspec.json.encode(recipe), *map(Path.read_bytes, sources)])).hexdigest()[:16]


def _bytes_read() -> int:
    """Linux adds a child's count to its parent's once it has been waited for."""
    with suppress(OSError):
        return int(Path("/proc/self/io").read_text().split()[1])
    return 0
