"""What a person can ask of a hand-off."""

from __future__ import annotations

from msgspec import Struct


class HandoffOptions(Struct, frozen=True, kw_only=True):
    """The options of `sessions open` that shape the copy."""

    new: bool = False
    """Make a new conversation even if there is a counterpart."""
    full: bool = False
    """Carry the whole history, not only the context since the last compaction."""
    max_tokens: int | None = None
    """The budget; 0 for none. Default: what the target's model can take."""
    model: str | None = None
    redact: bool = False
    """Mask secrets in the copy."""
    cwd: str | None = None
    """The copy's workspace."""
    store: str | None = None
    """One of the target's several roots."""

    def as_arguments(self) -> list[str]:
        arguments = []
        for name in self.__struct_fields__:
            value, flag = getattr(self, name), "--" + name.replace("_", "-")
            arguments += [flag] if value is True else [] if value is None or value is False else [flag, str(value)]
        return arguments
