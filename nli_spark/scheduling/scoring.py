"""Score the new texts: in this process where they are few, and otherwise on Spark."""

import math
import time
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from nli_spark.corpus.plain_arrow import array
from nli_spark.corpus.schema import TEXT_SCHEMA
from nli_spark.model.model import Model
from nli_spark.scheduling.changes import Row
from nli_spark.scheduling.intake import Spool
from nli_spark.scheduling.ledger import Attempt
from nli_spark.scheduling.parquet import read_batches
from nli_spark.scheduling.schema import ANSWER_SCHEMA, ORIGIN, PREDICTION_SCHEMA, PREDICTIONS
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location

_TO_SCORE_SCHEMA = pa.schema([*TEXT_SCHEMA, *ORIGIN])
# Below the first, starting a task costs more than it saves. The second bounds a task's memory.
_FEWEST_CHARACTERS_IN_TASK = 50_000
_MOST_CHARACTERS_IN_TASK = 20_000_000


class NewTexts:
    """Those rows of a spool that are to be scored."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._is_new = bytearray(spool.rows)
        self.characters = 0

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            assert row.position is not None
            self._is_new[row.position] = True
            self.characters += row.characters

    def batches(self) -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in self._spool.batches():
            is_new = self._is_new[start : start + len(batch)]
            start += len(batch)
            if any(is_new):
                yield batch.select(_TO_SCORE_SCHEMA.names).filter(array(is_new, pa.bool_()))


def stage_predictions(
    settings: Settings, runner: Runner, attempt: Attempt, new: NewTexts, model: Model
) -> None:
    if runner.is_worth_spark(model.seconds_for(new.characters)):
        answers = _on_spark(settings, runner, new, model, attempt.scratch)
    else:
        answers = _in_this_process(settings, new, model)
    with attempt.adding_to(PREDICTIONS) as writer:
        for batch in stamped(answers, model.fingerprint, attempt.number):
            writer.write(batch)


def stamped(batches: Iterable[pa.RecordBatch], model: str, run: int) -> Iterator[pa.RecordBatch]:
    """Add the columns that say when, and by what, the rows were made."""
    now = array([time.time_ns() // 1000], pa.int64()).cast(PREDICTION_SCHEMA.field("time").type)
    stamp = {"model": array([model], pa.string())[0], "run": array([run], pa.int64())[0], "time": now[0]}
    for batch in batches:
        added = [pa.repeat(value, len(batch)) for value in stamp.values()]
        yield pa.RecordBatch.from_arrays([*batch.columns, *added], [*batch.schema.names, *stamp])


def _in_this_process(settings: Settings, new: NewTexts, model: Model) -> Iterator[pa.RecordBatch]:
    # A model that tags on Spark spends a Spark job on each call.
    batches = [pa.concat_batches(list(new.batches()))] if model.needs_session else new.batches()
    for texts in batches:
        verdicts = model.answers(texts.select(TEXT_SCHEMA.names), settings.undetermined)
        cells = [(verdicts if name in verdicts.schema.names else texts)[name] for name in ANSWER_SCHEMA.names]
        yield pa.RecordBatch.from_arrays(cells, ANSWER_SCHEMA.names)


def _on_spark(
    settings: Settings, runner: Runner, new: NewTexts, model: Model, scratch: Location
) -> Iterator[pa.RecordBatch]:
    from nli_spark.spark.jvm import from_arrow_schema

    texts_file, answers_folder = scratch / "texts.parquet", scratch / "answers"
    with texts_file.writing() as path, pq.ParquetWriter(path, _TO_SCORE_SCHEMA) as writer:
        for batch in new.batches():
            writer.write_batch(batch)
    # With the schema given, Spark spends no job on finding it.
    texts = runner.spark.read.schema(from_arrow_schema(_TO_SCORE_SCHEMA)).parquet(texts_file.spark_glob)
    tasks = _task_count(new.characters, runner.spark.sparkContext.defaultParallelism)
    answers = model.predict(texts.repartition(tasks), settings.undetermined)
    in_order = answers.select(ANSWER_SCHEMA.names).repartition(1).sortWithinPartitions("source", "row")
    # The driver holds one row group at a time.
    options = {"maxRecordsPerFile": "0", "parquet.block.size": str(8 << 20)}
    in_order.write.options(**options).parquet(answers_folder.spark_uri)
    (file,) = (
        entry.location for entry in answers_folder.children() if entry.location.name.endswith(".parquet")
    )
    yield from read_batches(file)


def _task_count(characters: int, cores: int) -> int:
    busy_cores = max(1, min(cores, characters // _FEWEST_CHARACTERS_IN_TASK))
    return busy_cores * max(1, math.ceil(characters / _MOST_CHARACTERS_IN_TASK / busy_cores))
