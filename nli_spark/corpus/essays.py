"""The essays that the settings name, as one table of texts."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from nli_spark.corpus.schema import TEXT_SCHEMA
from nli_spark.runtime.context import Runtime
from nli_spark.runtime.fingerprints import listing_fingerprint
from nli_spark.runtime.stages import Stage
from nli_spark.runtime.storage import Location


def essay_stage(runtime: Runtime, *, labelled: bool) -> Stage:
    """Read `essays.path` into a table of TEXT_SCHEMA."""
    settings = runtime.settings.essays
    location = Location.parse(str(settings.path))

    def build(folder: Location) -> None:
        with location.reading() as path:
            frame = pd.read_csv(path, dtype=str, keep_default_na=False, encoding=settings.encoding)
        frame["form"] = "tokenized" if settings.tokenized else "raw"
        if "id" not in frame:
            frame["id"] = frame.index.astype(str)
        columns = {name: frame.get(name, [None] * len(frame)) for name in TEXT_SCHEMA.names}
        with (folder / "table/part-00000.parquet").writing() as path:
            pq.write_table(pa.table(columns, schema=TEXT_SCHEMA), path)

    return runtime.stage("Read essays", [listing_fingerprint(location), settings, labelled], build)
