import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nli_spark.corpus.reading import read_essays
from nli_spark.corpus.schema import READ_SCHEMA
from nli_spark.corpus.stage import essay_stage
from nli_spark.settings import EssaySettings, Settings
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache


def given(path):
    return list(map(str, path)) if isinstance(path, list) else str(path)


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
        batches = read_essays(EssaySettings(path=given(path), **settings))
        return pa.Table.from_batches(batches, READ_SCHEMA).to_pylist()

    return read_rows


@pytest.fixture
def stage(tmp_path):
    """On a local disk the stage needs no Spark."""

    def read_stage(path, labelled=True, to_test=False, **essays):
        settings = Settings(essays=EssaySettings(path=given(path), **essays), annotate={"language": "en"})
        cache = StageCache(Location.parse(tmp_path / "work"))
        return essay_stage(settings, cache, labelled=labelled, to_test=to_test)

    return read_stage


@pytest.fixture
def staged(stage):
    """The rows that `train` is given."""
    return lambda path, **given: pq.read_table((stage(path, **given).folder / "table").uri).to_pylist()


@pytest.fixture
def details(stage):
    """What a report is told of the reading."""
    return lambda path, **given: stage(path, **given).details


@pytest.fixture
def inspect(run, tmp_path, capsys):
    """What the job `inspect` stores, and what it prints."""

    def run_inspect(path, *flags):
        run("inspect", "--essays", path, *flags, "--out", tmp_path / "inspected")
        return json.loads((tmp_path / "inspected/inspection.json").read_text()), capsys.readouterr().out

    return run_inspect
