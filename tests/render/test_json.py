from sessionferry.find.transcript import ExportedImage, ExportedTurn
from sessionferry.render import json


def test_a_huge_turn_comes_in_pieces_that_spell_the_same(monkeypatch):
    text = 'a "quoted"\\ line\n\x1b\x9b 迁移 🙂'
    images = [ExportedImage("image/png", "AAAA")]
    turn = ExportedTurn(
        turn_index=3, turn_id="", role="tool", kind="toolResult", text=text, raw_text=text, images=images
    )
    monkeypatch.setattr(json, "_PIECE", 4)
    pieces = list(json.in_pieces(turn))
    assert "".join(pieces) == json.encoded(turn)
    assert not any("quoted" in piece for piece in pieces)
