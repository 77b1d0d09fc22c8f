"""From the records that a file is cut into, to texts: parsed, sampled, cleaned and of bounded length."""

import hashlib
import html
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.background.wikitext import BrokenRecordError, prose
from nli_spark.errors import InputError

Format = Literal["dump", "cirrus", "doc", "json", "parquet", "plain"]

TEXTS_SCHEMA = pa.schema({"id": pa.string(), "line": pa.int64(), "text": pa.string()})
MAX_TEXT_CHARACTERS = 10_000
_BREAKS = ("\n", ". ", "。", " ")
# A record that holds more than one of these has swallowed articles that lost their ends.
_STARTS: dict[Format, bytes] = {"dump": b"<page>", "doc": b"<doc id="}
# MediaWiki itself allows a page 2 MiB.
MAX_PAGE_BYTES = 16 * 2**20
_DOC_START = re.compile(r"<doc\b([^\n]*)>[ \t\r]*\n")
_ATTRIBUTE = re.compile(r'(\w+)="([^"]*)"')
_CIRRUS_ID = re.compile(rb'"_id"\s*:\s*"?([\w-]+)')
_CIRRUS_NOTES = "  ^ "  # A page's footnotes follow its text, each after this.
# WikiExtractor lets these through.
_STRAY_TAG = re.compile(r"</?(?:br|nowiki|poem|ref|samp|templatestyles|onlyinclude)\b[^<>\n]*>")


class Article(NamedTuple):
    id: str | None
    text: str  # from a dump, it is still wikitext


@dataclass
class Tally:
    articles: int = 0  # those that were kept
    outside_sample: int = 0
    broken: Counter[str] = field(default_factory=Counter)  # by cause
    open_dumps: Counter[str] = field(default_factory=Counter)  # for each file, its starts less its ends

    def __iadd__(self, other: "Tally") -> "Tally":
        self.articles += other.articles
        self.outside_sample += other.outside_sample
        self.broken.update(other.broken)
        self.open_dumps.update(other.open_dumps)
        return self


@dataclass(frozen=True)
class Cleaner:
    share: float = 1.0
    seed: int = 0
    whole: bool = False  # one text for each article or line, empty ones too, under its own id

    def clean(
        self, records: pa.RecordBatch, format: Format, namespaces: frozenset[str], tally: Tally
    ) -> pa.RecordBatch:
        """Rows of TEXTS_SCHEMA from a batch of `record` and `file`, which may have `line` or `id`."""
        if self.whole and format == "plain":
            tally.articles += len(records)
            return _numbered_lines(records)
        content = records["record"]
        if pa.types.is_nested(content.type):  # the sentences and tokens of `annotate`
            lines = pa.ListArray.from_arrays(content.offsets, pc.binary_join(content.values, " "))
            content = pc.binary_join(lines, "\n")
        row_ids = records["id"].to_pylist() if "id" in records.column_names else [None] * len(records)
        rows = zip(content.cast(pa.binary()).to_pylist(), records["file"].to_pylist(), row_ids, strict=True)
        texts = []
        for record, file, row_id in rows:
            if format == "dump":
                tally.open_dumps[file] += record.count(b"<mediawiki") - record.count(b"</mediawiki>")
            if format in _STARTS and (starts := record.count(_STARTS[format])) > 1:
                tally.broken["no closing tag"] += starts - 1
            try:
                article = _PARSERS[format](record) if record and record.strip() else None
                if self.whole and format == "parquet":
                    article = Article(row_id, article.text if article else "")
                if article:
                    texts += self._texts(article, namespaces if format == "dump" else None, tally)
            except BrokenRecordError as error:
                tally.broken[str(error)] += 1
        return pa.RecordBatch.from_pylist(texts, TEXTS_SCHEMA)

    def _texts(
        self, article: Article, namespaces: frozenset[str] | None, tally: Tally
    ) -> list[dict[str, str]]:
        name = article.id or hashlib.blake2b(article.text.strip().encode(), digest_size=8).hexdigest()
        # By a hash, so that neither the order of the files nor their splitting matters.
        digest = hashlib.blake2b(f"{self.seed} {name}".encode(), digest_size=8).digest()
        if int.from_bytes(digest) >= self.share * 2**64:
            tally.outside_sample += 1
            return []
        text = article.text.replace("\r\n", "\n") if namespaces is None else prose(article.text, namespaces)
        texts = {name: text} if self.whole else {f"{name}-{n}": own for n, own in enumerate(pieces(text))}
        tally.articles += bool(texts)
        return [{"id": own_id, "text": own} for own_id, own in texts.items()]


