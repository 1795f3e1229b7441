"""Finding the conversations without reading any."""

import os

from sessionferry.agents.kit.linked_folders import subfolders
from sessionferry.model import Source
from tests.agents.minimal import AGENT


def root_of(env):
    return env.folder("MINIMAL_HOME", ".minimal")


def locations(env):
    return [root_of(env)]


def roots(env):
    return [root_of(env)] if os.path.isdir(root_of(env)) else []


def discover(env, cache):
    for _, folder in subfolders(cache, os.path.join(root_of(env), "projects")):
        listing = cache.listing(folder, ".jsonl")
        for name in listing.files:
            if stamped := listing.stamped(name, cache.warn):
                yield Source(
                    AGENT.name, name.removesuffix(".jsonl"), os.path.join(folder, name), root_of(env), *stamped
                )
