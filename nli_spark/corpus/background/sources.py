"""Which format each file of a background has. Names say too little (wiki_00), so its start decides."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from nli_spark.corpus.background.records import Format
from nli_spark.corpus.background.wikitext import hidden_namespaces
from nli_spark.corpus.compression import content_ending
from nli_spark.corpus.listing import is_documentation, report_passed_over
from nli_spark.corpus.reach import damaged, within_reach
from nli_spark.runtime.errors import InputError
from nli_spark.runtime.storage import Entry, Location

_HEAD_BYTES = 32_768
_DUMP_COMPANION = re.compile(r"multistream-index|(md5|sha1)sums|^dumpstatus\.json")
_OTHER_ENDINGS = {".csv", ".tsv", ".conllu", ".html", ".xml", ".tar", ".zip", ".7z", ".pdf"}
_FORMAT_STARTS: dict[Format, re.Pattern[bytes]] = {
    "parquet": re.compile(rb"PAR1\x15"),
    "dump": re.compile(rb"(<\?xml[^>]*>\s*)?<mediawiki\b"),
    "doc": re.compile(rb"<doc\b"),
    "json": re.compile(rb'\{\s*"'),
}
_FORMATS = "a MediaWiki dump, WikiExtractor's output, Parquet, JSON Lines or plain text in UTF-8"


@dataclass(frozen=True)
class Source:
    """Files that are read alike."""

    format: Format
    files: list[Entry]
    namespaces: frozenset[str]


def find_sources(spark: SparkSession, root: Location, files: list[Entry], scratch: Location) -> list[Source]:
    """Group the files by format. Those that executors could not open are first copied to `scratch`."""
    namesakes: dict[str, list[Entry]] = defaultdict(list)
    passed_over = []
    for number, file in enumerate(files):
        if file.location != root and (
            is_documentation(file.location) or _DUMP_COMPANION.search(file.location.name)
        ):
            passed_over.append(file)
        elif file.size:
            copy = scratch / f"{number}{content_ending(file.location.name)}"
            # One of thousands of files that differ only in their numbers speaks for all.
            namesakes[re.sub(r"\d+", "0", file.location.name)].append(within_reach(file, copy))
    grouped: dict[tuple[Format, frozenset[str]], list[Entry]] = defaultdict(list)
    for alike in namesakes.values():
        head = _head(spark, alike[0].location)
        if found := _format(alike[0].location, head):
            grouped[found, hidden_namespaces(head.decode(errors="replace"))] += alike
        else:
            passed_over += alike
    if not grouped:
        raise InputError(f"{root} holds no background text that can be read. Give {_FORMATS}.")
    report_passed_over(passed_over, root, "they are not background text")
    return [Source(found, alike, namespaces) for (found, namespaces), alike in grouped.items()]


def _format(file: Location, head: bytes) -> Format | None:
    start = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    for name, pattern in _FORMAT_STARTS.items():
        if pattern.match(start):
            return name
    if content_ending(file.name) in {".json", ".jsonl", ".ndjson"}:
        return "json"
    # A stray NUL does not make a file binary.
    is_binary = head.count(0) > max(8, len(head) // 1000)
    return None if is_binary or content_ending(file.name) in _OTHER_ENDINGS else "plain"


def _head(spark: SparkSession, file: Location) -> bytes:
    """The first bytes, decompressed, without fetching the rest from a store."""
    jvm: Any = spark._jvm
    hadoop, configuration = jvm.org.apache.hadoop, spark._jsparkSession.sessionState().newHadoopConf()
    path = hadoop.fs.Path(file.spark_uri)
    try:
        stream = path.getFileSystem(configuration).open(path)
        try:
            codec = hadoop.io.compress.CompressionCodecFactory(configuration).getCodec(path)
            stream = codec.createInputStream(stream) if codec else stream
            return bytes(stream.readNBytes(_HEAD_BYTES))
        finally:
            stream.close()
    except Py4JJavaError as error:
        raise damaged(file, error.java_exception.getMessage()) from error
