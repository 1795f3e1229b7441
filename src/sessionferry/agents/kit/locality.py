"""The one rule for whether a model runs on the person's own machine or network. Doubt means cloud."""

from __future__ import annotations

import re
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

_RUNTIMES = frozenset({"ollama", "lmstudio", "vllm", "llamacpp", "localai", "sglang", "mlx", "jan", "oss"})
_RUNTIME_PORTS = frozenset({11434, 1234})
"""Ollama's and LM Studio's. Proxies share the ports of the others."""
_HOSTED_ONLY = re.compile(
    r"[:-]cloud$|(?:^|[/:._-])(?:claude|opus|sonnet|haiku|gemini|grok|chatgpt|codex|o[134](?:-|$)|gpt-?[3-9])"
)
_WEIGHTS = re.compile(r":\d+(?:\.\d+)?b\b|gguf|\bq\d_|\b(?:awq|gptq|mlx)\b")
"""An Ollama tag, a file format or a quantisation. A size alone is not enough: hosted services sell `qwen3-32b` too."""
_OTHER_TAGS = re.compile(r":(?:latest|\w*\d[bm])\b")


class Endpoint(NamedTuple):
    """Where an agent sends its requests, as far as its settings say. Whatever is unknown stays empty."""

    model: str = ""
    provider: str = ""
    """The name under which the agent's settings know the service."""
    url: str = ""
    """Empty if the settings name none, so that the provider's usual address applies."""


def is_local(endpoint: Endpoint) -> bool:
    """A nearby address is not enough, since a proxy there may pass everything on to a vendor."""
    model = endpoint.model.lower()
    is_runtime = _is_runtime(endpoint.provider)
    if not model or _HOSTED_ONLY.search(model):
        return False
    if not endpoint.url:
        return is_runtime
    try:
        address = urlsplit(endpoint.url)
        host, port = address.hostname or "", address.port
    except ValueError:
        return False
    return _is_nearby(host) and (is_runtime or port in _RUNTIME_PORTS or bool(_WEIGHTS.search(model)))


def sounds_local(model: str) -> bool:
    """By its name alone. For turns made already: the settings of that day are gone, and doubt means asking."""
    name = model.lower()
    is_marked = _is_runtime(name.partition("/")[0]) or _WEIGHTS.search(name) or _OTHER_TAGS.search(name)
    return bool(is_marked) and not name.endswith((":cloud", "-cloud"))


def _is_runtime(provider: str) -> bool:
    return re.sub(r"[^a-z]", "", provider.lower()) in _RUNTIMES


def _is_nearby(host: str) -> bool:
    try:
        return not ip_address(host).is_global
    except ValueError:
        return bool(host) and ("." not in host or host.endswith((".localhost", ".local", ".lan", ".home.arpa")))
