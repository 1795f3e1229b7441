"""Text, entries and whole conversations as HTML."""

from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessionferry.find.transcript import ExportedImage, ExportedTurn, FileChange
from sessionferry.render.html_entries import diff, entries, image_address
from sessionferry.render.html_text import highlighted, markdown, plain
from tests.support.cli import sessions
from tests.web.support import PIXEL, SECRET, report

PROSE_TAGS = {"p", "br", "hr", "a", "em", "strong", "s", "code", "pre", "span", "blockquote", "ul", "ol", "li"}
PROSE_TAGS |= {"table", "thead", "tbody", "tr", "th", "td", *(f"h{level}" for level in range(1, 7))}
PIECES = [*"<>\"'`[]()!|*#&\n ", "```", "html", "<script>", "<img src=x>", "](", "![", "http://a.test/", "javascript:"]
PIECES += ["[masked:key]", "\n|:-:|\n", "data:image/png;base64,", "&#x6a;", " onclick=", "[a]: "]


def elements(html):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(html)
    return found


def turn(kind, call_id=None, role="tool"):
    return ExportedTurn(turn_id=f"{kind}-{call_id}", role=role, kind=kind, text="", raw_text="", call_id=call_id)


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_no_text_yields_anything_but_prose(text):
    for tag, attributes in elements(markdown(text)):
        assert tag in PROSE_TAGS
        assert attributes.keys() <= {"class", "href", "title", "target", "rel", "start"}
        assert attributes.get("href", "http://").startswith("http://")
    assert {tag for tag, _ in elements(plain(text) + highlighted(text, ["<", "script"]))} <= {"span", "mark"}


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("[notes](docs/notes.md)", '<a title="docs/notes.md">notes</a>'),
        ("![chart](https://a.test/c.png)", 'rel="noopener noreferrer">chart</a>'),
        ("|a|\n|-:|\n|1|", '<td class="to-right">1</td>'),
        ("```python\npass\n```", '<span class="k">pass</span>'),
        ("```unheard-of\n<b>\n```", "<code>&lt;b&gt;\n</code>"),
        ("key [masked:aws-key]", '<span class="masked">[masked:aws-key]</span>'),
        ("\x1b[31mred\u202e", "<p>red\ufffd</p>"),
        ("*" * 200_000, "<pre>***"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_markdown(text, html):
    assert html in markdown(text)


def test_parallel_calls_get_their_own_results_and_an_orphan_stays():
    turns = [turn("user", role="user"), turn("toolCall", "a"), turn("toolCall", "b"), turn("toolResult", "b")]
    turns += [turn("toolResult", "a"), turn("toolResult", "c"), turn("toolCall", "d")]
    assert [(each.turn.turn_id, each.result and each.result.call_id, each.opens_reply) for each in entries(turns)] == [
        ("user-None", None, False),
        ("toolCall-a", "a", True),
        ("toolCall-b", "b", False),
        ("toolResult-c", None, False),
        ("toolCall-d", None, False),
    ]


def test_an_unanswered_call_does_not_hold_back_the_whole_stream():
    turns = iter([turn("toolCall", "a"), *[turn("assistant", role="assistant")] * 1000])
    next(entries(turns))
    assert len(list(turns)) > 700


def test_an_edit_is_a_diff_and_a_new_file_is_all_additions():
    edit = diff(FileChange("a.py", "one\ntwo\nthree", "one\n2\nthree"))
    assert edit.lines == [("same", "one"), ("removed", "two"), ("added", "2"), ("same", "three")]
    assert diff(FileChange("a.py", None, "one\ntwo\n")).lines == [("added", "one"), ("added", "two")]


@pytest.mark.parametrize(("type", "data"), [("image/svg+xml", PIXEL), ("image/png", ""), ("image/png", '"><b>')])
def test_only_a_bitmap_is_shown(type, data):
    assert image_address(ExportedImage(type, data)) is None


def test_an_export_is_one_masked_file_that_loads_nothing(home):
    report(home)
    exported = sessions("export", "report", "--format", "html")
    found = elements(exported.out)
    assert not {tag for tag, _ in found} & {"script", "link", "iframe", "button"}
    addresses = {attributes[name] for _, attributes in found for name in ("src", "href") if name in attributes}
    assert {each for each in addresses if not each.startswith("#")} == {f"data:image/png;base64,{PIXEL}"}
    assert "url(" not in exported.out
    assert "No rule for figures" in exported.out
    assert SECRET not in exported.out
    assert "Masked 1 secret" in exported.err
    assert "style guide" not in exported.out
    assert "style guide" in sessions("export", "report", "--format", "html", "--raw").out
