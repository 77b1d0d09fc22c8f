"""Every prediction so far as one CSV file."""

import itertools
from collections.abc import Iterator, Sequence

import pandas as pd
from pyspark.sql import DataFrame, Row, SparkSession, Window
from pyspark.sql import functions as F

from nli_spark.runtime.errors import OutputError
from nli_spark.runtime.exports import write_csv
from nli_spark.runtime.outputs import writing_to
from nli_spark.runtime.storage import Location
from nli_spark.scheduling.changes import read_files, read_history
from nli_spark.scheduling.ledger import PREDICTIONS, Ledger
from nli_spark.scheduling.schema import PREDICTION_SCHEMA
from nli_spark.systems.model import Model

_FIRST_COLUMNS = ("id", "predicted", "current", "probability", "top", "reason")
_LAST_COLUMNS = ("source", "row", "model", "run", "time")
_PER_LABEL = {"scores": "score", "probabilities": "probability"}
_ROWS_AT_A_TIME = 10_000


def require_own(target: Location) -> None:
    """Refuse to replace anything but an earlier export, be it one that a spreadsheet has saved."""
    entry = target.stat()
    if entry is None or (entry.size == 0 and not entry.is_dir):
        return
    if not entry.is_dir:
        with target.reading() as path, path.open("rb") as file:
            if file.read(200).replace(b'"', b"").startswith(",".join(_FIRST_COLUMNS).encode()):
                return
    raise OutputError(
        f"{target} exists, and nli-spark did not write it. Move it away, or give another --csv."
    )


def export_csv(spark: SparkSession, ledger: Ledger, model: Model, target: Location) -> None:
    table_files = ledger.table_files()
    files = [ledger.out / name for name in table_files if name.startswith(PREDICTIONS)]
    current = _current_results(read_history(spark, ledger.out, table_files), model.fingerprint)
    rows = read_files(spark, files, PREDICTION_SCHEMA).join(current, ["id", "model", "run"], "left")
    table = rows.withColumns(
        {
            "current": F.col("current").isNotNull(),
            "top": F.array_join("top", " > "),
            "time": F.date_format("time", "yyyy-MM-dd'T'HH:mm:ssXXX"),
        }
    ).select(*_FIRST_COLUMNS, *_LAST_COLUMNS, "scores", "probabilities")
    # Earlier models may have had other L1s.
    labels = {
        *model.labels,
        *(row[0] for row in table.select(F.explode(F.map_keys("scores"))).distinct().collect()),
    }
    in_order = table.orderBy("run", "source", "row", "id").toLocalIterator()
    with writing_to(target, "--csv"):
        write_csv(_frames(in_order, sorted(labels)), target)


def _current_results(history: DataFrame, model: str) -> DataFrame:
    """Each id's latest result under this model, or else under any. It may be a reject."""
    best_first = Window.partitionBy("id").orderBy((F.col("model") == model).desc(), F.desc("run"))
    ranked = history.where(~F.col("duplicate_id")).withColumn("current", F.row_number().over(best_first))
    return ranked.where("current = 1").select("id", "model", "run", "current")


def _frames(rows: Iterator[Row], labels: Sequence[str]) -> Iterator[pd.DataFrame]:
    """At least one frame, so that there is a header."""
    per_label = [(column, label) for column in _PER_LABEL for label in labels]
    names = [
        *_FIRST_COLUMNS,
        *_LAST_COLUMNS,
        *(f"{_PER_LABEL[column]}_{label}" for column, label in per_label),
    ]
    while True:
        chunk = list(itertools.islice(rows, _ROWS_AT_A_TIME))
        cells = [(*row[:-2], *(row[column].get(label) for column, label in per_label)) for row in chunk]
        yield pd.DataFrame(cells, columns=names).astype({"row": "Int64"})
        if len(chunk) < _ROWS_AT_A_TIME:
            return
