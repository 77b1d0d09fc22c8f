"""Which format each file of a background has. Names say too little (wiki_00), so its start decides."""

import re
from collections import defaultdict
from dataclasses import dataclass

from nli_spark.corpus.background.records import Format
from nli_spark.corpus.background.wikitext import hidden_namespaces
from nli_spark.corpus.compression import content_ending
from nli_spark.corpus.listing import is_documentation, report_passed_over
from nli_spark.corpus.model_files import is_language_model
from nli_spark.corpus.reach import first_bytes, within_reach
from nli_spark.errors import InputError
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Entry, Location

_DUMP_COMPANION = re.compile(
    r"multistream-index|(md5|sha\d+)sums?\b|\.(md5|sha\d+)$|^dump(status|runinfo)\.|-all-titles|-siteinfo-",
    re.IGNORECASE,
)
_CHECKSUM_LINE = re.compile(rb"[0-9a-fA-F]{32,128} [ *]\S")
_OTHER_ENDINGS = {".csv", ".tsv", ".conllu", ".html", ".xml", ".tar", ".zip", ".7z", ".pdf", ".sql"}
_FORMAT_STARTS: dict[Format, re.Pattern[bytes]] = {
    "parquet": re.compile(rb"PAR1\x15"),
    "dump": re.compile(rb"(<\?xml[^>]*>\s*)?<mediawiki\b"),
    "doc": re.compile(rb"<doc\b"),
    "cirrus": re.compile(rb'\{"index"\s*:\s*\{[^{}]*\}\s*\}'),
    "json": re.compile(rb'\{\s*"'),
}
_FORMATS = (
    "a MediaWiki or CirrusSearch dump, WikiExtractor's output, Parquet, JSON Lines or plain text in UTF-8"
)


@dataclass(frozen=True)
class Source:
    """Files that are read alike."""

    format: Format
    files: list[Entry]  # where executors can open them
    originals: list[Entry]
    namespaces: frozenset[str]


def find_sources(
    runner: Runner, root: Location, files: list[Entry], scratch: Location, flag: str = "--background"
) -> list[Source]:
    """Group the files by format. Those that executors could not open are first copied to `scratch`."""
    namesakes: dict[str, list[Entry]] = defaultdict(list)
    passed_over, originals = [], {}
    for number, file in enumerate(files):
        if file.location != root and (
            is_documentation(file.location) or _DUMP_COMPANION.search(file.location.name)
        ):
            passed_over.append(file)
        elif file.size:
            copy = scratch / f"{number}{content_ending(file.location.name)}"
            reached = within_reach(file, copy)
            originals[reached.location] = file
            # One of thousands of files that differ only in their numbers speaks for all.
            namesakes[re.sub(r"\d+", "0", file.location.name)].append(reached)
    grouped: dict[tuple[Format, frozenset[str]], list[Entry]] = defaultdict(list)
    models = []
    for alike in namesakes.values():
        head = first_bytes(runner, alike[0].location)
        if is_language_model(head):
            models += alike
            passed_over += alike
        elif found := _format(alike[0].location, head):
            grouped[found, hidden_namespaces(head.decode(errors="replace"))] += alike
        else:
            passed_over += alike
    if models and not grouped:
        raise InputError(
            f"{root} holds a language model, and no text. "
            "Give it as --background-models, or to score_lm as --lm."
        )
    subject = "background text" if flag == "--background" else "text"
    if not grouped:
        raise InputError(f"{root} holds no {subject} that can be read. Give {flag} {_FORMATS}.")
    report_passed_over(passed_over, root, f"they are not {subject}")
    return [
        Source(found, alike, [originals[file.location] for file in alike], namespaces)
        for (found, namespaces), alike in grouped.items()
    ]


def _format(file: Location, head: bytes) -> Format | None:
    start = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    for name, pattern in _FORMAT_STARTS.items():
        if pattern.match(start):
            return name
    if content_ending(file.name) in {".json", ".jsonl", ".ndjson"}:
        return "json"
    # A stray NUL does not make a file binary.
    is_binary = head.count(0) > max(8, len(head) // 1000)
    return (
        None
        if is_binary or _CHECKSUM_LINE.match(start) or content_ending(file.name) in _OTHER_ENDINGS
        else "plain"
    )
