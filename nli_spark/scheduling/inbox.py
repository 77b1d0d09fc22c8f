"""The input of `predict`: which files have changed or are still being written, and what their rows are."""

import glob
import hashlib
import os
import stat
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.discovery import EssayFile, essay_files
from nli_spark.corpus.metadata import sheet_state
from nli_spark.corpus.reading import EssayReader, read_essays
from nli_spark.corpus.schema import READ_SCHEMA
from nli_spark.model.model import Model
from nli_spark.scheduling.index import is_erased
from nli_spark.scheduling.ledger import Attempt
from nli_spark.scheduling.rows import IDENTITY, INPUT_ORDER, concatenated, conformed, schema_of, where
from nli_spark.scheduling.tables import read_batches, write_table
from nli_spark.spark.runner import Runner
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.parts import write_parts

# A row of the input without its text. The `weight` of an unreadable file is the texts that it probably holds.
_ROW = (*IDENTITY, "problem", "weight")
_ROWS_NAME = "input.parquet"
_STAMPS_NAME = "files.json"
# With one of these before its recorded stamp, a file is read again in the next run.
_UNREADABLE, _UNFINISHED = "unreadable-", "unfinished-"
_MOST_BYTES_IN_TASK = 128_000_000  # A task holds its file whole, several times over.
_TEXTS_IN_PART = 1000

# A file is finished once nothing was written to it for this long, and no program has it open for writing.
_QUIET_SECONDS = 1.0
# Another user's programs cannot be seen, so their files must be quiet for longer.
_QUIET_SECONDS_OF_OTHERS = 10.0
# An editor may hold a file open for days, so that counts only for a file that has changed this lately.
_RECENT_SECONDS = 600


class Inbox:
    """The files of the input, beside the record that the previous run kept of them.

    A record is the rows of all files, and each file's stamp with the number of erased texts in it.
    """

    def __init__(self, model: Model, attempt: Attempt) -> None:
        self._model, self._attempt = model, attempt
        self.texts = attempt.staged / "texts"  # the changed files' texts and hashes, as Parquet parts
        essays = model.settings.essays
        # The setup is what all files' rows depend on. Each file's stamp has its own encoding.
        reading = essays.model_dump(mode="json", exclude={"encoding", "encodings"})
        self.setup = fingerprint(model.fingerprint, reading, sheet_state(essays), model.settings.undetermined)
        # The previous run's record holds while its results stand and the setup is the same.
        self._has_record = attempt.is_intact and attempt.run.setup == self.setup
        # The stamp of each file that it read, with the number of that file's erased texts.
        self._known = (attempt.previous_folder / _STAMPS_NAME).read_json() if self._has_record else {}

        self.files = essay_files(essays)
        self._stamps = {file.source: _stamp(file) for file in self.files}
        self.erased = Counter({source: self._known.get(stamp, 0) for source, stamp in self._stamps.items()})
        self.changed_files = [file for file in self.files if self._stamps[file.source] not in self._known]
        self.unfinished_files: list[str] = []
        # `read` decides this again, since a file with a new stamp may still have the same rows.
        self.is_unchanged = self._has_record and self._known.keys() == set(self._stamps.values())

    @property
    def record_folder(self) -> Location:
        """An unchanged input adds no run, so the previous run's record goes on."""
        return self._attempt.previous_folder if self.is_unchanged else self._attempt.folder

    def read(self, runner: Runner) -> pa.Table:
        """Read the changed files, store the new record, and give the rows of all files but the erased."""
        rows = self._changed_rows(runner)
        erased = is_erased(rows, set(self._attempt.run.erased))
        self.erased.update(rows["source"].filter(erased).to_pylist())
        rows = where(rows, pc.invert(erased))
        # An unfinished file keeps the rows that it had before.
        kept = [*self._stamps.keys() - {file.source for file in self.changed_files}, *self.unfinished_files]
        stored = read_batches(self._attempt.previous_folder / _ROWS_NAME, _ROW) if self._has_record else ()
        earlier = concatenated(stored, _ROW)
        rows = pa.concat_tables([_of_files(earlier, kept), rows]).sort_by(INPUT_ORDER)
        self.is_unchanged = self._has_record and rows.equals(earlier)
        if not self.is_unchanged:
            write_table(self.record_folder / _ROWS_NAME, _ROW, [rows])
        stamps = {stamp: self.erased[source] for source, stamp in self._stamps.items()}
        (self.record_folder / _STAMPS_NAME).write_json(stamps)
        return rows

    def _changed_rows(self, runner: Runner) -> pa.Table:
        """Those of the changed files that are finished. Files that must be read again get a marked stamp."""
        changed = self.changed_files
        # A large file that still cannot be read is no reason to start Spark again.
        if fresh := [file for file in changed if _UNREADABLE + self._stamps[file.source] not in self._known]:
            size = sum(file.entry.size for file in fresh)
            runner.choose(size, self._model.scoring_annotator.bytes_a_second)
        rows = _read_texts(changed, runner, self._model, self.texts)
        self.unfinished_files = _still_being_written(changed)
        rows = _of_files(rows, {file.source for file in changed}.difference(self.unfinished_files))
        # A problem with no row number is that of a whole file, such as a permission or a connection.
        # It can be put right without a change to the file.
        unreadable = rows.filter(pc.and_(rows["problem"].is_valid(), rows["row"].is_null()))
        for source in set(unreadable["source"].to_pylist()):
            self._stamps[source] = _UNREADABLE + self._stamps[source]
        for source in self.unfinished_files:
            self._stamps[source] = _UNFINISHED + self._stamps[source]
        return rows


