"""What `exclude` in `config.toml` names. Each entry means what it seems to, or is an error."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from sessionferry import paths
from sessionferry.agents import AGENTS
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.archive.folder import is_snapshot
from sessionferry.config import config_path, load_config
from sessionferry.environment import Environment
from sessionferry.errors import Code, SessionsError, failure
from sessionferry.model import Info, Source, id_starts_with

_WILDCARD_PART = r"(?<![^\\/])[^\\/]*[*?\[]"
_EXTENDED_PREFIX = len("//?/")
_VARIABLE = r"\$\$|\$([A-Za-z_]\w*)|\$\{(\w+)\}|^%(\w+)%"
_CHOICE = r"\{([^{}]*,[^{}]*)\}"
_MIXED_HEX = r"(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]"
_ID = rf"(?:[0-9a-f]{{8}}|{_MIXED_HEX}{{4}})[0-9a-f-]*|[a-z_-]+[-_]{_MIXED_HEX}{{7}}[\w-]*"
_SHORTEST_ID_IN_A_NAME = 8


class Place(Struct, frozen=True, order=True):
    """A folder with all below it, or a transcript."""

    base: str
    """Empty if the pattern may start anywhere."""
    pattern: tuple[str, ...] = ()
    """The parts below `base`, from the first with a wildcard. `**` stands for any number of parts."""
    ignores_case: bool = False

    @classmethod
    def of(cls, path: str, ignores_case: bool) -> Place:
        skipped = _EXTENDED_PREFIX * path.startswith(("\\\\?", "//?"))
        wildcard = re.compile(_WILDCARD_PART).search(path, skipped)
        at = wildcard.start() if wildcard else len(path)
        base = path[: at - 1] if 1 < at < len(path) else path[:at]
        pattern = tuple(filter(None, re.split(r"[\\/]", path[at:])))
        return cls(base, pattern if base else ("**", *pattern), ignores_case or paths.is_windows_path(path))

    def holds(self, path: str) -> bool:
        return () in self.rests_below(path)

    def rests_below(self, folder: str) -> set[tuple[str, ...]]:
        """The patterns that name this place from `folder` on; an empty one if all of `folder` is in it."""
        base, folder = self._folded(self.base), self._folded(folder)
        parts = paths.parts_below(folder, base) if base else list(filter(None, re.split(r"[\\/]", folder)))
        if parts is None:
            down = paths.parts_below(base, folder)
            return {(*re.split(r"[\\/]", self.base)[-len(down) :], *self.pattern)} if down else set()
        rests = _skipping_any({self.pattern})
        for part in parts:
            if () in rests:
                break
            fitting = [rest for rest in rests if self._fits(part, rest[0])]
            rests = _skipping_any({rest if rest[0] == "**" else rest[1:] for rest in fitting})
        return rests

    def _fits(self, part: str, pattern: str) -> bool:
        """Brackets may be meant as they stand, as in a folder called `[id]`."""
        return part == self._folded(pattern) or fnmatchcase(part, self._folded(pattern))

    def _folded(self, text: str) -> str:
        """Unicode form too is ignored wherever case is: in doubt, more is private."""
        return paths.folded(text, "darwin") if self.ignores_case else text


def _skipping_any(rests: set[tuple[str, ...]]) -> set[tuple[str, ...]]:
    shorter = {rest[1:] for rest in rests if rest[:1] == ("**",)}
    return rests | _skipping_any(shorter) if shorter else rests


class Exclusions(Struct, frozen=True):
    """The entries themselves. Whatever descends from what they name is private too: ask `Privacy`."""

    places: tuple[Place, ...] = ()
    ids: tuple[tuple[str, str], ...] = ()
    """An agent's name and the start of an id, in lower case. Either may be empty, and then stands for all."""

    @classmethod
    def of(cls, env: Environment) -> Exclusions:
        places: set[Place] = set()
        ids: set[tuple[str, str]] = set()
        for typed in load_config(env).exclude:
            if not (entry := typed.strip()):
                continue
            if _is_path(entry):
                places.update(_places(env, entry))
            else:
                ids.add(_conversation(env, entry))
        return cls(tuple(sorted(places)), tuple(sorted(ids)))

    def __bool__(self) -> bool:
        return bool(self.places or self.ids)

    def cover(self, source: Source, info: Info) -> bool:
        """Whether an entry names this conversation, its transcript, its workspace or the one that it came from."""
        references = (source.reference, info.parent_id and f"{source.agent}:{info.parent_id}", info.copied_from)
        return (
            any(map(self.names, filter(None, references)))
            or self._holds_transcript(source)
            or self.holds(info.workspace)
        )

    def names(self, reference: str) -> bool:
        """By an id, or by a transcript's name, which outlasts a move of the file."""
        agent, _, id_ = reference.lower().partition(":")
        return any(named in ("", agent) and id_starts_with(id_, start) for named, start in self.ids) or any(
            _is_named_after(place.base.lower(), id_) for place in self.places if not place.pattern
        )

    def may_name(self, agent: str) -> bool:
        return any(named in ("", agent) for named, _ in self.ids) or any(".json" in each.base for each in self.places)

    def holds(self, folder: str) -> bool:
        """As it is spelled, or where its links lead."""
        if not (folder and self.places):
            return False
        spellings = {folder, os.path.realpath(folder)} if os.path.isabs(folder) and "\0" not in folder else {folder}
        return any(place.holds(spelling) for place in self.places for spelling in spellings)

    def _holds_transcript(self, source: Source) -> bool:
        """A place that holds a whole store, as `~` does, is meant as a workspace."""
        path, root = source.path, source.root
        if is_snapshot(path):
            from sessionferry.archive.opening import Archived

            archived = source.facts_as(Archived)
            if self.holds(archived.workspace):  # As the other machine spelled it, or before a rename.
                return True
            path, root = archived.transcript, archived.store
        return self.holds(path) and not self.holds(os.path.dirname(root) if root == path else root)


