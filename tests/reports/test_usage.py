import random
from datetime import UTC, datetime

import genai_prices
import pytest

import sessionferry
from sessionferry.agents import AGENTS
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.index import digest
from sessionferry.model import Usage
from sessionferry.reports.prices import estimate
from sessionferry.reports.usage import GROUPINGS
from tests.index.test_overlay import sandboxed  # noqa: F401
from tests.support.cli import result, sessions
from tests.support.homes import query, restore
from tests.support.privacy import exclude
from tests.support.world import WRITERS
from tests.test_work import parsed  # noqa: F401

COUNTS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
SONNET = "claude-sonnet-4-5-20250929"


def counts(row):
    return [row[name] for name in COUNTS]


def total(*options):
    return result("usage", *options)["total"]


class Billing:
    """A Claude Code conversation whose replies have usage."""

    def __init__(self, world):
        self.world, self.reference = world, world.start("claude")

    def row(self, reply, text, model=SONNET, time="2026-01-10T12:00:00Z", **usage):
        rows = [row for row in self.world.claude_rows(self.reference) if "uuid" in row]
        message = {"id": reply, "model": model, "content": [{"type": "text", "text": text}], "usage": usage}
        row = {"type": "assistant", "uuid": f"r{len(rows)}", "parentUuid": rows[-1]["uuid"], "timestamp": time}
        self.world.add_claude_rows(self.reference, row | {"message": message})

    def total(self, *options):
        return total("--session-id", self.reference, *options)


@pytest.mark.parametrize("agent", AGENTS)
def test_every_grouping_adds_up_to_the_replies_of_the_store(home, env, agent):
    restore(home, agent)
    replies = {}
    for source in AGENTS[agent].store.discover(env, DiscoveryCache()):
        conversation = AGENTS[agent].reader().open(source)
        replies |= {turn.id: turn.usage for turn in [*conversation.rewound(), *conversation.history()] if turn.usage}
    fields = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    expected = [sum(getattr(each, field) for each in replies.values()) for field in fields]
    for by in GROUPINGS:
        report = result("usage", "--by", by)
        assert counts(report["total"]) == [sum(row[name] for row in report["rows"]) for name in COUNTS] == expected
    assert replies or "No usage is recorded" in report["notes"][0]


@pytest.mark.slow
@pytest.mark.parametrize("agent", WRITERS)
def test_no_copy_adds_anything(world, agent):
    before = total("--agent", agent), total()
    dearest = result("usage", "--agent", agent, "--by", "session")["rows"][0]
    reference = f"{agent}:{dearest['key']}"
    for other in set(WRITERS) - {agent}:
        world.hand_off(reference, other, "--cwd", world.shop, "--yes")
    sessions("migrate", reference, world.shop, "--yes")
    assert (total("--agent", agent), total()) == before
    assert dearest["outputTokens"]


def test_a_subagent_counts_towards_its_parent(world):
    listed = result("list", "--include-subagents", "--agent", "claude", "--limit", "0")["sessions"]
    child = next(each for each in listed if each["isSubagent"])
    rows = {row["key"]: row for row in result("usage", "--agent", "claude", "--by", "session")["rows"]}
    assert child["sessionId"] not in rows
    own = [turn for turn in world.turns(child["parentSessionId"]) if "usage" in turn]
    whole = total("--session-id", child["parentSessionId"])["replies"]
    assert whole >= len(own) + total("--session-id", child["sessionId"])["replies"] > len(own)


def test_a_streamed_reply_has_its_last_rows_count_even_if_that_comes_later(world, monkeypatch):
    monkeypatch.setattr(digest, "BOOKMARK_FROM_BYTES", 0)
    billing = Billing(world)
    billing.row("m1", "First,", input_tokens=10, output_tokens=1, cache_read_input_tokens=500)
    assert counts(billing.total()) == [10, 1, 500, 0]
    billing.row("m1", "and then.", input_tokens=10, output_tokens=90, cache_read_input_tokens=500)
    assert counts(billing.total()) == [10, 90, 500, 0]


def test_blank_and_rewound_replies_were_paid_for(world):
    billing = Billing(world)
    billing.row("m1", "\n\n", input_tokens=3, output_tokens=1)
    billing.row("m2", "Taken back.", input_tokens=20, output_tokens=5)
    assert counts(billing.total()) == [23, 6, 0, 0]
    world.rewind_claude(billing.reference, "say one")
    assert counts(billing.total()) == [23, 6, 0, 0]


