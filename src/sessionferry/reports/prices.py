"""Estimating what replies cost, from the list prices that come with genai-prices. Nothing is downloaded."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache

import genai_prices
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

from sessionferry.agents.kit.locality import Endpoint, is_local
from sessionferry.model import Usage

_STEP_MS = 15 * 60_000
"""Prices change with the date, and some with the time of day."""


def estimate(model: str, replies: Iterable[tuple[int, Usage]]) -> float | None:
    """In US dollars, of replies with their times. None if the model has no known price.

    The library takes a fifth of a millisecond for each reply, so those that pay the same rates are priced together.
    """
    if _listing(model) is None:
        return None
    alike: dict[tuple[int, int], tuple[ModelPrice, list[Usage]]] = {}
    for time_ms, usage in replies:
        price, thresholds = _price_at(model, time_ms // _STEP_MS)
        tier = sum(_all_input(usage) > threshold for threshold in thresholds)
        alike.setdefault((id(price), tier), (price, []))[1].append(usage)
    return float(sum(price.calc_price(_mean(usages))["total_price"] * len(usages) for price, usages in alike.values()))


@cache
def _listing(model: str) -> ModelInfo | None:
    """At the provider that the model is named with; if that is a gateway without prices, at the model's maker."""
    provider, _, name = model.partition("/") if "/" in model else ("", "", model)
    if is_local(Endpoint(name, provider)):
        return None
    for provider_id, reference in ((provider or None, name), (None, name.rpartition("/")[2])):
        with suppress(LookupError):
            return genai_prices.calc_price(genai_prices.Usage(), reference, provider_id=provider_id).model
    return None


@cache
def _price_at(model: str, step: int) -> tuple[ModelPrice, set[int]]:
    """With the sizes of input from which a request pays higher rates."""
    listing = _listing(model)
    assert listing
    price = listing.get_prices(datetime.fromtimestamp(step * _STEP_MS / 1000, UTC))
    tiered = (rate for rate in vars(price).values() if isinstance(rate, TieredPrices))
    return price, {tier.start for rate in tiered for tier in rate.tiers}


def _all_input(usage: Usage) -> int:
    return usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens


def _mean(usages: list[Usage]) -> genai_prices.Usage:
    """It lies in the same tier as they all do, which their sum would not."""

    def mean(counts: Iterable[int]) -> Decimal:
        return round(Decimal(sum(counts)) / len(usages), 6)

    fresh, read = mean(each.input_tokens for each in usages), mean(each.cache_read_tokens for each in usages)
    written = mean(each.cache_write_tokens for each in usages)
    return genai_prices.Usage(
        input_tokens=fresh + read + written,
        output_tokens=mean(each.output_tokens for each in usages),
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=min(mean(each.hour_cache_write_tokens for each in usages), written),
    )
