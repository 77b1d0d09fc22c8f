"""A user's files as a table of texts. They are cut into records here or by Spark, and cleaned in one way.

PySpark is imported only on the way to Spark, as that takes longer than reading a small text does.
"""

from __future__ import annotations

import codecs
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, BinaryIO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nli_spark.corpus.background.records import Cleaner, Tally
from nli_spark.corpus.background.sources import Layout, find_layouts, lacks_codec, unpacked_bytes
from nli_spark.corpus.compression import READ_ERRORS, content_ending, damaged, ending, open_bytes
from nli_spark.corpus.discovery import visible_files
from nli_spark.errors import InputError
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Entry, Location
from nli_spark.storage.parts import write_parts
from nli_spark.storage.stages import Stage, StageCache

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

MIB = 2**20
_SMALL_ROW_GROUPS = {"parquet.block.size": 8 * MIB}  # They let the next stage split a table's files again.
BLOCK_BYTES, _MAX_RECORD_BYTES, _RECORDS_IN_A_BATCH = 8 * MIB, 200_000_000, 256
_DAMAGE = re.compile(
    r"while reading file|FAILED_READ_FILE|hadoop\.io\.compress|not a Parquet file|not read footer"
)
_FAILED_FILE = re.compile(r"while reading file (\S+?)\.\s")