def test_a_period_selects_replies(world):
    billing = Billing(world)
    billing.row("m1", "One.", time="2026-01-10T12:00:00Z", input_tokens=1)
    billing.row("m2", "Two.", time="2026-01-14T12:00:00Z", input_tokens=20)
    assert [billing.total(bound, "2026-01-12")["inputTokens"] for bound in ("--until", "--since")] == [1, 20]
    assert [row["inputTokens"] for row in result("usage", "--session-id", billing.reference)["rows"]] == [1, 20]


def test_an_estimate_is_called_so_and_an_unknown_price_is_null(world):
    billing = Billing(world)
    lives = {"ephemeral_1h_input_tokens": 10_000}
    billing.row(
        "m1", "A.", input_tokens=1000, output_tokens=100, cache_creation_input_tokens=30_000, cache_creation=lives
    )
    billing.row("m2", "B.", model="house-model", input_tokens=5)
    arguments = ("usage", "--by", "model", "--session-id", billing.reference)
    report, dollars = result(*arguments), (1000 * 3 + 100 * 15 + 20_000 * 3.75 + 10_000 * 6) / 1e6
    assert [(row["key"], row["costUsd"]) for row in report["rows"]] == [(SONNET, dollars), ("house-model", None)]
    assert [report["total"][key] for key in ("costUsd", "estimatedUsd", "unpricedReplies")] == [dollars, dollars, 1]
    ran = sessions(*arguments)
    assert [line.split()[-1] for line in ran.out.splitlines()] == ["Cost", "~$0.14", "unknown", ">~$0.14"]
    assert "is an estimate" in ran.err
    assert "leaves out 1 request to models without a known price: house-model." in ran.err


def test_the_stores_own_cost_wins(world):
    database = world.home / ".local/share/opencode/opencode.db"
    query(database, "UPDATE message SET data = json_set(data, '$.cost', 0.25, '$.modelID', 'gpt-5')")
    found = total("--agent", "opencode")
    assert (found["costUsd"], found["estimatedUsd"]) == (0.25 * found["replies"], 0)


@pytest.mark.parametrize("model", [SONNET, "gpt-5", "gemini-2.5-pro", "deepseek-chat"])
def test_pricing_replies_together_gives_what_pricing_each_gives(model):
    chance, replies, expected = random.Random(model), [], 0
    for _ in range(60):
        time_ms = chance.randrange(1_750_000_000_000, 1_800_000_000_000)
        fresh, output, read, written = (chance.randrange(130_000) for _ in range(4))
        replies.append((time_ms, Usage(fresh, output, read, written)))
        tokens = genai_prices.Usage(
            input_tokens=fresh + read + written,
            output_tokens=output,
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
        when = datetime.fromtimestamp(time_ms / 1000, UTC)
        expected += genai_prices.calc_price(tokens, model, genai_request_timestamp=when).total_price
    assert estimate(model, replies) == pytest.approx(float(expected))


def test_a_gateway_has_the_makers_price_and_a_local_model_none():
    replies = [(1_770_000_000_000, Usage(1000, 1000))]
    assert estimate("my-proxy/gpt-5", replies) == estimate("openai/gpt-5", replies) == 0.01125
    assert estimate("ollama/deepseek-chat", replies) is None


def test_only_what_changed_is_read_again_also_in_a_sandbox(world, sandboxed, parsed):  # noqa: F811
    billing = Billing(world)
    result("list")
    with sandboxed():
        before = total()
    assert total() == before
    parsed.clear()
    assert (total(), result("blame", "/")["total"] > 0, parsed) == (before, True, [])
    billing.row("m1", "More.", input_tokens=7)
    with sandboxed():
        assert total()["inputTokens"] == before["inputTokens"] + 7


def test_what_is_excluded_is_not_counted(world, env):
    Billing(world).row("m1", "Private.", input_tokens=7)
    assert total("--workspace", world.shop)["replies"] == 1
    exclude(env, world.shop)
    assert total("--workspace", world.shop)["replies"] == 0


def test_an_empty_home_and_an_unknown_grouping():
    assert (result("usage")["rows"], total()["costUsd"], sessions("usage").err) == ([], None, "No usage.\n")
    with pytest.raises(sessionferry.SessionsError, match="grouped by 'week'"):
        sessionferry.usage(by="week")