def _read_texts(files: list[EssayFile], runner: Runner, model: Model, target: Location) -> pa.Table:
    """Write the files' texts and their hashes to `target` as Parquet parts, and give their rows.

    Tasks read what tables they can. The driver streams the other files, and says why one cannot be read.
    """
    essays = model.settings.essays
    parts: list[pa.Table] = []
    tables = [file for file in files if file.layout == "table" and 0 < file.entry.size <= _MOST_BYTES_IN_TASK]
    # Only the driver can report what a sheet or a filter leaves out.
    if runner.on_spark and tables and not (essays.metadata or essays.where):
        _read_in_tasks(tables, runner, model, target)
        parts = list(runner.map_batches(partial(conformed, columns=_ROW), target))
        done = {source for rows in parts for source in pc.unique(rows["source"]).to_pylist()}
        files = [file for file in files if file.source not in done]

    def batches() -> Iterator[pa.RecordBatch]:
        for texts in map(_hasher(model, files), read_essays(essays, files, model.conllu_layers)):
            parts.append(conformed(texts, _ROW))
            yield texts

    if files:
        write_parts(batches(), target)
    return concatenated(parts, _ROW)


def _read_in_tasks(files: list[EssayFile], runner: Runner, model: Model, target: Location) -> None:
    from nli_spark.spark.jvm import from_arrow_schema

    file_at = {file.entry.location.uri: file for file in files}
    read_copy = partial(EssayReader(model.settings.essays, files).batches, layers=model.conllu_layers)
    with_hashes = _hasher(model, files)

    def read(contents: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for row in (row for batch in contents for row in batch.to_pylist()):
            if file := file_at.get(row["path"].removeprefix("file:")):
                with TemporaryDirectory() as folder:
                    copy = Path(folder) / file.entry.location.name
                    copy.write_bytes(row["content"])
                    yield from map(with_hashes, read_copy(file, copy))

    lenient = runner.spark.read.options(ignoreMissingFiles="true", ignoreCorruptFiles="true")
    contents = lenient.format("binaryFile").load([file.entry.location.spark_glob for file in files])
    schema = from_arrow_schema(schema_of([*READ_SCHEMA.names, "text_hash", "context_hash"]))
    texts = contents.select("path", "content").mapInArrow(read, schema)
    target.parent.make_private_folder()
    texts.write.option("maxRecordsPerFile", _TEXTS_IN_PART).parquet(target.spark_uri)


def _of_files(rows: pa.Table, sources: Iterable[str]) -> pa.Table:
    return where(rows, pc.is_in(rows["source"], pa.array(list(sources), pa.string())))


def _stamp(file: EssayFile) -> str:
    """A digest that changes with the file's content, even if its size and time are put back."""
    entry = file.entry
    return fingerprint(file.source, entry.size, entry.modified, entry.version, file.encoding, file.labels)


def _still_being_written(files: Sequence[EssayFile]) -> list[str]:
    """The sources of those files that were not finished when they were listed. Call it after reading them.

    The quiet time is counted from the last write, so it has mostly passed by now.
    """
    entries = {file.source: file.entry for file in files if file.entry.version and not file.problem}
    ages = {source: time.time() - min(entry.modified, entry.changed) for source, entry in entries.items()}
    recent = {source for source, age in ages.items() if age < _RECENT_SECONDS}
    open_files = set()
    if recent:
        waits = (_quiet_seconds(entries[source].location) - max(ages[source], 0) for source in recent)
        time.sleep(max(0, *waits))
        open_files = _files_open_for_writing()
    return [
        source
        for source, entry in entries.items()
        if (source in recent and os.path.realpath(entry.location.uri) in open_files)
        # A store serves one version of a file throughout a download, and is slow to ask.
        or ((source in recent or entry.location.is_local) and entry.location.stat() != entry)
    ]


def _quiet_seconds(file: Location) -> float:
    with suppress(OSError):
        if file.is_local and Path(file.uri).stat().st_uid != os.geteuid():
            return _QUIET_SECONDS_OF_OTHERS
    return _QUIET_SECONDS


def _files_open_for_writing() -> set[str]:
    """The paths that Linux shows us. Other systems show none."""
    paths = set()
    for link in map(Path, glob.glob("/proc/[0-9]*/fd/*")):  # noqa: PTH207
        with suppress(OSError):  # The file has been closed, or its process has ended.
            if link.lstat().st_mode & stat.S_IWUSR:
                paths.add(str(link.readlink()))
    return paths


def _hasher(model: Model, files: list[EssayFile]) -> Callable[[pa.RecordBatch], pa.RecordBatch]:
    """Adds `text_hash`, the text's SHA-256, and `context_hash`, a digest of its result's other inputs."""
    limits = fingerprint(model.undetermined)
    # Its size and time stand for the content of a file that cannot be read.
    states = {file.source: (file.entry.size, file.entry.modified) for file in files}

    def with_hashes(texts: pa.RecordBatch) -> pa.RecordBatch:
        digest, text_hashes, context_hashes = cache(fingerprint), [], []
        columns = ["text", "form", "prompt", "proficiency", "source", "row", "problem"]
        for row in texts.select(columns).to_pylist():
            text_hashes.append(hashlib.sha256((row["text"] or "").encode()).hexdigest())
            if row["problem"] is None:
                context_hashes.append(digest(row["form"], row["prompt"], row["proficiency"], limits))
            elif row["row"] is None:
                context_hashes.append(digest(row["problem"], *states[row["source"]]))
            else:
                context_hashes.append(digest(row["problem"]))
        texts = texts.append_column("text_hash", pa.array(text_hashes, pa.string()))
        return texts.append_column("context_hash", pa.array(context_hashes, pa.string()))

    return with_hashes
