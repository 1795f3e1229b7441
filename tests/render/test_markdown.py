"""A Markdown export, as real parsers read it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from sessionferry.find.transcript import ExportedImage, ExportedTurn
from sessionferry.index.records import Session
from sessionferry.render import markdown
from sessionferry.render.markdown_text import as_prose

PIECES = [*"`~#=-|>[]()!\\*_ \t\r", *["\n"] * 6, "\n\n", "    ", "```", "~~~", "````", "- ", "1. ", "> " * 21, "word"]
PIECES += ["<script>", "<!--", "<pre>", "<?", "<![CDATA[", "</div>", "<img src=x>", "<a\nhref=x>", "\n|-|-|\n", "&lt;"]
PIECES += ["[a]: http://a.test", "[a]", "[a](javascript:x)", "[a](java&#115;cript:x)", "![a](http://a.test/p.png)"]
PIECES += [
    "## turn 1: user",
    "## user",
    "# Plan",
    "## Plan",
    "\n---\n",
    "\n===\n",
    "\x1b[31m",
    "``\x1b[0m`",
    "\x0c",
    "\u2028",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
SESSION = Session(
    **dict.fromkeys(Session.__struct_fields__) | {"provider": "claude", "session_id": "s", "file_path": "f"}
)


def parser(preset):
    made = MarkdownIt(preset, {"html": True, "maxNesting": 100})
    made.validateLink = lambda url: True
    return made


def turn(index, text, role, label):
    kind = {"tool": "toolResult"}.get(role, role)
    images = [ExportedImage(label, "")]
    return ExportedTurn(
        turn_index=index, turn_id="t", role=role, kind=kind, text=text, raw_text=text, call_id=label, images=images
    )


@settings(max_examples=400)
@given(TEXTS, st.lists(st.tuples(TEXTS, st.sampled_from(["user", "user", "tool"])), min_size=1, max_size=3))
def test_each_text_stays_in_its_turn_and_stays_text(label, said):
    turns = [turn(index, f"{text} end{index}", role, label) for index, (text, role) in enumerate(said)]
    session = replace(SESSION, title=label or None, workspace_path=label, session_id=f"s{label}")
    document = "".join(markdown.document(session, iter(turns)))
    for preset in ("commonmark", "js-default"):
        definitions = {}
        tokens = parser(preset).parse(document, definitions)
        everything = [*tokens, *(child for token in tokens for child in token.children or ())]
        assert not {token.type for token in everything} & {"html_block", "html_inline", "image"}
        assert not [token for token in everything if "script:" in token.attrs.get("href", "")]
        assert not definitions.get("references")
        starts = [token.map[0] for token in tokens if token.type == "heading_open" and token.tag in ("h1", "h2")]
        assert len(starts) == 1 + len(turns)
        lines = document.split("\n")
        for each, start, end in zip(turns, starts[1:], [*starts[2:], None], strict=True):
            assert lines[start].startswith("## ")
            assert f"end{each.turn_index}" in "\n".join(lines[start:end])


@pytest.mark.parametrize(
    "text",
    [
        "Use `Vec<String>`, see [the docs](https://a.test) and a < b.",
        "1. Run\n   ```html\n   <b>\n   ## no heading\n   ```\n2. Done",
        "| a | b |\n|---|---|\n| `<i>` | [x] |\n\n---\n\n### Notes",
    ],
)
def test_ordinary_markdown_is_kept(text):
    assert as_prose(text) == text


def test_headings_go_below_those_of_the_turns():
    assert as_prose("# Plan #1\n> ## C#\n#### Deep") == "### Plan #1\n> ### C#\n#### Deep"
    assert as_prose("### turn 3: user") is None
