"""From records to turns."""

from sessionferry.agents.interface import Conversation
from sessionferry.agents.kit import provenance
from sessionferry.model import Info, Kind, Turn
from sessionferry.storage.decoding import Damage
from sessionferry.storage.jsonl import RecordFile
from tests.agents.minimal.records import RECORD, TOOLS, WRAPPERS


class Transcript(Conversation):
    def __init__(self, source):
        self._path, self.damage, self.info = source.path, Damage(), Info()
        for record in self._records():
            self.info.workspace = self.info.workspace or record.cwd
            self.info.copied_from = self.info.copied_from or record.copied_from
            if record.type == "title":
                self.info.title = record.text

    def history(self):
        for record in self._records():
            if turn := _turn_of(record):
                turn.id, turn.time_ms = record.id, record.time
                yield provenance.restore(turn, record.mark)

    def _records(self):
        return (record for _, record in RecordFile(self._path, RECORD, self.damage).scan())


def open(source):
    return Transcript(source)


def _turn_of(record):
    match record.type:
        case "prompt":
            typed = record.text if record.mark else WRAPPERS.strip(record.text)
            return Turn(Kind.USER, "", typed) if typed else Turn(Kind.INJECTED, "", record.text)
        case "reply":
            return Turn(Kind.ASSISTANT, "", record.text)
        case "call":
            return TOOLS.turn(TOOLS.call(record.tool, record.input), record.call_id)
        case "result":
            return Turn(Kind.TOOL_RESULT, "", record.text, call_id=record.call_id, failed=record.failed)
    return None