@dataclass
class Reader:
    """Reads the text at `root` once, as rows of TEXTS_SCHEMA. An unknown format is refused at once."""

    runner: Runner
    root: Location
    flag: str  # that names the text, for messages
    cleaner: Cleaner
    wants_tokens: bool = False  # whether a table's `tokens` serve in place of its `text`
    tally: Tally = field(default_factory=Tally)

    def __post_init__(self) -> None:
        self._layouts = find_layouts(self.root, self.flag)
        self.text_bytes = unpacked_bytes(file for files in self._layouts.values() for file in files)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The texts, read in this process."""
        for layout, files in self._layouts.items():
            for file in files:
                name = self._name(file.location)
                for records in self._records(file.location, layout):
                    named = records.append_column("file", pa.repeat(name, len(records)))
                    yield self.cleaner.clean(named, layout.format, layout.namespaces, self.tally)
        self._check()

    def write(self, folder: Location) -> Location:
        """Write the texts as Parquet into this folder, on Spark if the runner says so. Returns the folder."""
        if not self.runner.on_spark:
            write_parts((texts for texts in self.batches() if len(texts)), folder)
            return folder
        copies = folder.parent / "copies"
        for layout, files in self._layouts.items():
            reached = (_within_reach(file, copies / str(number)) for number, file in enumerate(files))
            names = {copy: self._name(file.location) for copy, file in zip(reached, files, strict=True)}
            self._write_on_spark(layout, names, folder)
            copies.delete()
        self._check()
        return folder

    @property
    def broken(self) -> str:
        """The records that were skipped, by cause."""
        return ", ".join(f"{count:,} ({cause})" for cause, count in sorted(self.tally.broken.items()))

    def _name(self, file: Location) -> str:
        return file.relative_to(self.root) or self.root.name

    def _columns(self, types: dict[str, str]) -> dict[str, str]:
        """The columns that serve as `record` and `id`, given a table's types in Arrow's or Spark's words."""
        names = {name.lower(): name for name in types}
        found = {"id": names["id"]} if "id" in names else {}
        if self.wants_tokens and re.fullmatch(r"((list|array)<(\w+: )?){2}string>>", types.get("tokens", "")):
            return found | {"record": "tokens"}
        if "text" in names and re.search(r"^\w*(string|binary)|values=string", types[names["text"]]):
            return found | {"record": names["text"]}
        raise InputError(f"{self.root} has no `text` column of strings, only {', '.join(types)}. Rename one.")

    def _records(self, file: Location, layout: Layout) -> Iterator[pa.RecordBatch]:
        try:
            with file.reading() as path, open_bytes(path) as content:
                if layout.format != "parquet":
                    yield from _cut_records(content, layout.record_end, file)
                    return
                table = pq.ParquetFile(content)
                columns = self._columns({own.name: str(own.type) for own in table.schema_arrow})
                for batch in table.iter_batches(16 * _RECORDS_IN_A_BATCH, columns=list(columns.values())):
                    ids = {"id": batch[columns["id"]].cast(pa.string())} if "id" in columns else {}
                    yield pa.record_batch({"record": batch[columns["record"]], **ids})
        except (*READ_ERRORS, pa.ArrowInvalid) as error:
            raise damaged(file, error) from error

    def _write_on_spark(self, layout: Layout, names: dict[Entry, str], folder: Location) -> None:
        from pyspark.accumulators import AddingAccumulatorParam

        from nli_spark.spark import jvm

        spark, cleaner = self.runner.spark, self.cleaner
        zero: Any = Tally()
        tally = spark.sparkContext.accumulator(Tally(), AddingAccumulatorParam(zero))

        def clean(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            own = Tally()
            yield from (cleaner.clean(records, layout.format, layout.namespaces, own) for records in batches)
            tally.add(own)

        rows = 10_000 if layout.format == "plain" else _RECORDS_IN_A_BATCH
        try:
            with in_small_tasks(spark, sum(file.size for file in names), rows) as task_bytes:
                records = self._records_on_spark(layout, names, task_bytes)
                texts = records.mapInArrow(clean, "id string, line long, text string")
                texts.write.options(**_SMALL_ROW_GROUPS).parquet(folder.spark_uri, mode="append")
        except jvm.ERRORS as error:
            if not _DAMAGE.search(str(error)):
                raise
            named = _FAILED_FILE.search(str(error))  # Spark names the file for some kinds of damage only.
            suspect = next(iter(names.values())) if len(names) == 1 else f"A file of {self.root}"
            raise damaged(_location(named[1]) if named else suspect, "Spark's log has the cause") from error
        self.tally += tally.value

    def _records_on_spark(self, layout: Layout, names: dict[Entry, str], task_bytes: int) -> DataFrame:
        spark, paths = self.runner.spark, [file.location.spark_glob for file in names]
        if layout.format == "parquet":
            table = spark.read.parquet(*paths, mergeSchema=True)
            found = self._columns(dict(table.dtypes))
            ids = ["cast(id as string) as id"] if "id" in found else []
            return table.selectExpr(f"{found['record']} as record", "'' as file", *ids)
        # Hadoop reads each record once if its end is one byte, and no task is smaller than a bzip2 block.
        lines = spark.read.text(paths, lineSep=layout.record_end.decode())
        columns = ["cast(value as binary) as record", "_metadata.file_path as file"]
        if self.cleaner.whole and layout.format == "plain":
            by_split = lines.selectExpr(*columns, "_metadata.file_block_start as split")
            return _with_line_numbers(by_split, names)
        # With a longer end it may read a bzip2 split's first record twice (HADOOP-18321). And gzip cannot be
        # split, while parsing wikitext costs far more than moving it.
        table = lines.selectExpr(*columns)
        endings = {ending(file.location.name) for file in names}
        may_repeat = ".bz2" in endings and len(layout.record_end) > 1
        if may_repeat or (".gz" in endings and layout.format == "dump"):
            table = table.repartition(sum(file.size for file in names) // task_bytes + 1, "record")
        return table.distinct() if may_repeat else table

    def _check(self) -> None:
        tally, root = self.tally, self.root
        for file, unclosed in sorted(tally.open_dumps.items()):
            if unclosed:
                raise damaged(_location(file) if ":/" in file else file, "it does not end with </mediawiki>")
        if tally.broken.total() > tally.articles + tally.outside_sample:
            raise InputError(
                f"Most records of {root} are broken: {self.broken}. "
                "Check its format, and that it is saved as UTF-8."
            )
        if tally.outside_sample and not tally.articles:
            share = self.cleaner.share
            raise InputError(
                f"--sample {share} keeps none of the {tally.outside_sample} articles of {root}. Raise it."
            )
        if not tally.articles:
            raise InputError(f"{root} holds no text: it has no article or line. Give another {self.flag}.")
        if self.broken and self.cleaner.whole:  # A background's stage tells of them, also when it is reused.
            log.warning("Broken records were skipped: %s.", self.broken)


def split_bytes(total: int, cores: int) -> int:
    """A few tasks for each core, none very long, and none smaller than a bzip2 block (HADOOP-18400)."""
    return min(max(total // (4 * cores), MIB), 32 * MIB)


@contextmanager
def in_small_tasks(spark: SparkSession, total_bytes: int, rows: int = _RECORDS_IN_A_BATCH) -> Iterator[int]:
    """In this block, Spark reads files of this total size in tasks of the size that it gives.

    Spark's own sizes suit work that is as quick as reading. They would leave cores idle, and progress at 0%.
    """
    split = split_bytes(total_bytes, spark.sparkContext.defaultParallelism)
    options = {
        "spark.sql.files.maxPartitionBytes": split,
        "spark.sql.files.minPartitionNum": 1,  # More would make the tasks of a small file smaller still.
        "spark.sql.files.openCostInBytes": MIB // 16,
        "spark.sql.execution.arrow.maxRecordsPerBatch": rows,
    }
    with ExitStack() as afterwards:
        for name, value in options.items():
            if (earlier := spark.conf.get(name, None)) is None:
                afterwards.callback(spark.conf.unset, name)
            else:
                afterwards.callback(spark.conf.set, name, earlier)
            spark.conf.set(name, value)
        yield split


def _cut_records(content: BinaryIO, end: bytes, file: Location) -> Iterator[pa.RecordBatch]:
    """Batches of `record` and its number as `line`, cut as Spark's text reader cuts them."""
    rest, seen = content.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8), 0
    while (more := content.read(BLOCK_BYTES)) or rest:
        whole, found, rest = (rest + (more or (b"" if rest.endswith(end) else end))).rpartition(end)
        if len(rest) > _MAX_RECORD_BYTES:
            raise InputError(f"{file} has a line or record of over {_MAX_RECORD_BYTES:,} bytes. Divide it.")
        if found:
            records = pc.split_pattern(pa.array([whole], pa.binary()), end).flatten()
            yield pa.record_batch({"record": records, "line": np.arange(len(records)) + seen + 1})
            seen += len(records)


def _with_line_numbers(table: DataFrame, names: dict[Entry, str]) -> DataFrame:
    """Each line with its file's name and its number. A first reading counts the lines of every split."""
    rows = table.selectExpr("record", "file as path", "split", "monotonically_increasing_id() as row")
    by_location = {Location.parse(file.location.uri): name for file, name in names.items()}
    shifts, seen = [], Counter[str]()
    for own in sorted(rows.groupBy("path", "split").agg({"row": "min", "*": "count"}).collect()):
        shift = seen[own.path] + 1 - own["min(row)"]
        shifts.append((own.path, own.split, by_location[_location(own.path)], shift))
        seen[own.path] += own["count(1)"]
    splits = table.sparkSession.createDataFrame(shifts, "path string, split long, file string, shift long")
    numbered = rows.join(splits.hint("broadcast"), ["path", "split"], "inner")
    return numbered.selectExpr("record", "file", "row + shift as line")


def _within_reach(file: Entry, copy: Location) -> Entry:
    """The file, or an unpacked copy where executors could not open it. Hadoop hides or refuses some names."""
    name, copy = file.location.name, Location(copy.uri + content_ending(file.location.name))
    is_awkward = lacks_codec(file.location) or name.startswith((".", "_")) or ":" in name
    # Work in a shared store is the sign of executors that do not see this disk.
    if not is_awkward and (copy.is_local or not file.location.is_local):
        return file
    with file.location.reading() as path, copy.writing() as draft, draft.open("wb") as target:
        try:
            with open_bytes(path) as content:
                shutil.copyfileobj(content, target)
        except READ_ERRORS as error:
            raise damaged(file.location, error) from error
        return Entry(copy, False, target.tell(), file.modified)


def _location(uri: str) -> Location:
    """From a file's name as Spark reports it."""
    return Location.parse(uri if uri.startswith("file:") else unquote(uri))


def background_stage(settings: Settings, cache: StageCache, runner: Runner) -> Stage:
    """`background.path` as a `table` with the columns `id` and `text`, whose texts have a bounded length."""
    root, share = Location.parse(str(settings.background.path)), settings.background.sample
    files = visible_files(root, "--background")
    cleaner = Cleaner(share, settings.seed if share < 1 else 0)
    runner.choose(unpacked_bytes(files))

    def build(folder: Location) -> dict[str, Any]:
        reader = Reader(runner, root, "--background", cleaner)
        reader.write(folder / "table")
        return {"articles": reader.tally.articles, "broken": reader.broken}

    listing = [(file.location.uri, file.size, file.modified, file.version) for file in files]
    stage = cache.stage("Reading the background", [listing, share, cleaner.seed], build)
    if stage.is_first_use:
        log.info("The background has %s articles or lines.", f"{stage.details['articles']:,}")
        if broken := stage.details["broken"]:
            log.warning("Broken records of the background were skipped: %s.", broken)
    return stage
