from hypothesis import given
from hypothesis import strategies as st

from sessionferry.index import chunks
from sessionferry.index.records import TurnRef

TEXTS = st.lists(st.text("aAbB \0\n迁—ßÉİ", max_size=12), min_size=1, max_size=6)


@given(TEXTS, st.sampled_from(["prompts", "replies"]), st.sampled_from([0, 256]), st.lists(TEXTS, max_size=2))
def test_a_chunk_finds_what_a_plain_search_does_and_gives_its_texts_back(texts, shelf, folded_ahead, groups):
    usual, chunks._FOLDED_AHEAD = chunks._FOLDED_AHEAD, folded_ahead
    try:
        packer = chunks.Packer(shelf)
        for index, text in enumerate(texts):
            packer.add(TurnRef(index, "id", None, None, "user"), text)
        (chunk,) = packer.finish()
    finally:
        chunks._FOLDED_AHEAD = usual

    assert [each.decode() for each in chunks.unpack_texts(chunk.originals, chunk.folded)] == texts
    groups = [[term[:2] for term in group[:2]] for group in groups] or [[]]
    expected = [
        index
        for index, text in enumerate(texts)
        if any(all(term.casefold() in text.casefold() for term in group) for group in groups)
    ]
    wanted = [[chunks.fold(term) for term in group if term] for group in groups]
    assert chunks.positions_with(chunk.folded, wanted) == expected
    assert not expected or list(chunks.likely([(1, 1, chunk.folded)], wanted))
    assert [ref.index for ref in chunks.unpack_refs(chunk.refs, expected)] == expected
