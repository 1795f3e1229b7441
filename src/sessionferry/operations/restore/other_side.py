"""Where two machines both went on with a conversation, the archived side becomes a conversation of its own."""

from __future__ import annotations

from random import Random
from textwrap import shorten
from uuid import NAMESPACE_URL, uuid5

from msgspec.structs import replace

from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.agents.moving import Migration
from sessionferry.archive.comparing import Turns
from sessionferry.archive.unpacking import Unpacked
from sessionferry.engine import execute
from sessionferry.engine.plan import Plan
from sessionferry.model import Source
from sessionferry.notices import notice
from sessionferry.redact import mask


def copy_apart(unpacked: Unpacked, source: Source, turns: Turns, parted_at: str) -> Source:
    """Copies it within the unpacked home, by the agent's own mover.

    All new ids follow from the turn at which the sides parted, so that a later restore finds the same copy.
    """
    seed = uuid5(NAMESPACE_URL, f"sessionferry:{source.reference}/{parted_at}")
    agent, began_ms = unpacked.agent, turns.info.created_ms or unpacked.manifest.made_ms
    env = replace(unpacked.env, now_ms=lambda: began_ms, random_bytes=Random(seed.int).randbytes)
    title = f"{turns.info.title or shorten(mask(turns.first_prompt), 60, placeholder='…')} (other side)".strip()
    copy = agent.mover().plan_migration(
        env, Migration(source=source, workspace=turns.info.workspace, id_seed=str(seed), title=title)
    )
    execute.apply(
        env,
        Plan(
            kind="migrate", request="", title=notice("sentence", "{text}", text=title), command=[], changes=copy.changes
        ),
    )
    unpacked.sources.update((each.id, each) for each in agent.store.discover(env, DiscoveryCache()))
    return unpacked.source(copy.id)
