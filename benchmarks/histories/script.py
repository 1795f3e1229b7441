"""What is said in an invented conversation, before an agent's format spells it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from math import log
from random import Random
from time import time_ns

from benchmarks.histories.text import Corpus

WORD = "kestrel"
CJK_WORD = "迁移"
RARE_WORD = "quetzals"
RARE_PHRASE = "could not close the value"
"""Each of its words is common, which is the hardest case for an index of words."""
COMMON_WORD = "test"
"""It is not planted."""

# How likely a turn of each role is to hold each planted word.
_PLANTED = {
    "user": {WORD: 0.01, CJK_WORD: 0.01},
    "assistant": {WORD: 0.001, CJK_WORD: 0.001},
    "tool": {RARE_WORD: 0.0002, RARE_PHRASE: 0.0002},
}
_FIRST_DAY_MS = 1_767_225_600_000
_STEPS_PER_PROMPT = 10


@dataclass
class Step:
    """One answer of the model. Without a `tool` it ends the exchange."""

    reasoning: str
    signature: str
    text: str
    tool: str | None = None
    """`read`, `shell` or `edit`."""
    argument: str = ""
    """The path, or the command."""
    old: str = ""
    new: str = ""
    output: str = ""


class Script:
    """Goes on until its writer has reported `size` bytes in `written`."""

    def __init__(
        self, seed: str, corpus: Corpus, workspace: str, size: int, planting: float = 1, output: float = 1
    ) -> None:
        self.chance = chance = Random(seed)
        self.corpus = corpus
        self.workspace = workspace
        self.size = size
        self.written = 0
        self.long_output = 0
        """The length of one last tool output, if there is to be a huge one."""
        self.planted: Counter[str] = Counter()
        """Turns by `WORD ROLE`."""
        self._planting = planting
        self._output = output
        """Multiplies the length of tool output."""
        self._next_prompt = ""
        self._in_chinese = chance.random() < 0.15
        self.started_ms = self.time_ms = _FIRST_DAY_MS + chance.randrange(180 * 86_400_000)
        self.id = self.uuid()
        self.title = corpus.prose(chance, 30, self._in_chinese)[:50]

    def uuid(self) -> str:
        digits = self.hex(30)
        return f"{digits[:8]}-{digits[8:12]}-4{digits[12:15]}-8{digits[15:18]}-{digits[18:]}"

    def hex(self, digits: int) -> str:
        return f"{self.chance.getrandbits(4 * digits):0{digits}x}"

    def tick(self) -> str:
        """Lets a moment pass, and tells the time."""
        self.time_ms += 1 + self.chance.getrandbits(11)
        return datetime.fromtimestamp(self.time_ms / 1000, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"

    def exchanges(self) -> Iterator[tuple[str, Iterator[Step]]]:
        while self.written < self.size:
            yield self._next_prompt or self._plant("user", self._prose(85)), self._steps()

    def go_on_with(self, prompt: str) -> None:
        """Have one more prompt to say, now, and its answer."""
        self.chance.seed(prompt)
        self.time_ms = time_ns() // 1_000_000
        self.size, self._next_prompt, self._planting = self.written + 1, prompt, 0

    def _steps(self) -> Iterator[Step]:
        while self.written < self.size and self.chance.random() > 1 / _STEPS_PER_PROMPT:
            yield self._with_tool(self._step(270 if self.chance.random() < 0.6 else 0))
        if self.written >= self.size and self.long_output:
            yield Step("", "", "", "shell", "cat build.log", output=self.corpus.log(self.chance, self.long_output))
        yield self._step(1600)

    def _step(self, text_length: int) -> Step:
        thinks = self.chance.random() < 0.5
        return Step(
            reasoning=self._prose(300) if thinks else "",
            signature=self.corpus.noise(self.chance, self._length(900)) if thinks else "",
            text=self._plant("assistant", self._prose(text_length)) if text_length else "",
        )

    def _with_tool(self, step: Step) -> Step:
        chance, corpus = self.chance, self.corpus
        step.tool = chance.choice(("read", "read", "shell", "shell", "edit"))
        step.argument = f"{self.workspace}/src/{corpus.name(chance)}.py"
        if step.tool == "edit":
            step.old, step.new = corpus.code(chance, self._length(400)), corpus.code(chance, self._length(800))
            step.output = f"The file {step.argument} has been updated successfully."
        elif step.tool == "read":
            step.output = self._plant("tool", corpus.code(chance, self._length(4300 * self._output, spread=1.2)))
        else:
            step.argument = f'pytest -x -k "{corpus.name(chance)}" 2>&1 | tail -n {chance.randrange(200)}'
            step.output = self._plant("tool", corpus.log(chance, self._length(1800 * self._output, spread=1.7)))
        return step

    def _prose(self, mean_length: int) -> str:
        return self.corpus.prose(self.chance, self._length(mean_length), self._in_chinese)

    def _length(self, mean: float, spread: float = 1) -> int:
        return 1 + int(long_tailed(self.chance, mean, spread))

    def _plant(self, role: str, text: str) -> str:
        for word, likelihood in _PLANTED[role].items():
            if self.chance.random() < likelihood * self._planting:
                self.planted[f"{word} {role}"] += 1
                spelled = self.chance.choice((word, word.title(), word.upper()))
                text = f'{text} "{spelled}"' if word.isascii() else f"{text}请{word}数据"
        return text


def long_tailed(chance: Random, mean: float, spread: float) -> float:
    return chance.lognormvariate(log(mean) - spread**2 / 2, spread)
