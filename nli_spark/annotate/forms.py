"""Until its caller uses Annotator.annotate."""

from typing import Any

import pyarrow as pa

from nli_spark.annotate.annotator import Annotator
from nli_spark.annotate.masking import Masker


def read_forms(texts: pa.RecordBatch, masker: Masker | None) -> list[dict[str, Any]]:
    return Annotator("en", masker).split(texts).to_pylist()
