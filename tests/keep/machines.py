"""Two homes that share an archive, and what the tests of keeping ask of them."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from sessionferry.agents import AGENTS
from sessionferry.environment import Environment
from tests.support.cli import result
from tests.support.world import World


@contextmanager
def at(home):
    """Commands run in this home meanwhile."""
    with mock.patch.dict(os.environ, HOME=str(home), USERPROFILE=str(home)):
        yield


def other_world(home, name="bo"):
    (other := home.parent / name).mkdir()
    with at(other):
        return World(other)


def remove_store(agent):
    """All that holds the agent's conversations, databases included."""
    for root in map(Path, AGENTS[agent].store.roots(Environment.current())):
        if root.is_dir():
            shutil.rmtree(root)
        for file in root.parent.glob(root.name + "*") if root.is_file() else ():
            file.unlink()


def archive_folder():
    return Path(result("doctor", "--agent", next(iter(AGENTS)))["archiveFolder"])


def snapshots_of(reference, archive=None):
    agent, _, session_id = reference.partition(":")
    return sorted((Path(archive or archive_folder()) / agent).glob(f"{session_id}.*.tar.zst"))


def counts(done):
    return {key: done[key] for key in ("added", "restored", "updated", "unchanged") if done.get(key)}


def listed(*options):
    found = result("list", "--limit", "0", "--include-automation", *options)
    return {f"{each['provider']}:{each['sessionId']}": each for each in found["sessions"]}


def contents(agent):
    """Each conversation's title, workspace and turns, subagents and rewound turns too."""
    found = {}
    for reference, session in listed("--agent", agent).items():
        turns = result("show", reference, "--include-rewound", "--max-tool-chars", "0", "--no-redact")["turns"]
        found[reference] = session.get("title"), session["workspacePath"], [(t["turnId"], t["text"]) for t in turns]
    return found


def configure(home, text):
    path = Path(Environment(home=home).config_dir, "config.toml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
