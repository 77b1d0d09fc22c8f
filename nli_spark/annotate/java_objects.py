"""Java's serialized objects, parsed as plain data: the part of the format that a tagger's weights use.

Java itself would run the code of whatever class the stream names. The javaobj library cannot read Hangul or
half an emoji, which taggers' features have. See the Java Object Serialization Specification, section 6.4.
"""

import io
import struct
from dataclasses import dataclass, field
from typing import Any

STREAM_START = b"\xac\xed\x00\x05"
_NULL, _REFERENCE, _CLASS_DESCRIPTION, _OBJECT, _STRING, _ARRAY, _CLASS, _BLOCK, _END = range(0x70, 0x79)
_FIRST_HANDLE = 0x7E0000
_HAS_OWN_WRITER = 0x01
_PRIMITIVES = {"B": "b", "C": "H", "D": "d", "F": "f", "I": "i", "J": "q", "S": "h", "Z": "?"}


@dataclass
class JavaObject:
    fields: dict[str, Any] = field(default_factory=dict)
    written: list[Any] = field(default_factory=list)  # the objects that its class's own writer added


@dataclass
class _JavaClass:
    has_own_writer: bool = False
    field_types: dict[str, str] = field(default_factory=dict)
    parent: "_JavaClass | None" = None


def read_object(stream: bytes) -> Any:
    """The stream's first object: a JavaObject, a list, a string or None. A damaged one is a ValueError."""
    try:
        return _Reader(stream.removeprefix(STREAM_START)).read()
    except (struct.error, LookupError, AttributeError, RecursionError) as error:
        raise ValueError("the stream is damaged") from error


def scala_map(stored: JavaObject) -> dict[str, Any]:
    """A small map has the fields key1, value1 and so on. A larger one writes its entries itself."""
    fields = {name.rpartition("$")[2]: value for name, value in stored.fields.items()}
    if "factory" in fields:  # Scala 2.13 writes tuples, and perhaps a mark of their end.
        return {entry.fields["_1"]: entry.fields["_2"] for entry in stored.written if "_1" in entry.fields}
    if stored.written:
        return dict(zip(stored.written[::2], stored.written[1::2], strict=True))
    return {fields[name]: fields[name.replace("key", "value")] for name in fields if name.startswith("key")}


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._stream = io.BytesIO(content)
        self._seen: list[Any] = []  # what a later reference may point to

    def read(self) -> Any:
        kind = self._number("B")
        if kind == _NULL:
            return None
        if kind == _END:
            return _END
        if kind == _REFERENCE:
            return self._seen[self._number("i") - _FIRST_HANDLE]
        if kind == _STRING:
            return self._remembered(self._string())
        if kind == _BLOCK:
            return self._stream.read(self._number("B"))
        if kind == _CLASS_DESCRIPTION:
            return self._class()
        if kind not in (_CLASS, _ARRAY, _OBJECT):
            raise ValueError(f"the stream has an item of type {kind:#x}")
        java_class = self.read()
        if kind == _CLASS:
            return self._remembered(java_class)
        if kind == _ARRAY:
            items = self._remembered([])
            items += [self.read() for _ in range(self._number("i"))]
            return items
        return self._filled(self._remembered(JavaObject()), java_class)

    def _class(self) -> _JavaClass:
        _name, _version = self._string(), self._number("q")
        java_class = self._remembered(_JavaClass(bool(self._number("B") & _HAS_OWN_WRITER)))
        for _ in range(self._number("H")):
            kind, name = chr(self._number("B")), self._string()
            java_class.field_types[name] = kind if kind in _PRIMITIVES else self.read()
        self._until_end()
        java_class.parent = self.read()
        return java_class

    def _filled(self, instance: JavaObject, java_class: _JavaClass) -> JavaObject:
        if java_class.parent:
            self._filled(instance, java_class.parent)
        for name, kind in java_class.field_types.items():
            instance.fields[name] = self._number(_PRIMITIVES[kind]) if kind in _PRIMITIVES else self.read()
        if java_class.has_own_writer:
            instance.written += self._until_end()
        return instance

    def _until_end(self) -> list[Any]:
        return [item for item in iter(self.read, _END) if not isinstance(item, bytes)]

    def _string(self) -> str:
        """Java writes each of UTF-16's units by itself, and NUL as two bytes."""
        units = (
            self._stream.read(self._number("H")).replace(b"\xc0\x80", b"\0").decode(errors="surrogatepass")
        )
        return units.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")

    def _number(self, code: str) -> Any:
        return struct.unpack(f">{code}", self._stream.read(struct.calcsize(f">{code}")))[0]

    def _remembered(self, item: Any) -> Any:
        self._seen.append(item)
        return item
