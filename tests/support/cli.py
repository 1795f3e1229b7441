"""Running the `sessions` command in the test's own process and home."""

import io
import json
import os
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from sessionferry.cli.main import main
from sessionferry.environment import Environment


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def sessions(*arguments, status=0, env=None):
    """Fails the test unless the exit status is `status`; None accepts any."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            code = main(
                [os.fspath(each) if isinstance(each, os.PathLike) else str(each) for each in arguments],
                env or Environment.current(),
            )
        except SystemExit as ended:  # --help
            code = ended.code
    ran = Ran(code, out.getvalue(), err.getvalue())
    assert "This is a bug" not in ran.err, ran.err
    assert status in (None, code), ran
    return ran


def result(*arguments, **settings):
    """The JSON that a command prints."""
    return sessions(*arguments, "--json", **settings).json


def refusal(*arguments, status=1, **settings):
    """The error code of a command that must fail with a cause and a hint."""
    failure = result(*arguments, status=status, **settings)
    assert failure["ok"] is False
    assert failure["error"]
    assert failure["hint"]
    return failure["code"]
