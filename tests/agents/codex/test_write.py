import json
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from sessionferry.agents.codex import write
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Edit, Kind, Read, Shell, ToolCall, Write
from tests.support.drafts import PIXEL, Composer, draft_of, rich_draft
from tests.support.homes import snapshot
from tests.support.plans import apply_changes, undo_changes

from .rollouts import CART, FORK, FORK_PROMPTS, LEGACY, SHOP, compress, opened, prompts, records, sources, state

LATER_MS = 1_798_200_000_000


def create(env, draft, model=None):
    written = write.plan_new(env, write.destination(env, draft.workspace, None, model), draft)
    apply_changes(env, written.changes)
    return written


def plan_append(env, thread_id, draft):
    return write.plan_append(env, write.destination(env, SHOP, None, None), sources(env)[thread_id], draft)


def essence(turns):
    return [
        (t.kind, t.origin, t.text, t.time_ms, t.images, t.failed, t.call_id, t.call and t.call.actions) for t in turns
    ]


def turns_of(draft):
    return [turn for message in draft.messages for turn in message.turns()]


def continuation():
    say = Composer(start_ms=LATER_MS)
    uses = [(Shell("make"), "Error 2", {"failed": True}), (Write("/w/a", "b\n"), "Wrote a")]
    return draft_of([say.reply("One more thing.", *uses), say.prompt("And now?")], SHOP)


def test_a_draft_reads_back_as_it_was(env, recorded):
    draft = rich_draft(SHOP)
    thread = opened(env, create(env, draft).id)
    assert essence(thread.history()) == essence(thread.context()) == essence(turns_of(draft))
    assert (thread.info.title, thread.info.workspace, thread.info.copied_from) == (draft.title, SHOP, "other:s1")
    assert thread.damage.notes == []


def test_what_looks_like_codexs_own_wrappers_stays_as_it_is(env, recorded):
    say = Composer()
    foreign = ToolCall("exec", {"input": "x"})
    messages = [
        say.prompt("<environment_context>\n<cwd>/x</cwd></environment_context>"),
        say.prompt("Another language model started\nthis", Kind.COMPACTION),
        say.prompt("A note", Kind.INJECTED),
        say.prompt("", images=(PIXEL,)),
        say.prompt("Same"),
        say.prompt("Same"),
        say.reply(
            "Same", (foreign, "Exit code: 3\nOutput:\nx"), (foreign, "aborted"), (foreign, "", {"images": (PIXEL,)})
        ),
        say.reply("Same", (Read("/a b", 3, 4), "\nx", {"images": (PIXEL,)}), (Edit("/a", "x\n", "", True), "")),
        say.reply(None, (Write("/a", "no newline"), "ok"), (Shell("cat /a", "/w", "Show it"), "no newline")),
    ]
    draft = draft_of(messages, SHOP)
    assert essence(opened(env, create(env, draft).id).context()) == essence(turns_of(draft))


def test_the_rollout_is_one_that_the_api_and_codex_accept(env, recorded):
    path = Path(create(env, rich_draft(SHOP)).path)
    lines = records(path)
    sent = [line["payload"] for line in lines if line["type"] == "response_item"]
    assert path.read_bytes().endswith(b"}\n")
    assert [line["ordinal"] for line in lines] == list(range(len(lines)))
    assert {line["type"] for line in lines} == {"session_meta", "event_msg", "response_item"}
    assert not any("id" in item for item in sent)
    assert {item["name"] for item in sent if "name" in item} == {"exec_command", "apply_patch", "lookup_ticket"}
    assert lines[-2]["payload"]["info"]["last_token_usage"]["total_tokens"] == 900


@pytest.mark.parametrize("keeps_marks", [True, False], ids=["marked", "as the first release wrote it"])
def test_the_token_estimate_is_nobodys_usage(env, recorded, keeps_marks):
    written = create(env, rich_draft(SHOP))
    lines = records(written.path)
    assert lines[-2]["sessionferry"] == "estimate"
    if not keeps_marks:  # `codex migrate-rollouts` drops those of the turns too.
        unmarked = ({key: value for key, value in line.items() if key != "sessionferry"} for line in lines)
        Path(written.path).write_text("".join(json.dumps(line) + "\n" for line in unmarked))
    assert {(turn.usage, turn.model) for turn in opened(env, written.id).history()} == {(None, None)}


def test_a_relative_database_folder_starts_at_the_workspace(env, home, recorded):
    (home / "app/state").mkdir(parents=True)
    (recorded / "state_5.sqlite").rename(home / "app/state/state_5.sqlite")
    written = create(replace(env, variables={"CODEX_SQLITE_HOME": "state"}), rich_draft(str(home / "app")))
    assert state(env, "SELECT 1 FROM threads WHERE id = ?", (written.id,), "../app/state/state_5.sqlite") == [(1,)]


def test_every_database_gets_the_row_that_the_picker_needs(env, recorded):
    (recorded / "sqlite").mkdir()
    shutil.copy(recorded / "state_5.sqlite", recorded / "sqlite")
    state(env, "ALTER TABLE threads DROP COLUMN originator", name="sqlite/state_5.sqlite")
    written = create(env, rich_draft(SHOP))
    for name in ("state_5.sqlite", "sqlite/state_5.sqlite"):
        row = "SELECT rollout_path, source, model_provider, cwd, name FROM threads WHERE id = ? AND preview <> ''"
        assert state(env, row, (written.id,), name) == [(written.path, "cli", "mock", SHOP, "Refund rounding")]


