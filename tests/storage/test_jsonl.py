import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Struct

from sessionferry.storage import jsonl
from sessionferry.storage.compression import zstd
from sessionferry.storage.decoding import Damage, Decoder
from sessionferry.storage.fields import patch_lines
from sessionferry.storage.jsonl import RecordFile


class Record(Struct):
    text: str


def line(text):
    return b'{"text":"' + text + b'"}\n'


@pytest.fixture(params=["kept", "read again", "in tiny blocks"])
def read(request, tmp_path, monkeypatch):
    if request.param == "read again":
        monkeypatch.setattr(jsonl, "KEEP_RECORDS_BELOW_BYTES", -1)
    if request.param == "in tiny blocks":
        monkeypatch.setattr(jsonl, "CACHED_BYTES", 20)

    def read(content, name="a.jsonl"):
        (tmp_path / name).write_bytes(content)
        damage = Damage()
        file = RecordFile(str(tmp_path / name), Decoder(Record), damage)
        scanned = {}
        for offset, record in file.scan():
            scanned[offset] = record
            file.keep(offset, record)
        assert list(file.fetch(scanned)) == list(scanned.values())
        return [record.text for record in scanned.values()], damage

    return read


@pytest.mark.parametrize(
    ("middle", "texts", "skipped"),
    [
        (b"\n  \r\n", [], 0),
        (b'{"text":"b"}\r\n', ["b"], 0),
        (b"\xef\xbb\xbf" + line(b"b"), ["b"], 0),
        (line(rb"\ud83d alone"), ["\ufffd alone"], 0),
        (line(b"bad \xff byte"), ["bad \ufffd byte"], 0),
        (line("line\u2028separator".encode()), ["line\u2028separator"], 0),
        (b'{"text":"b","n":NaN}\n', ["b"], 0),
        (b"\0" * 500 + line(b"b"), ["b"], 1),
        (b'{"text":"to' + b"\0" * 500 + line(b"b"), ["b"], 1),
        (line("迁".encode())[:11] + b"\n", [], 1),
        (b'{"text":"b"}' + line(b"c"), ["b", "c"], 0),
        (b'{"text":"b"} {"text":"}{"}' + line(b"c"), ["b", "}{", "c"], 0),
        (b'{"text":"to' + line(b"b"), ["b"], 1),
        (b'{"text":"torn","inner":{"text":"no record"}\n', [], 1),
        (b'{"text":\n"b"}\n', [], 2),
        (b'{"text":"b"}' + line(b"c") + line(b"d") + b"\n", ["b", "c", "d"], 0),
        (b'{"text":7}\n[]\nnull\n', [], 3),
        (b'{"text":"b","deep":' + b"[" * 100_000 + b"]" * 100_000 + b"}\n", [], 1),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_damaged_line_costs_that_line_only(read, middle, texts, skipped):
    found, damage = read(line(b"a") + middle + line(b"z"))
    assert (found, len(damage.places)) == (["a", *texts, "z"], skipped)


def test_a_last_line_counts_if_it_is_whole(read):
    assert read(line(b"a") + line(b"z")[:-1])[0] == ["a", "z"]
    found, damage = read(line(b"a") + line(b"z")[:-3])
    assert (found, damage.places) == (["a"], {})
    assert "unfinished last line" in damage.notes[0]


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.zst"])
def test_a_long_line_is_read_and_one_beyond_the_limit_is_skipped(read, monkeypatch, name):
    monkeypatch.setattr(jsonl, "_USUAL_LINE_BYTES", 1000)
    monkeypatch.setattr(jsonl, "MAX_LINE_BYTES", 3 << 20)
    content = line(b"x" * 2_500_000) + line(b"y" * (4 << 20)) + line(b"z")
    found, damage = read(zstd.compress(content) if name.endswith("zst") else content, name)
    assert [len(text) for text in found] == [2_500_000, 1]
    assert damage.notes[0].endswith("skipped a line of 4 MiB")


TRICKY = st.text('{}[]":, \\a', max_size=6)
OBJECTS = st.dictionaries(TRICKY, st.recursive(TRICKY, lambda inner: st.lists(inner) | st.dictionaries(TRICKY, inner)))


@given(OBJECTS, st.sampled_from([None, 1]))
def test_a_whole_record_is_never_cut(record, indent):
    whole = json.dumps(record, indent=indent).encode()
    assert jsonl.records_on(whole) == [(0, whole)]


def test_each_record_on_a_line_is_patched_and_copied(tmp_path):
    path, content = tmp_path / "a.jsonl", b'{"text":"a"}{"text":"b"}{"te'
    path.write_bytes(content)
    assert patch_lines(str(path), {"text": str.upper}).apply_to(content) == b'{"text":"A"}{"text":"B"}{"te'
    assert jsonl.whole_records(str(path)) == (24, b"\n")
