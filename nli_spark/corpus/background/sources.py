"""Which format each file of a text has. Names say too little (wiki_00), so its start decides."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from nli_spark.corpus import compression
from nli_spark.corpus.background.records import Format
from nli_spark.corpus.background.wikitext import hidden_namespaces
from nli_spark.corpus.discovery import is_documentation, report_passed_over, visible_files
from nli_spark.errors import InputError
from nli_spark.storage.location import Entry, Location

_HEAD_BYTES = 32_768
_PACKING_RATIO = 4
# What lies beside a dump, and the annotator in the output of `annotate`.
_COMPANION = re.compile(
    r"multistream-index|(md5|sha\d+)sums?\b|\.(md5|sha\d+)$|\bdump(status|runinfo)\.|-all-titles|-siteinfo-"
    r"|(^|/)_annotator/",
    re.IGNORECASE,
)
# Some toolkits write their format's name, blank lines or comments before the counts.
_ARPA_START = re.compile(rb"(?:\xef\xbb\xbf)?(?:q?i?ARPA)?(?:\s*#[^\n]*\n)*\s*\\data\\\s+ngram\s")
_CHECKSUM_LINE = re.compile(rb"[0-9a-fA-F]{32,128} [ *]\S")
_FORMAT_STARTS: dict[Format, re.Pattern[bytes]] = {
    "parquet": re.compile(rb"PAR1\x15"),
    "dump": re.compile(rb"(<\?xml[^>]*>\s*)?<mediawiki\b"),
    "doc": re.compile(rb"<doc\b"),
    "cirrus": re.compile(rb'\{"index"\s*:\s*\{[^{}]*\}\s*\}'),
    "json": re.compile(rb'\{\s*"[^"\n]*"\s*:'),
}
_ENDS: dict[Format, bytes] = {"dump": b"</page>", "cirrus": b'\n{"index"', "doc": b"</doc>"}
_FORMATS = (
    "a MediaWiki or CirrusSearch dump, WikiExtractor's output, Parquet, JSON Lines or plain text in UTF-8"
)


@dataclass(frozen=True)
class Layout:
    """How some files are read."""

    format: Format
    record_end: bytes
    namespaces: frozenset[str]  # of a dump: those whose links do not show


def find_layouts(root: Location, flag: str) -> dict[Layout, list[Entry]]:
    """The files at or below `root` that hold text, by their layouts. The others are named in the log."""
    namesakes: dict[str, list[Entry]] = defaultdict(list)
    passed_over, refusal = [], f"Give {flag} {_FORMATS}."
    for file in visible_files(root, flag):
        inner = file.location.relative_to(root)
        if inner and (is_documentation(file.location) or _COMPANION.search(inner)):
            passed_over.append(file)
        elif file.size:
            # Where a look is slow, one of the files that differ only in their numbers speaks for all.
            name = file.location.name
            is_at_hand = file.location.is_local and not compression.is_compressed(name)
            namesakes[file.location.uri if is_at_hand else re.sub(r"\d+", "0", name)].append(file)
    layouts: dict[Layout, list[Entry]] = defaultdict(list)
    for alike in namesakes.values():
        name, head = alike[0].location.name, first_bytes(alike[0].location)
        if cause := _why_no_text(name, head):
            passed_over, refusal = passed_over + alike, f"{name} {cause}"
        else:
            layouts[_layout(name, head)] += alike
    subject = "background text" if flag == "--background" else "text"
    if not layouts:
        raise InputError(f"{root} holds no {subject} that can be read. {refusal}")
    report_passed_over(passed_over, root, f"they are not {subject}")
    return layouts


def first_bytes(file: Location) -> bytes:
    """The start of a file, unpacked. The rest stays in its store, if Hadoop has the codec."""
    try:
        if file.is_local or lacks_codec(file):
            with file.reading() as path, compression.open_bytes(path) as content:
                return content.read(_HEAD_BYTES)
        return file.in_store().head(_HEAD_BYTES)
    except compression.READ_ERRORS as error:
        raise compression.damaged(file, error) from error


def lacks_codec(file: Location) -> bool:
    """Hadoop has none for xz, and needs a native library for zstd."""
    return compression.ending(file.name) in {".xz", ".zst"}


def unpacked_bytes(files: Iterable[Entry]) -> int:
    """A guess, for the choice between Spark and this process."""
    return sum(
        file.size * (_PACKING_RATIO if compression.is_compressed(file.location.name) else 1) for file in files
    )


def is_arpa(head: bytes) -> bool:
    return _ARPA_START.match(head) is not None


def _why_no_text(name: str, head: bytes) -> str | None:
    ending, start = compression.content_ending(name), head.removeprefix(b"\xef\xbb\xbf").lstrip()
    if is_arpa(head) or head.startswith(compression.KENLM_BINARY_START):
        return "is a language model. Give it as --background-models, or to score_lm as --lm."
    if head[257:262] == b"ustar" or ending in {".tar", ".tgz", ".zip", ".7z"}:
        return "is an archive. Unpack it, and give its folder."
    if any(pattern.match(start) for pattern in _FORMAT_STARTS.values()):
        return None
    if ending in {".csv", ".tsv", ".conllu", ".xlsx"}:
        return (
            "is a table. Give the output of `nli-spark annotate --essays` on it, or its texts as JSON Lines."
        )
    # A stray NUL does not make a file binary.
    is_binary = head.count(0) > max(8, len(head) // 1000) or head.startswith((b"\xff\xfe", b"\xfe\xff"))
    if is_binary or _CHECKSUM_LINE.match(start) or ending in {".html", ".xml", ".pdf", ".sql"}:
        return f"is not {_FORMATS}."
    return None


def _layout(name: str, head: bytes) -> Layout:
    start = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    is_json = compression.content_ending(name) in {".json", ".jsonl", ".ndjson"}
    found = [format for format, pattern in _FORMAT_STARTS.items() if pattern.match(start)]
    format: Format = found[0] if found else "json" if is_json else "plain"
    line_end = b"\r" if b"\n" not in head and b"\r" in head.rstrip() else b"\n"  # as on old Macs
    return Layout(format, _ENDS.get(format, line_end), hidden_namespaces(head.decode(errors="replace")))
