"""The interface of every driver, and the parts of it that are the same for every agent."""

import re
from abc import ABC, abstractmethod
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..install import PINS
from ..model.request import Purpose, ToolResult
from ..model.script import Call, Say, Shell, Think, steps_of
from ..terminal import open_terminal

FOLDER_PROMPT = "Which folder are you in?"


@dataclass(frozen=True)
class Entry:
    """A line of an agent's picker. Claude Code's shows no ids."""

    title: str
    id: str | None = None


class Driver(ABC):
    name: str
    product_name: str  # What `sessions` calls this agent.
    can_draw = True
    side_answers = None

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.model = sandbox.model
        self.executable = PINS[self.name].executable
        self.env = {}  # What only the agent needs; the product runs without it.
        sandbox.put_on_path(self.name)
        self.configure()

    def start(self, cwd, prompt, replies=()):
        """Hold a new conversation that the picker offers, and return its id."""
        with self.scripted(replies):
            session_id = self.run_turn(None, cwd, prompt, None)
        self.check_script_was_played()
        return session_id

    def resume(self, session_id, cwd, prompt, replies=(), model=None):
        """Send one more prompt, and return the requests that the model got for it."""
        with self.scripted(replies):
            resumed_id = self.run_turn(session_id, cwd, prompt, model)
        assert resumed_id == session_id, f"{self.name} went on under the id {resumed_id}, not {session_id}"
        self.check_script_was_played()
        return self.model.requests

    def next_command_folder(self, session_id, cwd, model=None):
        """Resume and run `pwd`. Return that folder and the first request, which ends with `FOLDER_PROMPT`."""
        requests = self.resume(session_id, cwd, FOLDER_PROMPT, [Shell('echo "<<$(pwd -P)>>"')], model)
        output = requests[-1].texts(ToolResult)[-1]
        folder = re.search(r"<<(/.*?)>>", output)
        assert folder, f"The command did not run: {output}"
        return Path(folder[1]), requests[0]

    def compact(self, session_id, cwd):
        """Have the agent replace the earlier turns by `SUMMARY`."""
        with self.scripted([]):
            self.run_compaction(session_id, cwd)
        assert Purpose.COMPACTION in dict(self.model.side_requests), f"{self.name} asked for no summary"

    def fork(self, session_id, cwd, prompt="Carry on in a fork.", replies=()):
        """Branch off with one more prompt, and return the new conversation's id."""
        with self.scripted(replies):
            fork_id = self.run_fork(session_id, cwd, prompt)
        assert fork_id != session_id, f"{self.name} did not fork"
        self.check_script_was_played()
        return fork_id

    @abstractmethod
    def listed(self, cwd):
        """The `Entry` of each conversation that the agent's own picker offers in this folder."""

    @abstractmethod
    def drawn(self, session_id, cwd, until=""):
        """The screen of the resumed conversation.

        Pass a short text of its last turn as `until`: on a busy machine a half-drawn screen can stand still too.
        """

    @abstractmethod
    def kept_open(self, session_id, cwd):
        """A context manager during which a live, idle agent has the conversation open."""

    @abstractmethod
    def configure(self):
        """Point the agent at the scripted model, through the files that a person would have."""

    @abstractmethod
    def tool_call(self, step):
        """The `Call` by which this agent does a `Shell`, `ReadFile`, `WriteFile` or `EditFile`."""

    @abstractmethod
    def run_turn(self, session_id, cwd, prompt, model):
        """Run one prompt, in a new conversation if there is no id, and return the id that the agent reports."""

    @abstractmethod
    def run_compaction(self, session_id, cwd): ...

    @abstractmethod
    def run_fork(self, session_id, cwd, prompt): ...

    @contextmanager
    def scripted(self, replies):
        def native(step):
            return step if isinstance(step, Say | Think | Call) else self.tool_call(step)

        self.model.play([[native(step) for step in steps_of(reply)] for reply in replies], self.side_answers)
        try:
            yield
        finally:
            # Also after success: an agent may hide a refusal by retrying without part of the history.
            assert not self.model.rejections, f"The API refused what {self.name} sent: {self.model.rejections}"

    def check_script_was_played(self):
        assert self.model.requests, f"{self.name} never asked the model"
        assert not self.model.replies, f"{self.name} stopped before these replies: {list(self.model.replies)}"

    def spawn(self, arguments, cwd, env=None):
        return self.sandbox.spawn([self.executable, *arguments], cwd, {**self.env, **(env or {})})

    def run(self, arguments, cwd, stdin="", env=None):
        """Run the agent to its end, and return the finished `Process`."""
        with self.spawn(arguments, cwd, env) as process:
            process.send(stdin)
            assert process.finish().returncode == 0, process.report()
        return process

    def terminal(self, arguments, cwd):
        return open_terminal(self.sandbox, [self.executable, *arguments], cwd, self.env)


def option(name, value):
    return [name, value] if value else []