def test_without_a_database_the_files_alone_are_written(env, home):
    (home / ".codex").mkdir()
    assert opened(env, create(env, rich_draft(SHOP)).id).info.title == "Refund rounding"
    assert not list(home.glob(".codex/*.sqlite"))


def test_undo_takes_a_new_thread_away_after_codex_rewrote_its_row(env, home, recorded):
    before = snapshot(home)
    written = write.plan_new(env, write.destination(env, SHOP, None, None), rich_draft(SHOP))
    operation = apply_changes(env, written.changes)
    state(env, "UPDATE threads SET approval_mode = 'never' WHERE id = ?", (written.id,))
    undo_changes(env, operation)
    assert snapshot(home) == before


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda env, root: shutil.rmtree(root), Code.STORE_MISSING),
        (lambda env, root: (root / "state_5.sqlite").write_bytes(b"garbage" * 99), Code.UNREADABLE),
        (lambda env, root: (root / "state_6.sqlite").touch(), Code.UNKNOWN_SCHEMA),
        (lambda env, root: state(env, "ALTER TABLE threads RENAME cwd TO folder"), Code.UNKNOWN_SCHEMA),
        (lambda env, root: state(env, "ALTER TABLE threads RENAME approval_mode TO novel"), Code.UNKNOWN_SCHEMA),
        (lambda env, root: (root / "config.toml").write_text("model = "), Code.BAD_CONFIG),
    ],
)
def test_a_store_that_cannot_be_trusted_is_refused(env, recorded, spoil, code):
    spoil(env, recorded)
    with pytest.raises(SessionsError) as refusal:
        create(env, rich_draft(SHOP))
    assert refusal.value.code == code


def test_an_append_goes_on_from_the_last_ordinal_of_the_live_file(env, home, recorded):
    path, draft, start = Path(sources(env)[FORK].path), continuation(), snapshot(home)
    before, earlier = path.read_bytes(), list(opened(env, FORK).history())
    operation = apply_changes(env, plan_append(env, FORK, draft).changes)
    assert path.read_bytes().startswith(before)
    ordinals = [line["ordinal"] for line in records(path)]
    assert ordinals == list(range(56, 56 + len(ordinals)))
    assert essence(opened(env, FORK).history()) == essence(earlier + turns_of(draft))
    assert state(env, "SELECT id FROM threads ORDER BY recency_at_ms DESC LIMIT 1") == [(FORK,)]
    undo_changes(env, operation)
    assert snapshot(home) == start


def test_an_append_after_a_torn_line_starts_a_new_one(env, recorded):
    with open(sources(env)[CART].path, "ab") as file:
        file.write(b'{"timestamp":"20')
    apply_changes(env, plan_append(env, CART, continuation()).changes)
    assert essence(opened(env, CART).history())[-6:] == essence(turns_of(continuation()))


def test_an_archived_thread_is_refused_and_a_legacy_one_goes_on_in_its_own_mode(env, recorded):
    with pytest.raises(SessionsError) as refusal:
        plan_append(env, LEGACY, continuation())
    assert f"codex unarchive {LEGACY}" in refusal.value.hint
    path = shutil.move(sources(env)[LEGACY].path, recorded / "sessions/2026/12/25")
    apply_changes(env, plan_append(env, LEGACY, continuation()).changes)
    assert not any("ordinal" in line or "item" in line["payload"] for line in records(path))
    assert essence(opened(env, LEGACY).history())[-6:] == essence(turns_of(continuation()))


def test_a_compressed_thread_is_unpacked_to_go_on(env, home, recorded):
    plain = sources(env)[CART].path
    compress(plain)
    before, written = snapshot(home), plan_append(env, CART, continuation())
    operation = apply_changes(env, written.changes)
    assert (written.path, Path(f"{plain}.zst").exists()) == (plain, False)
    assert (prompts(env, CART)[-1], prompts(env, FORK)) == ("And now?", FORK_PROMPTS)
    undo_changes(env, operation)
    assert snapshot(home) == before


PROVIDERS = """
[model_providers.lab]
base_url = "http://192.168.1.9:8000/v1"
[model_providers.router]
base_url = "https://router.example.com/v1"
[profiles.home]
model_provider = "ollama"
model = "qwen3"
model_context_window = 32000
"""


@pytest.mark.parametrize(
    ("settings", "asked", "expected"),
    [
        ("", None, (None, None)),
        ('model = "gpt-5.5"', None, ("openai/gpt-5.5", None)),
        ('model = "gpt-5.5"\nprofile = "home"', None, ("ollama/qwen3", 25_600)),
        ('profile = "layered"', None, ("lab/big", None)),
        ('model_provider = "router"', "qwen/qwen3", ("router/qwen/qwen3", None)),
        ("", "lab/qwen/qwen3", ("lab/qwen/qwen3", None)),
    ],
)
def test_the_model_is_the_persons_own(env, recorded, settings, asked, expected):
    (recorded / "config.toml").write_text(settings + PROVIDERS)
    (recorded / "layered.config.toml").write_text('model_provider = "lab"\nmodel = "big"')
    destination = write.destination(env, SHOP, None, asked)
    assert (destination.model, destination.context_tokens) == expected
    assert bool(destination.warnings) == (asked == "lab/qwen/qwen3")
    header = records(create(env, rich_draft(SHOP), asked).path)[0]["payload"]
    assert header["model_provider"] == (destination.model or "openai").split("/")[0]
