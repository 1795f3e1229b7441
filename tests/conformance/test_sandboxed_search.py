"""Searching from inside Codex's sandbox, where all but the workspace and the temporary folder is read-only."""

import json
import sys

import pytest

from tests.support.homes import restore

# The throwaway home lies below /tmp, which a real one does not.
WORKSPACE_WRITE = ["-c", 'sandbox_mode="workspace-write"', "-c", "sandbox_workspace_write.exclude_slash_tmp=true"]
SEARCH = ["search", "e", "--role", "all", "--include-automation", "--limit", "0", "--json"]
COUNTING = """
import os, sys
from sessionferry.cli import main
from sessionferry.index import digest

assert not os.access(os.environ["HOME"], os.W_OK)
really = digest.begin_digest
digest.begin_digest = lambda job: print("reading", job.source.id, file=sys.stderr) or really(job)
main.run()
"""


@pytest.mark.parametrize("has_index", [True, False])
def test_a_search_is_whole_and_reads_only_what_is_new(sandbox, codex, has_index):
    workspace = sandbox.workspace("shop")

    def inside():
        ran = codex.run(["sandbox", *WORKSPACE_WRITE, "--", sys.executable, "-c", COUNTING, *SEARCH], workspace)
        read = {line.split()[1] for line in ran.stderr.splitlines() if line.startswith("reading ")}
        return json.loads(ran.stdout), read

    restore(sandbox.home, "opencode", "workbuddy", "cursor")
    if has_index:
        sandbox.run_sessions(*SEARCH)
    restore(sandbox.home, "claude")

    found, read = inside()
    assert inside() == (found, set())
    assert found == json.loads(sandbox.run_sessions(*SEARCH).stdout)
    assert {match["provider"] for match in found["matches"]} == {"claude", "opencode", "workbuddy", "cursor"}
    claude = {path.stem for path in sandbox.home.glob(".claude/projects/**/*.jsonl")}
    assert read <= claude if has_index else read > claude
