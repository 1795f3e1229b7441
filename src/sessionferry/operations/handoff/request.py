"""What a person can ask of a hand-off."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import asdict, replace


class HandoffOptions(Struct, frozen=True, kw_only=True):
    """The options of `sessions open` that shape the copy."""

    new: bool = False
    """Make a new conversation even if there is a counterpart."""
    full: bool = False
    """Carry the whole history, not only the context since the last compaction."""
    max_tokens: int | None = None
    """The budget; 0 for none. Default: what the target's model can take."""
    model: str | None = None
    redact: bool | None = None
    """Whether to mask secrets in the copy. Default: unless the target's model is certainly local."""
    cwd: str | None = None
    """The copy's workspace."""
    store: str | None = None
    """One of the target's several roots."""

    @property
    def wants_a_copy(self) -> bool:
        return replace(self, model=None, redact=self.redact or None) != HandoffOptions()

    def as_asked(self) -> dict[str, object]:
        """For the request's key. The default reads as the first release's did, so that its runs can be finished."""
        return asdict(self) | {"redact": "no" if self.redact is False else bool(self.redact)}

    def as_arguments(self) -> list[str]:
        arguments = ["--no-redact"] * (self.redact is False)
        for name, value in asdict(self).items():
            flag = "--" + name.replace("_", "-")
            arguments += [flag] if value is True else [] if value is None or value is False else [flag, str(value)]
        return arguments
