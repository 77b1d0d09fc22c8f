"""An evaluation's folder, read back. Format 1 has no checksums, and no `writer` or `baseline` column."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from nli_spark.errors import ModelError
from nli_spark.storage.exports import as_text
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import open_output

EVALUATION_KIND = "evaluation"
EVALUATION_FORMAT = 2
METRICS_FILE = "metrics.json"
PREDICTIONS_FILE = "predictions.csv"


@dataclass(frozen=True)
class StoredEvaluation:
    folder: Location
    summary: dict[str, Any]
    essays: pd.DataFrame  # predictions.csv as text, indexed by id


def open_evaluation(folder: Location) -> StoredEvaluation:
    content = open_output(folder, EVALUATION_KIND, EVALUATION_FORMAT).folder
    try:
        summary = (content / METRICS_FILE).read_json()
        with (content / PREDICTIONS_FILE).reading() as path:
            essays = pd.read_csv(path, dtype=str, keep_default_na=False).set_index("id")
        if "writer" in essays:
            essays["writer"] = essays["writer"].astype(int)
        # The CSV has apostrophes wherever a spreadsheet would take a label for a formula.
        labels = {as_text(label): label for label in summary["labels"]}
        for column in ["l1", "predicted", *essays.columns.intersection(["baseline"])]:
            essays[column] = [labels[label] for label in essays[column]]
    except (ValueError, KeyError) as error:
        raise ModelError(
            f"{folder} is damaged: {METRICS_FILE} or {PREDICTIONS_FILE} is not as it was written. "
            "Copy the folder again, or run evaluate again."
        ) from error
    return StoredEvaluation(folder, summary, essays)


def resampled_unit(has_author: pd.Series) -> str:
    """What intervals and tests draw as one, in words."""
    if has_author.all():
        return "authors"
    return "authors where they are known, and else essays" if has_author.any() else "essays"
