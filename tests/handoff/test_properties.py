"""Any conversation, however disorderly, becomes one that the APIs accept and that each writer and reader keep."""

import re
from collections import Counter
from math import inf

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessionferry.agents import AGENTS
from sessionferry.agents.writing import Destination, Prompt, Reply
from sessionferry.find.lookup import locate, open_conversation
from sessionferry.model import FILLER, Edit, Image, Kind, Read, Shell, ToolCall, ToolKind, Turn, Write
from sessionferry.operations.handoff.attachments import Attachments
from sessionferry.operations.handoff.budget import Fitter, Room, tokens_of
from sessionferry.operations.handoff.messages import Finisher, MessageBuilder
from sessionferry.operations.handoff.note import Digest
from sessionferry.operations.handoff.types import Losses, LossKind
from tests.support.drafts import PIXEL, START_MS, as_call, draft_of
from tests.support.plans import apply_changes
from tests.support.world import World

TRICKY = [
    "", " ", "\n", "<system-reminder>mine</system-reminder>", "<user_query>q</user_query>", "# AGENTS.md instructions",
    "[Request interrupted by user]", "No response requested.", "<command-name>/x</command-name>", "迁移 🙂",
    "a\r\nb\0c",
    "\u2028", '"quoted \\" text"', "*** End Patch", "Process exited with code 1\nOutput:\nx", "word " * 400,
]  # fmt: skip
texts = st.sampled_from(TRICKY) | st.text(max_size=30)
words = st.text("abc /.迁", min_size=1, max_size=8).map(lambda text: f"x{text}x")
files = words.map(lambda name: "/w/" + name.replace("/", ""))
lines = words.map(lambda text: text + "\n")
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | texts,
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)
edits = st.builds(Edit, files, words, words.map(lambda text: text + "!"))
calls = st.one_of(
    st.builds(Shell, words).map(as_call),
    st.builds(Read, files).map(as_call),
    st.builds(Write, files, lines).map(as_call),
    edits.map(as_call),
    st.lists(edits, min_size=2, max_size=3).map(
        lambda each: ToolCall("apply_patch", {"input": "…"}, ToolKind.EDIT, tuple(each))
    ),
    st.builds(
        ToolCall, st.sampled_from(["", "a.b c", "n" * 90, "查询", "lookup"]), st.dictionaries(words, values, max_size=2)
    ),
)
images = st.lists(st.sampled_from([PIXEL, Image("image/png", ""), Image("application/pdf", "AAAA")]), max_size=2).map(
    tuple
)
times = st.none() | st.integers(START_MS, 4_000_000_000_000)
call_ids = st.sampled_from(["", "call_0", "toolu_01", "é" * 70])
turns = st.one_of(
    st.builds(Turn, st.sampled_from([Kind.USER, Kind.COMPACTION]), st.just(""), texts, times, images=images),
    st.builds(
        Turn,
        st.sampled_from([Kind.ASSISTANT, Kind.ASSISTANT, Kind.REASONING, Kind.INJECTED]),
        st.just(""),
        texts,
        times,
    ),
    st.builds(Turn, st.just(Kind.TOOL_CALL), st.just(""), time_ms=times, call=calls, call_id=call_ids),
    st.builds(
        Turn,
        st.just(Kind.TOOL_RESULT),
        st.just(""),
        texts,
        times,
        call_id=call_ids,
        failed=st.booleans(),
        images=images,
    ),
)


def prepared(source, now_ms, tokens=inf, takes_result_images=True):
    for number, turn in enumerate(source):
        turn.origin = f"other:{number}"
    losses = Losses()
    destination = Destination(root="", default_context_tokens=0, takes_result_images=takes_result_images)
    attachments = Attachments(losses, destination)
    fitter = Fitter(Room(tokens, inf), losses, Digest(), attachments)
    fitter.take(MessageBuilder(losses, attachments, lambda: False).build(source))
    fitter.make_room(Room(0, 0))
    finisher = Finisher(losses, START_MS, now_ms)
    note = Prompt(Turn(Kind.INJECTED, "", "From elsewhere.", origin=FILLER))
    return [finisher.finish(message) for message in [note, *fitter.result()]], losses


def flat(messages):
    return [turn for message in messages for turn in message.turns()]


@settings(max_examples=300)
@given(st.lists(turns, max_size=25), st.sampled_from([inf, 4000, 1000]))
def test_the_result_is_legal_and_lacks_exactly_the_reported_losses(source, tokens):
    now_ms = START_MS + 10**9
    messages, losses = prepared(source, now_ms, tokens)
    result = flat(messages)
    uses = [use for message in messages if isinstance(message, Reply) for use in message.uses]

    assert all(turn.text.strip() or turn.call or turn.images for turn in result)
    assert len({use.call.call_id for use in uses}) == len(uses)
    for use in uses:
        assert re.fullmatch(r"[\w-]{1,40}", use.call.call_id, re.ASCII)
        assert re.fullmatch(r"[\w-]{1,64}", use.call.call.name, re.ASCII)
        assert use.result.call_id == use.call.call_id
        assert len(use.call.call.actions) <= 1
    moments = [turn.time_ms for turn in result]
    assert moments == sorted(moments)
    assert moments[-1] < now_ms

    kept = {turn.origin for turn in result} - {FILLER}
    says_something = [
        turn for turn in source if turn.body.strip() or turn.images or turn.kind.startswith(("tool", "reas", "inj"))
    ]
    dropping = (LossKind.REASONING, LossKind.INJECTED, LossKind.ORPHAN_RESULT, LossKind.TURN_OMITTED)
    assert len(says_something) - len(kept) == sum(losses[kind] for kind in dropping)
    if not any(turn.images for turn in source) and tokens == 4000:
        assert sum(map(tokens_of, result)) <= tokens * 1.1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "store"),
    [(name, "opencode") for name in ("claude", "codex", "workbuddy", "opencode")] + [("opencode", "opencode-2x")],
)
def test_it_survives_each_writer_and_its_reader(home, env, agent, store, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    workspace, writer = str(World(home, store).shop), AGENTS[agent].writer()
    destination = writer.destination(env, workspace, None, None)

    def essence(turn):
        what = turn.text
        if turn.call:  # Codex reads files with its shell.
            is_read = agent == "codex" and turn.call.kind in (ToolKind.READ, ToolKind.SHELL)
            what = "read or run" if is_read else turn.call.actions or repr(turn.call.input)
        return turn.kind, turn.origin, what, turn.images, turn.failed

    @given(st.lists(turns, max_size=14), st.integers(1, 14))
    def holds(source, split):
        messages, _ = prepared(source, env.now_ms(), takes_result_images=destination.takes_result_images)
        written = writer.plan_new(env, destination, draft_of(messages[:split], workspace))
        apply_changes(env, written.changes)
        reference = f"{agent}:{written.id}"
        if messages[split:]:
            more = writer.plan_append(env, destination, locate(env, reference), draft_of(messages[split:], workspace))
            apply_changes(env, more.changes)
        conversation = open_conversation(locate(env, reference))
        for view in (list(conversation.history()), list(conversation.context())):
            assert Counter(map(essence, view)) == Counter(map(essence, flat(messages)))
            assert [t.origin for t in view if t.kind is not Kind.TOOL_RESULT] == [
                t.origin for t in flat(messages) if t.kind is not Kind.TOOL_RESULT
            ]
        assert not conversation.damage.notes

    holds()