def pieces(text: str, most: int = MAX_TEXT_CHARACTERS) -> Iterator[str]:
    """Cut between paragraphs, or failing that between sentences, between words, or anywhere."""
    start = 0
    while start < len(text):
        end = start + most
        if end < len(text):
            found = ((text.rfind(mark, start, end), mark) for mark in _BREAKS)
            end = next((position + len(mark) for position, mark in found if position > start), end)
        if piece := text[start:end].strip():
            yield piece
        start = end


def _numbered_lines(records: pa.RecordBatch) -> pa.RecordBatch:
    try:
        texts = pc.utf8_rtrim(records["record"].cast(pa.string()), "\r")
    except pa.ArrowInvalid:
        rows = records.to_pylist()
        file = next(row["file"] for row in rows if "\ufffd" in row["record"].decode(errors="replace"))
        raise InputError(f"{file} is not text in UTF-8. Convert it, for instance with iconv.") from None
    ids = pc.binary_join_element_wise(records["file"], records["line"].cast(pa.string()), ":")
    return pa.record_batch([ids, records["line"], texts], schema=TEXTS_SCHEMA)


def _dump_page(record: bytes) -> Article | None:
    """None for a redirect, a page of another namespace, and what follows the last page."""
    start = record.rfind(b"<page>")
    if start < 0:
        if b"</mediawiki>" not in record:
            raise BrokenRecordError("not well-formed XML")
        return None
    if len(record) - start > MAX_PAGE_BYTES:
        raise BrokenRecordError(f"larger than {MAX_PAGE_BYTES >> 20} MiB")
    try:
        # A record begins at its <page>, so it can declare no entities to expand.
        page = ElementTree.fromstring(record[start:] + b"</page>")
    except ElementTree.ParseError:
        raise BrokenRecordError("not well-formed XML") from None
    wikitext = page.findtext("revision[last()]/text") or ""
    is_redirect = page.find("redirect") is not None or wikitext.lstrip()[:9].upper() == "#REDIRECT"
    is_wikitext = page.findtext("revision[last()]/model", "wikitext").strip() == "wikitext"
    if is_redirect or not is_wikitext or page.findtext("ns", "0").strip() != "0":
        return None
    return Article(page.findtext("id"), wikitext)


def _extracted_doc(record: bytes) -> Article | None:
    content = _decoded(record)
    if not content.strip():
        return None
    starts = list(_DOC_START.finditer(content))
    if not starts:
        raise BrokenRecordError("no <doc> line")
    attributes = dict(_ATTRIBUTE.findall(starts[-1][1]))
    body = content[starts[-1].end() :]
    return Article(attributes.get("id"), _extracted_text(body, attributes.get("title")))


def _cirrus_page(record: bytes) -> Article | None:
    """The rest of a line that names a page, and a line that holds it. None for what is no article."""
    action, _, page = record.partition(b"\n")
    fields, text = _json_text(page, default_text="")
    if fields.get("namespace") != 0:
        return None
    named = _CIRRUS_ID.search(action)
    return Article(named[1].decode() if named else None, text.partition(_CIRRUS_NOTES)[0])


def _json_line(record: bytes) -> Article:
    fields, text = _json_text(record)
    if {"url", "title"} <= fields.keys():
        text = _extracted_text(text, str(fields["title"]))
    return Article(None if fields.get("id") is None else str(fields["id"]), text)


def _plain_text(record: bytes) -> Article:
    return Article(None, _decoded(record))


def _json_text(line: bytes, default_text: str | None = None) -> tuple[dict[str, Any], str]:
    try:
        fields = json.loads(_decoded(line))
        text = (fields["text"] if default_text is None else fields.get("text", default_text)) or ""
        text.encode()  # JSON can spell half a surrogate pair, which Arrow refuses.
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        raise BrokenRecordError("not a JSON object with a `text`") from None
    return fields, text


def _decoded(record: bytes) -> str:
    try:
        return record.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BrokenRecordError("not UTF-8") from None


def _extracted_text(body: str, title: str | None) -> str:
    first, _, rest = body.lstrip().partition("\n")
    return _STRAY_TAG.sub(" ", html.unescape(rest if first.strip() == title else body))


_PARSERS: dict[Format, Callable[[bytes], Article | None]] = {
    "dump": _dump_page,
    "cirrus": _cirrus_page,
    "doc": _extracted_doc,
    "json": _json_line,
    "parquet": _plain_text,
    "plain": _plain_text,
}