def _is_named_after(path: str, id_: str) -> bool:
    """Where all transcripts have one name, such as `events.jsonl`, the id is that of a folder above."""
    stem, dot, _ = paths.folder_name(path).partition(".json")
    if dot and stem.isalpha() and len(id_) >= _SHORTEST_ID_IN_A_NAME and id_ in re.split(r"[/\\]", path):
        return True
    return bool(dot) and (stem == id_ or (len(id_) >= _SHORTEST_ID_IN_A_NAME and stem.endswith(id_)))


def escaped(path: str) -> str:
    """As an entry that names no variable."""
    return path.replace("$", "$$")


def _is_path(entry: str) -> bool:
    return "/" in entry or "\\" in entry or entry.startswith(("~", "$", "%", ".", "*")) or paths.is_windows_path(entry)


def _places(env: Environment, entry: str) -> Iterator[Place]:
    ignores_case = env.platform in ("darwin", "win32")
    if re.search(r"[\b\t\n\f\r]", entry) and not os.path.exists(env.absolute(entry)):
        raise failure(
            Code.BAD_CONFIG,
            "exclude_swallowed_backslash",
            "{entry!r} under `exclude` in {config} has a control character, which a backslash makes in double quotes.",
            "Put a Windows path in single quotes.",
            entry=entry,
            config=config_path(env),
        )
    for path in _choices(_with_variables(env, entry)):
        if path.startswith("*") or paths.is_foreign(path):
            yield Place.of(path, ignores_case)
            continue
        if not (path == "~" or path.startswith(("~/", "~" + os.sep)) or os.path.isabs(path)):
            raise _relative(env, entry)
        path = env.absolute(path)
        if (
            os.path.isfile(path)
            and ".json" not in path
            and not any(paths.is_same(path, each.path) for each in _stored(env))
        ):
            raise failure(
                Code.BAD_CONFIG,
                "exclude_no_transcript",
                "{entry!r} under `exclude` in {config} is a file, but no transcript.",
                "Name a workspace folder or a conversation.",
                entry=entry,
                config=config_path(env),
            )
        yield (place := Place.of(path, ignores_case))
        yield Place(os.path.realpath(place.base), place.pattern, place.ignores_case)
        yield from (Place(target, (), place.ignores_case) for target in _link_targets(place))


def _link_targets(place: Place) -> Iterator[str]:
    """Agents record where a link leads. `**` is not followed, since that would walk the disk for each command."""
    if place.pattern and "**" not in place.pattern:
        from glob import glob

        base = os.path.realpath(place.base)
        for name in glob(os.path.join(*place.pattern), root_dir=base, include_hidden=True):
            if (target := os.path.realpath(path := os.path.join(base, name))) != path:
                yield target


def _with_variables(env: Environment, entry: str) -> str:
    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2] or found[3]
        if not name:
            return "$"
        name = name.upper() if env.platform == "win32" else name
        if known := env.home if name in ("HOME", "USERPROFILE") else env.variables.get(name):
            return known
        if os.path.exists(env.absolute(entry)):
            return found[0]
        raise failure(
            Code.BAD_CONFIG,
            "exclude_unset_variable",
            "{entry!r} under `exclude` in {config} needs the variable {name}, which is not set.",
            "Write the path in full, with $$ for a dollar sign.",
            entry=entry,
            config=config_path(env),
            name=name,
        )

    return re.sub(_VARIABLE, value, entry)


def _choices(path: str) -> Sequence[str]:
    """`{a,b}` as a shell reads it, and as it stands."""
    if not (choice := re.search(_CHOICE, path)):
        return [path]
    start, end = path[: choice.start()], path[choice.end() :]
    return [path, *(each for word in choice[1].split(",") for each in _choices(start + word + end))]


def _conversation(env: Environment, entry: str) -> tuple[str, str]:
    agents = {spelling.lower(): name for name, agent in AGENTS.items() for spelling in (name, agent.label)}
    first, colon, rest = (part.strip() for part in entry.lower().rstrip("*").partition(":"))
    if colon:
        if first not in agents or not re.fullmatch(r"[\w.@-]*", rest):
            raise _unclear(env, entry)
        return agents[first], rest
    if os.path.isdir(os.path.join(env.home, entry)):
        raise _relative(env, entry)
    if first in agents:
        return agents[first], ""
    # What looks like an id needs no proof, so that deleting its conversation breaks nothing.
    if (
        re.fullmatch(_ID, first)
        or len({each.id for each in _stored(env) if id_starts_with(each.id.lower(), first)}) == 1
    ):
        return "", first
    raise _unclear(env, entry)


def _stored(env: Environment) -> Iterator[Source]:
    return (source for agent in AGENTS.values() for source in agent.store.discover(env, DiscoveryCache()))


def _relative(env: Environment, entry: str) -> SessionsError:
    return failure(
        Code.BAD_CONFIG,
        "exclude_relative_path",
        "{entry!r} under `exclude` in {config} is a relative path.",
        "Write it in full, or starting with ~/. A conversation is AGENT:ID, and all of an agent's are AGENT:*.",
        entry=entry,
        config=config_path(env),
    )


def _unclear(env: Environment, entry: str) -> SessionsError:
    return failure(
        Code.BAD_CONFIG,
        "exclude_unclear",
        "{entry!r} under `exclude` in {config} is neither a folder's path nor one conversation's id.",
        "Write a folder in full or starting with ~/, and a conversation as AGENT:ID, with one of {agents}.",
        entry=entry,
        config=config_path(env),
        agents=list(AGENTS),
    )
