"""One driver per real agent, all with the interface of `base.Driver`."""

from .claude import Claude
from .codex import Codex
from .copilot import Copilot
from .gemini import Gemini
from .kimi import Kimi
from .opencode import OpenCode1, OpenCode2
from .pi import Pi
from .qwen import Qwen
from .workbuddy import WorkBuddy

DRIVERS = {
    driver.name: driver for driver in (Claude, Codex, OpenCode1, OpenCode2, WorkBuddy, Pi, Gemini, Qwen, Copilot, Kimi)
}
