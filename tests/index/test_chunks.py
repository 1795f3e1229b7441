from hypothesis import given, settings
from hypothesis import strategies as st

from sessionferry.index import chunks
from sessionferry.index.records import PROSE, SHELVES, TurnRef
from sessionferry.model import ToolCall

TEXT = st.text("aAbBsk_1 .\0\n迁—ßÉİΣ\u212a", max_size=12)


def packed(shelf, texts, call=None):
    packer = chunks.Packer(shelf)
    for index, text in enumerate(texts):
        packer.add(TurnRef(index, "id", None, None, "user"), text, call)
    return packer.pack()


@settings(max_examples=300)
@given(st.lists(TEXT, min_size=1, max_size=6), st.sampled_from(SHELVES), st.data())
def test_a_chunk_finds_what_a_plain_search_does_and_gives_its_texts_back(texts, shelf, data):
    chunk = packed(shelf, texts)
    assert [each.decode() for each in chunks.unpack_texts(chunk.texts)] == texts

    parts = [text[start : start + length] for text in texts for start in range(len(text)) for length in (1, 2, 5)]
    groups = data.draw(st.lists(st.lists(st.sampled_from([*parts, "ab", "ss"]), max_size=2), min_size=1, max_size=2))
    expected = [
        index
        for index, text in enumerate(texts)
        if any(all(term.casefold() in text.casefold() for term in group) for group in groups)
    ]
    wanted = [[chunks.fold(term.swapcase().casefold()) for term in group] for group in groups]
    folded = chunks.folded(chunks.decompressed(chunk.texts), chunk.cased)
    assert chunks.positions_with(chunk.key if shelf in PROSE else folded, wanted) == expected
    assert not expected or chunks.key_test(shelf, wanted)(chunk.key)
    assert [ref.index for ref in chunks.refs_at(chunk.refs, expected)] == expected


def test_the_words_of_tool_text_rule_out_what_is_not_there():
    key = packed("tools", ["Backoff: 3 retries, 迁移"]).key
    for absent in ("backoffs", "back off", "3 tries", "迁徙"):
        assert not chunks.key_test("tools", [[chunks.fold(absent)]])(key), absent


@given(st.dictionaries(TEXT, st.recursive(TEXT | st.integers(), lambda inner: st.lists(inner, max_size=2)), max_size=4))
def test_a_call_is_put_together_again(arguments):
    call = ToolCall("run", arguments)
    assert chunks.unpack_call(packed("tools", [call.as_text()], call).calls, 0, call.as_text()) == call
