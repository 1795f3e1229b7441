"""A conversation in each export format, piece by piece, so that its size does not matter."""

from __future__ import annotations

from collections.abc import Iterator

from sessionferry.find.transcript import ExportedTurn, Transcript
from sessionferry.render import json, markdown

FORMATS = ("json", "jsonl", "md", "html")


def exported(transcript: Transcript, turns: Iterator[ExportedTurn], format: str, raw: bool = False) -> Iterator[str]:
    if format == "html":
        from sessionferry.render.html_templates import html_document

        transcript.numbering = {}  # Else an edit of only a secret would show no change.
        return html_document(transcript.session, turns)
    if format == "md":
        return markdown.document(transcript.session, turns, raw)
    return json.lines(turns) if format == "jsonl" else _one_object(transcript, turns)


def _one_object(transcript: Transcript, turns: Iterator[ExportedTurn]) -> Iterator[str]:
    """The JSON of `find.transcript.Export`."""
    yield f'{{"session":{json.encoded(transcript.session)},\n"turns":['
    for number, turn in enumerate(turns):
        yield ",\n" if number else "\n"
        yield from json.in_pieces(turn)
    yield f'\n],\n"masked":{transcript.masked},"warnings":{json.encoded(transcript.warnings)}}}\n'
