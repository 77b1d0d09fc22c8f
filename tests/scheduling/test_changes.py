"""What is new and what is current, as files come, change and go."""

import random

import pandas as pd
import pytest

from tests.scheduling.inboxes import TEXT_OF, as_table, put, summary

TEXTS = {"x": TEXT_OF["German"], "y": TEXT_OF["Russian"], "z": TEXT_OF["Spanish"], "-": ""}

# The inbox at each run, as each file's texts, which all have one id. "-" is an empty text.
# Then the last run's counts, and the texts that are current after it.
CASES = {
    "unchanged": ([{"a": "x"}, {"a": "x"}], {"already_scored": 1}, "x"),
    "moved": ([{"a": "x"}, {"b": "x"}], {"already_scored": 1}, "x"),
    "changed": ([{"a": "x"}, {"a": "y"}], {"scored": 1}, "y"),
    "changed back": ([{"a": "x"}, {"a": "y"}, {"a": "x"}], {"scored": 1}, "x"),
    "emptied": ([{"a": "x"}, {"a": "-"}], {"rejected": 1}, ""),
    "emptied and restored": ([{"a": "x"}, {"a": "-"}, {"a": "x"}], {"scored": 1}, "x"),
    "gone": ([{"a": "x"}, {}], {}, "x"),
    "twice the same": ([{"a": "x", "b": "x"}], {"scored": 1, "repeated": 1}, "x"),
    "revised in a later file": ([{"a": "x"}, {"b": "y"}], {"scored": 1}, "y"),
    "two classes": ([{"a": "x"}, {"a": "x", "b": "y"}], {"scored": 1, "already_scored": 1}, "xy"),
    "two classes at once": ([{"a": "x", "b": "y"}], {"scored": 2}, "xy"),
    "two classes leave": ([{"a": "x"}, {"a": "x", "b": "y"}, {}], {}, "xy"),
    "one class revises": (
        [{"a": "x", "b": "y"}, {"a": "z", "b": "y"}],
        {"scored": 1, "already_scored": 1},
        "yz",
    ),
    "another class's empty text": (
        [{"a": "x"}, {"a": "x", "b": "-"}],
        {"rejected": 1, "already_scored": 1},
        "x",
    ),
    "two texts in a file": ([{"a": "yx"}], {"scored": 1, "rejected": 1}, "y"),
    "id set free": ([{"a": "yx"}, {"a": "x"}], {"scored": 1}, "x"),
    "empty twin": ([{"a": "-x"}], {"scored": 1, "rejected": 1}, "x"),
}


@pytest.fixture
def predict_on(predict, inbox, export):
    def predict_on(files, *flags):
        wanted = {
            inbox / f"{name}.csv": pd.DataFrame({"id": 1, "text": [TEXTS[t] for t in texts]}).to_csv(
                index=False
            )
            for name, texts in files.items()
        }
        for file in set(inbox.iterdir()) - wanted.keys():
            file.unlink()
        for file, content in wanted.items():
            if not file.exists() or file.read_text() != content:
                put(file, content)
        counts = predict("--csv", export, "--accept-rejects", *flags)
        counts.pop("input", None)
        return counts

    return predict_on


def current_texts(export):
    letter_of_l1 = {"German": "x", "Russian": "y", "Spanish": "z"}
    table = pd.read_csv(export)
    return "".join(sorted(table.loc[table["current"].astype(bool), "predicted"].map(letter_of_l1)))


@pytest.mark.parametrize("name", CASES)
def test_outcome(predict_on, export, name):
    inboxes, counts, current = CASES[name]
    assert [predict_on(files) for files in inboxes][-1] == counts
    assert current_texts(export) == current


def test_in_any_history_the_current_texts_are_those_last_in_the_input(predict_on, export):
    chance, expected = random.Random(0), ""
    for _ in range(15):
        files = {
            name: chance.choices("xyz-", k=chance.randint(1, 2)) for name in "abc" if chance.random() < 0.6
        }
        predict_on(files, "--threshold", chance.choice([0, 0, 0.01]))
        if files:
            first_texts = {"".join(texts).replace("-", "")[:1] for texts in files.values()}
            expected = "".join(sorted(first_texts))
        assert current_texts(export) == expected


def test_only_a_text_whose_file_has_left_is_superseded(predict_on, out, caplog):
    superseded = []
    for files in {"a": "x"}, {"a": "y"}, {"a": "y", "b": "z"}, {"b": "z"}:
        predict_on(files)
        superseded.append(summary(out)["superseded"])
    assert superseded == [0, 0, 0, 1]
    assert "1 text of a.csv superseded" in caplog.text


@pytest.mark.parametrize("content", [b"caf\xe9", as_table({2: ""})], ids=["unreadable", "numbered anew"])
def test_a_file_that_is_still_there_keeps_its_current_text(predict_on, predict, inbox, out, export, content):
    predict_on({"a": "x", "b": "y"})
    put(inbox / "a.csv", content)
    predict("--csv", export, "--accept-rejects")
    assert (current_texts(export), summary(out)["superseded"]) == ("xy", 0)
    predict_on({"b": "y"})
    assert (current_texts(export), summary(out)["superseded"]) == ("y", 1)


def test_a_duplicate_is_told_where_its_id_is_used(predict_on, out):
    predict_on({"a": "yx"})
    [reject] = pd.read_parquet(out / "rejected").itertuples()
    assert (reject.row, reject.duplicate_id) == (3, True)
    assert reject.reason.startswith("another text has this id, in row 2.")
