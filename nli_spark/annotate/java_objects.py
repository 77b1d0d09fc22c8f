"""The weights of a tagger that Spark NLP saved. Only a folder without our JSON copy of them is read here.

They are a serialized Java object (Java Object Serialization Specification, section 6.4). Reading that as
plain data needs no JVM, which would also run the code of whatever class the stream names. The javaobj
library cannot read Hangul or half an emoji, which taggers' features have.
"""

import io
import struct
from typing import Any

_STREAM_START = b"\xac\xed\x00\x05"
_NULL, _REFERENCE, _CLASS_DESCRIPTION, _OBJECT, _STRING, _ARRAY, _CLASS, _BLOCK, _END = range(0x70, 0x79)
_FIRST_HANDLE = 0x7E0000
_HAS_OWN_WRITER = 0x01
# Java's code for each primitive type, and `struct`'s.
_PRIMITIVES = {"B": "b", "C": "H", "D": "d", "F": "f", "I": "i", "J": "q", "S": "h", "Z": "?"}


def read_perceptron(parts: list[bytes]) -> dict[str, Any]:
    """What our JSON copy would hold. One of the part files has the perceptron, as an array of one object."""
    [[stored]] = [read_object(part) for part in parts if _STREAM_START in part]
    weights = {
        feature: {tag: weight["value"] for tag, weight in scala_map(by_tag).items()}
        for feature, by_tag in scala_map(stored["featuresWeight"]).items()
    }
    return {"tags": stored["tags"], "unambiguous": scala_map(stored["taggedWordBook"]), "weights": weights}


def read_object(content: bytes) -> Any:
    """An object is a dict of its fields, with what its class's own writer added as the list `written`."""
    try:
        return _Stream(content.partition(_STREAM_START)[2]).item()
    except (struct.error, LookupError, TypeError, RecursionError) as error:
        raise ValueError("the stream is damaged") from error


def scala_map(stored: dict[str, Any]) -> dict[str, Any]:
    """A small map has the fields key1, value1 and so on. A larger one writes its entries itself."""
    if "factory" in stored:  # Scala 2.13 writes tuples, and perhaps a mark of their end.
        return {entry["_1"]: entry["_2"] for entry in stored["written"] if "_1" in entry}
    if "written" in stored:
        return dict(zip(stored["written"][::2], stored["written"][1::2], strict=True))
    return {stored[name]: stored[name.replace("key", "value")] for name in stored if name.startswith("key")}


class _Stream(io.BytesIO):
    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._seen: list[Any] = []  # what a later reference may point to

    def item(self) -> Any:
        kind = self._number("B")
        if kind == _REFERENCE:
            return self._seen[self._number("i") - _FIRST_HANDLE]
        if kind == _OBJECT:
            return self._object()
        if kind == _STRING:
            return self._remembered(self._string())
        if kind == _CLASS_DESCRIPTION:
            return self._class()
        if kind == _CLASS:
            return self._remembered(self.item())
        if kind == _ARRAY:
            self.item()  # its class
            items = self._remembered([])
            items += [self.item() for _ in range(self._number("i"))]
            return items
        if kind == _BLOCK:
            return self.read(self._number("B"))
        return {_NULL: None, _END: _END}[kind]

    def _class(self) -> list[tuple[dict[str, str], int]]:
        """For each ancestor and then the class itself: its fields' types, and whether it has a writer."""
        _name, _version, flags = self._string(), self._number("q"), self._number("B")
        lineage, types = self._remembered([]), {}
        for _ in range(self._number("H")):
            kind = chr(self._number("B"))
            name = self._string().rpartition("$")[2]  # Scala puts the class's name before a private field's.
            types[name] = kind if kind in _PRIMITIVES else self.item()
        self._until_end()
        lineage += [*(self.item() or []), (types, flags & _HAS_OWN_WRITER)]
        return lineage

    def _object(self) -> dict[str, Any]:
        lineage = self.item()
        fields = self._remembered({})
        for types, has_own_writer in lineage:
            for name, kind in types.items():
                fields[name] = self._number(_PRIMITIVES[kind]) if kind in _PRIMITIVES else self.item()
            if has_own_writer:
                fields["written"] = self._until_end()
        return fields

    def _until_end(self) -> list[Any]:
        return [item for item in iter(self.item, _END) if not isinstance(item, bytes)]

    def _string(self) -> str:
        """Java writes each of UTF-16's units by itself, and NUL as two bytes."""
        units = self.read(self._number("H")).replace(b"\xc0\x80", b"\0").decode(errors="surrogatepass")
        return units.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")

    def _number(self, code: str) -> Any:
        return struct.unpack(f">{code}", self.read(struct.calcsize(f">{code}")))[0]

    def _remembered(self, item: Any) -> Any:
        self._seen.append(item)
        return item
