import gzip

import pyarrow as pa
import pytest

from nli_spark.errors import ModelError
from nli_spark.lm.loading import load_model, score
from nli_spark.lm.scoring import map_frame
from nli_spark.lm.smoothing import ModelSpec
from nli_spark.spark.jvm import from_arrow_schema
from nli_spark.storage.location import Location
from nli_spark.storage.parts import read_parts, write_parts
from tests.lm.models import SENTENCES, estimate_arpa, zipf_sentences

SPECS = {"whole.arpa": ModelSpec(4, "kneser-ney"), "capped.arpa.gz": ModelSpec(3, "ristad", vocabulary=20)}
TEXTS = [zipf_sentences(number % 4, words=400, seed=number) for number in range(12)]
SOURCE = pa.schema({"id": pa.int64(), "words": pa.list_(SENTENCES)})
SCORED = SOURCE.append(pa.field("log10", pa.list_(pa.list_(pa.float32()))))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = Location.parse(tmp_path_factory.mktemp("models"))
    for name, spec in SPECS.items():
        arpa = estimate_arpa(pa.array(zipf_sentences(300, seed=99), SENTENCES), spec)
        (folder / name).write_bytes(gzip.compress(arpa) if name.endswith(".gz") else arpa)
    return [folder / name for name in SPECS]


def scored_rows(runner, texts, files, whole_bytes, tmp_path):
    def work(models, batch):
        found = score([models[file] for file in files], batch["words"])
        log10 = [found.log10[:, span].tolist() for span in map(slice, found.offsets, found.offsets[1:])]
        return pa.record_batch([*batch.columns, log10], schema=SCORED)

    source, target = Location.parse(tmp_path / "source"), Location.parse(tmp_path / "target")
    write_parts([pa.record_batch([range(len(texts)), texts], schema=SOURCE)], source)
    table, schema = runner.spark.read.parquet(source.spark_glob), from_arrow_schema(SCORED)
    scored = map_frame(table, work, schema, lambda batch: {0: batch["words"]}, {0: files}, whole_bytes)
    scored.write.parquet(target.spark_uri)
    return sorted(
        (row for batch in read_parts(target) for row in batch.to_pylist()), key=lambda row: row["id"]
    )


@pytest.mark.parametrize(
    ("whole_bytes", "reached"), [(10**9, 10**9), (0, 10**9), (0, 330)], ids=["whole", "cut", "groups"]
)
def test_every_text_gets_the_scores_of_a_bare_kenlm(
    spark_runner, files, whole_bytes, reached, tmp_path, monkeypatch
):
    monkeypatch.setattr("nli_spark.lm.scoring._MOST_REACHED", reached)
    rows = scored_rows(spark_runner, TEXTS, files, whole_bytes, tmp_path)
    assert [row["words"] for row in rows] == TEXTS
    for number, file in enumerate(files):
        model = load_model(file.read_bytes(), file.name)
        for row in rows:
            expected = [found[0] for words in row["words"] for found in model.full_scores(" ".join(words))]
            assert row["log10"][number] == expected


def test_an_empty_table_needs_no_cut(spark_runner, files, tmp_path):
    assert scored_rows(spark_runner, [], files, 0, tmp_path) == []


def test_a_missing_model_is_named(spark_runner, tmp_path):
    with pytest.raises(ModelError, match=r"gone\.arpa does not exist"):
        scored_rows(spark_runner, TEXTS, [Location.parse(tmp_path / "gone.arpa")], 10**9, tmp_path)
