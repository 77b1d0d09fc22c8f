import pytest

from nli_spark.scheduling.changes import with_outcomes

# An id, its earlier results as (run, text, model, duplicate_id), its rows as (file, text, outcome).
# An empty text has a problem.
CASES = {
    "new": ([], [("a", "x", "scored")]),
    "unchanged": ([(1, "x", "m", False)], [("a", "x", "already_scored")]),
    "changed": ([(1, "x", "m", False)], [("a", "y", "scored")]),
    "changed back": ([(1, "x", "m", False), (2, "y", "m", False)], [("a", "x", "scored")]),
    "emptied and restored": ([(1, "x", "m", False), (2, "", "m", False)], [("a", "x", "scored")]),
    "other model": ([(1, "x", "old", False)], [("a", "x", "scored")]),
    "other model since": ([(1, "x", "m", False), (2, "y", "new", False)], [("a", "x", "already_scored")]),
    "empty": ([], [("a", "", "rejected")]),
    "still empty": ([(1, "", "m", False)], [("a", "", "already_rejected")]),
    "twice the same": ([], [("a", "x", "scored"), ("b", "x", "repeated")]),
    "revised in a later file": ([(1, "x", "m", False)], [("a", "x", "already_scored"), ("b", "y", "scored")]),
    "beside its revision": (
        [(1, "x", "m", False), (2, "y", "m", False)],
        [("a", "x", "already_scored"), ("b", "y", "already_scored")],
    ),
    "two texts in a file": ([], [("a", "y", "scored"), ("a", "x", "rejected")]),
    "still two texts": (
        [(1, "y", "m", False), (2, "x", "m", True)],
        [("a", "y", "already_scored"), ("a", "x", "already_rejected")],
    ),
    "id set free": ([(1, "y", "m", False), (1, "x", "m", True)], [("a", "x", "scored")]),
    "empty twin": ([], [("a", "", "rejected"), ("a", "x", "scored")]),
}


@pytest.fixture(scope="module")
def outcomes(spark):
    history = spark.createDataFrame(
        [
            (name, "c", "a", bool(text) and not duplicate, run, text, model, duplicate)
            for name, (results, _) in CASES.items()
            for run, text, model, duplicate in results
        ],
        "id string, context_hash string, source string, scored boolean, "
        "run long, text_hash string, model string, duplicate_id boolean",
    )
    rows = spark.createDataFrame(
        [
            (name, "c", row, row, file, text, None if text else "empty")
            for name, (_, rows) in CASES.items()
            for row, (file, text, _) in enumerate(rows, 2)
        ],
        "id string, context_hash string, row long, position long, source string, text_hash string, "
        "problem string",
    )
    return with_outcomes(rows, history, "m").orderBy("row").collect()


@pytest.mark.parametrize("name", CASES)
def test_outcome(outcomes, name):
    assert [row.outcome for row in outcomes if row.id == name] == [row[2] for row in CASES[name][1]]


def test_a_duplicate_is_told_where_its_id_is_used(outcomes):
    kept, refused = (row for row in outcomes if row.id == "two texts in a file")
    assert kept.reason is None
    assert refused.reason.startswith("another text has this id, in row 2.")
