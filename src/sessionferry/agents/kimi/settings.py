"""The models that `config.toml` and the variables offer."""

from __future__ import annotations

import os
import tomllib
from typing import Any

from sessionferry.environment import Environment
from sessionferry.storage.decoding import table_at, text_at

CONFIG = "config.toml"


def load(root: str) -> dict[str, Any]:
    try:
        with open(os.path.join(root, CONFIG), encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except (OSError, ValueError):
        return {}


def alias_of(settings: dict[str, Any], model: str | None) -> str | None:
    """`--model` takes the name of a table under `models`, while a log has the model's own name. None: the default."""
    models, wanted = table_at(settings, "models"), model or text_at(settings, "default_model")
    named = (alias for alias, each in models.items() if wanted and text_at(each, "model") == wanted)
    return wanted if wanted in models else next(named, None)


def model_from_variables(env: Environment, model: str | None) -> str | None:
    """`KIMI_MODEL_NAME` and its like define a model that takes the default's place."""
    name = env.variables.get("KIMI_MODEL_NAME")
    return name if name and model in (None, name) else None
