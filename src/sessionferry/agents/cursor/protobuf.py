"""The protobuf wire format, without a schema: Cursor publishes none, and only a few fields are needed."""

from __future__ import annotations

from sessionferry.storage.decoding import BadRecord

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


class Message:
    def __init__(self, data: bytes) -> None:
        self._numbers: dict[int, int] = {}
        self._bytes: dict[int, list[bytes]] = {}
        position = 0
        while position < len(data):
            key, position = _varint(data, position)
            field, wire_type = divmod(key, 8)
            if wire_type == _VARINT:
                self._numbers[field], position = _varint(data, position)
            elif wire_type == _DELIMITED:
                length, position = _varint(data, position)
                self._bytes.setdefault(field, []).append(data[position : position + length])
                position += length
            elif wire_type in _FIXED_BYTES:
                position += _FIXED_BYTES[wire_type]
            else:
                raise BadRecord("a record that is not protobuf")
        if position > len(data):
            raise BadRecord("a record that is cut off")

    def number(self, field: int) -> int | None:
        return self._numbers.get(field)

    def repeated(self, field: int) -> list[bytes]:
        return self._bytes.get(field, [])

    def single(self, field: int) -> bytes:
        return self._bytes.get(field, [b""])[-1]

    def text(self, field: int) -> str:
        return self.single(field).decode(errors="replace")


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise BadRecord("a record that is cut off")
