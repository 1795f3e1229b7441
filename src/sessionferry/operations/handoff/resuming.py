"""How to go on with a conversation in its agent."""

from __future__ import annotations

import os
import shutil
import sys

from msgspec import Struct

from sessionferry import shell
from sessionferry.agents import AGENTS
from sessionferry.archive.opening import as_stored
from sessionferry.environment import Environment
from sessionferry.errors import Code, failure
from sessionferry.find.lookup import locate
from sessionferry.index.access import all_sources
from sessionferry.model import Source
from sessionferry.operations.handoff.types import HandoffResult


class Resumption(Struct):
    cwd: str
    arguments: list[str]
    variables: dict[str, str]
    dialect: shell.Dialect

    @property
    def cd(self) -> str:
        return shell.change_folder(self.cwd, self.dialect)

    @property
    def resume_command(self) -> str:
        return shell.command_line(self.arguments, self.dialect, self.variables)

    @property
    def command(self) -> str:
        return shell.in_turn(self.cd, self.resume_command, self.dialect)


def resumption(env: Environment, source: Source, workspace: str, model: str | None) -> Resumption:
    agent = AGENTS[source.agent]
    if source.id.startswith("-") or (model or "").startswith("-"):
        template = "An id or a model that starts with a dash would be read as an option."
        raise failure(Code.USAGE, "starts_with_dash", template, "Check the id and --model.")
    resume = agent.program().resume(env, as_stored(source), model)
    if resume is None:
        hint = "Open it in {agent} itself, or hand it to another agent with --to."
        raise failure(
            Code.UNSUPPORTED,
            "no_resume_command",
            "{agent} has no command that resumes this conversation.",
            hint,
            agent=agent.label,
        )
    return Resumption(workspace or env.cwd or env.home, resume.arguments, resume.variables, shell.dialect(env))


def resumption_after(env: Environment, result: HandoffResult) -> Resumption:
    """The result's command as a program and arguments, to start without a shell."""
    stored = (each for each in all_sources(env, [result.provider]) if each.id == result.session_id)
    source = max(stored, key=lambda each: each.path == result.file_path, default=None)
    return resumption(env, source or locate(env, result.file_path), result.cwd, result.model)


def launch(result: HandoffResult, *, env: Environment | None = None) -> int:
    """Start the agent on a hand-off's conversation, in place of this process. On Windows it returns the exit status."""
    env = env or Environment.current()
    resume = resumption_after(env, result)
    # The new agent's commands must not take the conversation that launched it for their own.
    stale = {name for agent in AGENTS.values() for name in agent.conversation_variables}
    inherited = {name: value for name, value in env.variables.items() if name not in stale}
    variables = {**inherited, **resume.variables, "PWD": resume.cwd}
    program = shutil.which(resume.arguments[0], path=variables.get("PATH"))
    if program is None:
        raise failure(
            Code.LAUNCH_FAILED,
            "program_missing",
            "`{program}` is not on your PATH.",
            "The conversation is ready. Install it, then run: {command}",
            program=resume.arguments[0],
            command=resume.command,
        )
    sys.stdout.flush()
    if os.name == "nt":
        import subprocess

        return subprocess.call([program, *resume.arguments[1:]], cwd=resume.cwd, env=variables)
    os.chdir(resume.cwd)
    return os.execve(program, resume.arguments, variables)
