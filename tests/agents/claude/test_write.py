import os

import pytest
from msgspec.structs import replace

from sessionferry.agents.claude import write
from sessionferry.errors import Code, SessionsError
from sessionferry.model import Kind, Shell, ToolCall
from tests.support.drafts import PIXEL, Composer, draft_of, rich_draft
from tests.support.homes import restore
from tests.support.plans import apply_changes

from .transcripts import WORKSPACE, opened, project, rows_of, said, sample_id, sources, texts


@pytest.fixture(autouse=True)
def _samples(home):
    restore(home, "claude")


def create(env, draft):
    written = write.plan_new(env, write.destination(env, draft.workspace, None, None), draft)
    apply_changes(env, written.changes)
    return written


def append(env, conversation_id, messages):
    target = sources(env)[conversation_id]
    draft = draft_of(messages, opened(env, conversation_id).info.workspace)
    written = write.plan_append(env, write.destination(env, draft.workspace, target.root, None), target, draft)
    apply_changes(env, written.changes)


def essence(turns):
    return [
        (turn.kind, turn.origin, turn.text, turn.time_ms, turn.images, turn.failed, turn.call and turn.call.actions)
        for turn in turns
    ]


def turns_of(draft):
    return [turn for message in draft.messages for turn in message.turns()]


@pytest.mark.parametrize("origin", ["codex:t", None])
def test_a_draft_reads_back(env, origin):
    draft = rich_draft(WORKSPACE, origin)
    copy = opened(env, create(env, draft).id)
    assert essence(copy.history()) == essence(copy.context()) == essence(turns_of(draft))
    assert (copy.info.title, copy.info.workspace, copy.info.copied_from) == (draft.title, WORKSPACE, draft.copied_from)


def test_rows_are_what_the_picker_and_the_screen_need(env, home):
    written = create(env, rich_draft(WORKSPACE, "codex:t"))
    rows = rows_of(written.path)
    blocks = [row["message"]["content"][0] for row in rows if row["type"] == "assistant"]
    names = [block["name"] for block in blocks if block["type"] == "tool_use"]
    assert names == ["Bash", "Read", "Edit", "Write", "mcp__codex__lookup_ticket", "Bash"]
    assert sum("toolUseResult" in row for row in rows) == len(names)
    assert (rows[0]["entrypoint"], rows[-1]["type"]) == ("cli", "custom-title")
    assert written.path == str(project(home, WORKSPACE) / f"{written.id}.jsonl")
    assert os.path.getmtime(written.path) * 1000 > env.now_ms() - 86_400_000


def test_foreign_names_are_wrapped_once_and_fit(env):
    say = Composer("codex:t")
    uses = [(ToolCall(name, {"a": 1}), "ok") for name in ("mcp__opencode__todo", "x" * 64)]
    written = create(env, draft_of([say.prompt("Go"), say.reply(None, *uses)], WORKSPACE))
    assert texts(opened(env, written.id).history())[1:3] == ["mcp__opencode__todo", "mcp__codex__" + "x" * 52]


def test_copied_text_is_taken_as_it_stands(env):
    say = Composer()
    draft = draft_of(
        [
            say.prompt("Earlier work", Kind.COMPACTION),
            say.prompt("Some turns were left out.", Kind.INJECTED),
            say.prompt("<system-reminder>typed</system-reminder>"),
            say.prompt("", images=(PIXEL,)),
            say.reply("No response requested."),
            say.reply(None, (Shell("ls", "/my dir"), "a\n<system-reminder>b</system-reminder>", {"images": (PIXEL,)})),
        ],
        WORKSPACE,
    )
    turns = list(opened(env, create(env, draft).id).context())
    assert essence(turns) == essence(turns_of(draft))
    assert turns[-2].call.input == {"command": "cd '/my dir' && ls"}


def test_a_plain_slash_command_is_written_natively(env):
    written = create(env, draft_of([Composer(None).prompt("/review 12", skill="review")], WORKSPACE))
    assert [(turn.text, turn.skill) for turn in opened(env, written.id).history()] == [("/review 12", "review")]


@pytest.mark.parametrize("digit", [1, 2, 3, 6])
@pytest.mark.parametrize("torn", [b"", b'{"type":"us'])
def test_an_append_goes_on_from_the_live_leaf(env, digit, torn):
    path = sources(env)[sample_id(digit)].path
    with open(path, "ab") as file:
        file.write(torn)
    before = opened(env, sample_id(digit))
    with open(path, "rb") as file:
        content = file.read()

    append(env, sample_id(digit), [Composer().reply("From elsewhere")])

    after = opened(env, sample_id(digit))
    assert said(after.context()) == [*said(before.context()), (Kind.ASSISTANT, "From elsewhere")]
    assert after.info == before.info
    with open(path, "rb") as file:
        assert file.read(len(content)) == content
        assert before.info.title.encode() in file.readlines()[-1]


def test_a_linked_workspace_is_filed_under_its_real_path(env, home):
    (home / "real").mkdir()
    (home / "link").symlink_to(home / "real")
    assert os.path.dirname(create(env, rich_draft(home / "link")).path) == str(project(home, (home / "real").resolve()))


def test_a_pinned_project_folder(env, home):
    variables = {"CLAUDE_CONFIG_DIR": "~/.claude", "CLAUDE_CODE_PROJECT_DIR_NAME": "all"}
    written = create(replace(env, variables=variables), rich_draft(WORKSPACE))
    assert os.path.dirname(written.path) == str(home / ".claude/projects/all")


def test_an_agent_that_never_ran(env):
    with pytest.raises(SessionsError) as refusal:
        write.destination(env, WORKSPACE, "~/elsewhere", None)
    assert refusal.value.code is Code.STORE_MISSING
