import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nli_spark.corpus.essays import essay_stage, read_essays
from nli_spark.corpus.essays.record import READ_SCHEMA
from nli_spark.runtime.context import Runtime
from nli_spark.runtime.settings import EssaySettings, Settings
from nli_spark.runtime.storage import Location


@pytest.fixture
def write(tmp_path):
    """Write files below one folder, and give that folder: write({"German/1.txt": "text"})."""

    def write_files(files):
        for name, content in files.items():
            path = tmp_path / "corpus" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "corpus"

    return write_files


@pytest.fixture
def read():
    """The rows that `predict` is given."""

    def read_rows(path, **settings):
        batches = read_essays(Location.parse(path), EssaySettings(**settings))
        return pa.Table.from_batches(batches, READ_SCHEMA).to_pylist()

    return read_rows


@pytest.fixture
def staged(tmp_path):
    """The rows that `train` is given. On a local disk the stage needs no Spark."""

    def staged_rows(path, labelled=True, **essays):
        settings = Settings(essays=EssaySettings(path=str(path), **essays))
        stage = essay_stage(Runtime(None, settings, Location.parse(tmp_path / "work")), labelled=labelled)
        return pq.read_table((stage.folder / "table").uri).to_pylist()

    return staged_rows
