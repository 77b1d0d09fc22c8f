import pytest

from nli_spark.scheduling.changes import with_outcomes

# An id, its earlier results as (run, text, model, duplicate_id), its rows as (file, text, problem, outcome).
CASES = {
    "new": ([], [("a", "x", None, "scored")]),
    "unchanged": ([(1, "x", "m", False)], [("a", "x", None, "already_scored")]),
    "changed": ([(1, "x", "m", False)], [("a", "y", None, "scored")]),
    "changed back": ([(1, "x", "m", False), (2, "y", "m", False)], [("a", "x", None, "scored")]),
    "emptied and restored": ([(1, "x", "m", False), (2, "", "m", False)], [("a", "x", None, "scored")]),
    "other model": ([(1, "x", "old", False)], [("a", "x", None, "scored")]),
    "other model since": (
        [(1, "x", "m", False), (2, "y", "new", False)],
        [("a", "x", None, "already_scored")],
    ),
    "empty": ([], [("a", "", "empty", "rejected")]),
    "still empty": ([(1, "", "m", False)], [("a", "", "empty", "already_rejected")]),
    "twice the same": ([], [("a", "x", None, "scored"), ("b", "x", None, "repeated")]),
    "two texts": ([], [("a", "y", None, "scored"), ("b", "x", None, "rejected")]),
    "still two texts": (
        [(1, "y", "m", False), (2, "x", "m", True)],
        [("a", "y", None, "already_scored"), ("b", "x", None, "already_rejected")],
    ),
    "id set free": ([(1, "y", "m", False), (1, "x", "m", True)], [("b", "x", None, "scored")]),
    "empty twin": ([], [("a", "", "empty", "rejected"), ("b", "x", None, "scored")]),
}


@pytest.fixture(scope="module")
def outcomes(spark):
    history = spark.createDataFrame(
        [(name, "c", *result) for name, (results, _) in CASES.items() for result in results],
        "id string, context_hash string, run long, text_hash string, model string, duplicate_id boolean",
    )
    rows = spark.createDataFrame(
        [(name, "c", 2, *row[:3]) for name, (_, rows) in CASES.items() for row in rows],
        "id string, context_hash string, row long, source string, text_hash string, problem string",
    )
    return with_outcomes(rows, history, "m").orderBy("source").collect()


@pytest.mark.parametrize("name", CASES)
def test_outcome(outcomes, name):
    assert [row.outcome for row in outcomes if row.id == name] == [row[3] for row in CASES[name][1]]


def test_a_duplicate_is_told_where_its_id_is_used(outcomes):
    kept, refused = (row for row in outcomes if row.id == "two texts")
    assert kept.reason is None
    assert refused.reason.startswith("another text has this id, in a, row 2.")
