"""What holds for every reader, on the recorded homes and on seeded mutations of them."""

import json
import random
from contextlib import closing, suppress

import apsw
import msgspec
import pytest

from sessionferry.agents import AGENTS
from sessionferry.agents.kit.discovery import DiscoveryCache
from sessionferry.errors import SessionsError
from sessionferry.model import UNNUMBERED, Kind
from tests.support.homes import restore

FIXTURES = [*AGENTS, "opencode-2x", "opencode-upgraded"]
TOOL_KINDS = (Kind.TOOL_CALL, Kind.TOOL_RESULT)
WRONG = [None, True, -1, 1e300, 2**70, "", "\ud83d", "x" * 300, [], [None], [[]], {}, {"type": None}, {"text": 1}]


def read_all(env, agent):
    """Returns how many conversations could be read."""
    count = 0
    for source in agent.store.discover(env, DiscoveryCache()):
        try:
            conversation = agent.reader().open(source)
            history, rewound = list(conversation.history()), list(conversation.rewound())
        except (OSError, SessionsError):
            continue
        assert list(conversation.history()) == history
        everything = [*history, *rewound, *conversation.context()]
        msgspec.json.encode([conversation.info, everything, [turn.body for turn in everything]])
        if hasattr(conversation, "skim"):
            check_skimming(conversation.skim(), history)
        count += any(turn.kind not in UNNUMBERED for turn in history)
    return count


def check_skimming(skimmed, history):
    def essence(turn):
        said = None if turn.kind in TOOL_KINDS else turn.text
        return turn.kind, turn.id, turn.origin, turn.time_ms, turn.skill, turn.is_local, said

    expected = (turn for turn in history if turn.kind not in UNNUMBERED)
    for item in skimmed:
        if isinstance(item, int):
            passed = [next(expected) for _ in range(item)]
            assert all(turn.kind in TOOL_KINDS and not (turn.origin or turn.skill) for turn in passed)
        elif item.kind not in UNNUMBERED:
            assert essence(item) == essence(next(expected))
    assert list(expected) == []


@pytest.mark.parametrize("fixture", FIXTURES)
def test_each_turn_has_an_id_of_its_own_and_a_rewound_one_is_not_in_the_history(home, env, fixture):
    restore(home, fixture)
    agent = AGENTS[fixture.partition("-")[0]]
    for source in agent.store.discover(env, DiscoveryCache()):
        conversation = agent.reader().open(source)
        ids = [turn.id for turn in [*conversation.history(), *conversation.rewound()] if turn.kind not in UNNUMBERED]
        assert len(ids) == len(set(ids)), source.path


@pytest.mark.parametrize("fixture", FIXTURES)
def test_every_view_of_a_conversation_has_the_same_turns(home, env, fixture):
    restore(home, fixture)
    assert read_all(env, AGENTS[fixture.partition("-")[0]])


@pytest.mark.parametrize("fixture", FIXTURES)
def test_no_other_agent_takes_a_transcript_for_its_own(home, env, fixture):
    restore(home, fixture)
    agent = AGENTS[fixture.partition("-")[0]]
    for path in {source.path for source in agent.store.discover(env, DiscoveryCache())}:
        assert {name for name, each in AGENTS.items() if each.reader().identify(env, path)} <= {agent.name}, path


def mutated_value(value, chance):
    if isinstance(value, dict | list) and value and chance.random() < 0.85:
        key = chance.choice(list(value)) if isinstance(value, dict) else chance.randrange(len(value))
        value[key] = mutated_value(value[key], chance)
        return value
    return chance.choice(WRONG)


def mutated(record, chance):
    if chance.random() < 0.7:
        with suppress(ValueError, RecursionError):
            return json.dumps(mutated_value(json.loads(record), chance)).encode()
    at = chance.randrange(len(record) + 1)
    return record[:at] + chance.choice([b"", b"\0" * 9 + record[at:], b"\xff" + record[at:], record, b"[" * 5000])


def mutate_lines(path, chance):
    lines = path.read_bytes().split(b"\n")
    for _ in range(4):
        at = chance.randrange(len(lines))
        lines[at : at + 1] = chance.choice(
            [[mutated(lines[at], chance)]] * 4 + [[], [chance.choice(lines), lines[at]]]
        ) or [b""]
    path.write_bytes(b"\n".join(lines))


def mutate_rows(path, chance):
    with closing(apsw.Connection(str(path))) as database:
        columns = "SELECT t.name, c.name FROM sqlite_schema AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table'"
        cells = [
            (table, column, row, value)
            for table, column in database.execute(columns).fetchall()
            if table not in ("event", "migration", "_sqlx_migrations")
            for row, value in database.execute(
                f'SELECT rowid, CAST("{column}" AS BLOB) FROM "{table}" WHERE "{column}" NOT NULL'
            )
        ]
        database.execute("PRAGMA synchronous = OFF")
        for table, column, row, value in chance.choices(
            cells, [8 if cell[3][:1] == b"{" else 1 for cell in cells], k=6
        ):
            new = chance.choice(
                [mutated(value, chance).decode(errors="replace")] * 5 + [mutated(value, chance), None, 7]
            )
            with suppress(apsw.Error):
                database.execute(f'UPDATE "{table}" SET "{column}" = ? WHERE rowid = ?', (new, row))


@pytest.mark.slow
@pytest.mark.parametrize("fixture", FIXTURES)
def test_no_mutation_crashes_a_reader(home, env, fixture):
    restore(home, fixture)
    agent, chance = AGENTS[fixture.partition("-")[0]], random.Random(fixture)
    intact = read_all(env, agent)
    originals = {path: path.read_bytes() for path in sorted(home.rglob("*")) if path.is_file() and path.stat().st_size}
    survivors = 0
    for _ in range(60):
        for path, content in originals.items():
            is_database = content.startswith(b"SQLite format 3")
            for leftover in ("-wal", "-shm") if is_database else ():
                path.with_name(path.name + leftover).unlink(missing_ok=True)
            path.write_bytes(content)
            if is_database or path.suffix in (".jsonl", ".json", ".txt"):
                (mutate_rows if is_database else mutate_lines)(path, chance)
        survivors += read_all(env, agent)
    assert survivors > 0.6 * 60 * intact


@pytest.mark.parametrize("fixture", [name for name in AGENTS if name != "codex"])
def test_a_bom_crlf_and_blank_lines_change_nothing(home, env, fixture):
    """Not Codex, whose files point into each other by byte offset."""

    def texts():
        sources = AGENTS[fixture].store.discover(env, DiscoveryCache())
        return {each.path: [turn.body for turn in AGENTS[fixture].reader().open(each).history()] for each in sources}

    restore(home, fixture)
    expected = texts()
    for path in home.rglob("*.jsonl"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert texts() == expected
