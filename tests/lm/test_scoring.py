import pyarrow as pa
import pytest

from nli_spark.errors import ModelError
from nli_spark.lm.loading import load_model
from nli_spark.lm.local import estimate_arpa
from nli_spark.lm.parts import as_stored
from nli_spark.lm.scoring import Limits, score_texts
from nli_spark.lm.spec import ModelSpec
from nli_spark.storage.location import Location
from tests.lm.models import SENTENCES, zipf_sentences

SPECS = {"whole.arpa": ModelSpec(4, "kneser-ney"), "capped.arpa.gz": ModelSpec(3, "ristad", vocabulary=20)}
TEXTS = [zipf_sentences(number % 4, words=400, seed=number) for number in range(12)]
COLUMNS = pa.schema({"log10": pa.list_(pa.list_(pa.float32())), "unknown": pa.list_(pa.list_(pa.bool_()))})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = Location.parse(tmp_path_factory.mktemp("models"))
    for name, spec in SPECS.items():
        arpa = estimate_arpa(pa.array(zipf_sentences(300, seed=99), SENTENCES), spec)
        (folder / name).write_bytes(as_stored(arpa, folder / name))
    return [folder / name for name in SPECS]


def scored_rows(spark, texts, files, limits):
    def summarise(batch, scores):
        found = scores["words"]
        spans = list(map(slice, found.offsets, found.offsets[1:]))
        return [
            pa.array([values[:, span].tolist() for span in spans]) for values in (found.log10, found.unknown)
        ]

    table = spark.createDataFrame(list(enumerate(texts)), "id int, words array<array<string>>").coalesce(1)
    scored = score_texts(
        table, lambda batch: {"words": batch.column("words")}, {"words": files}, summarise, COLUMNS, limits
    )
    return sorted(scored.collect())


@pytest.mark.parametrize(
    "limits",
    [Limits(), Limits(whole_bytes=0), Limits(whole_bytes=0, reach=330)],
    ids=["whole", "cut", "groups"],
)
def test_every_text_gets_the_scores_of_a_bare_kenlm(spark, files, limits):
    rows = scored_rows(spark, TEXTS, files, limits)
    assert [row.words for row in rows] == TEXTS
    for number, file in enumerate(files):
        model = load_model(file.read_bytes(), file.name)
        for row in rows:
            expected = [found for words in row.words for found in model.full_scores(" ".join(words))]
            assert row.log10[number] == [score for score, _, _ in expected]
            assert row.unknown[number] == [unknown for _, _, unknown in expected]


def test_an_empty_table_needs_no_cut(spark, files):
    assert scored_rows(spark, [], files, Limits(whole_bytes=0)) == []


def test_a_missing_model_is_named(spark, tmp_path):
    with pytest.raises(ModelError, match=r"gone\.arpa does not exist"):
        scored_rows(spark, TEXTS, [Location.parse(tmp_path / "gone.arpa")], Limits())
