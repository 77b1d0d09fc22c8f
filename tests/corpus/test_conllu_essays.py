import pytest

from nli_spark.corpus.treebank import parse_conllu


def sentence(*words):
    return "".join(f"{at}\t{word}\t{word}\tX\t_\t_\t_\t_\t_\t_\n" for at, word in enumerate(words, 1)) + "\n"


@pytest.mark.parametrize(
    "heading",
    [
        "# newdoc id = {id}\n# l1 = {l1}\n",
        "# l1 = {l1}\n# newdoc id = {id}\n",
        "# L1={l1}\n\n# sent_id = 1\n# newdoc id = {id}\n",
        "\ufeff# l1 = {l1}\n# newdoc_id = {id}\n",
    ],
)
def test_a_label_stays_with_its_text_above_or_below_newdoc(write, read, heading):
    bodies = {"Thai": sentence("one") * 2, "Urdu": "", "Dutch": sentence("three")}
    content = "".join(heading.format(id=at, l1=l1) + body for at, (l1, body) in enumerate(bodies.items()))
    rows = read(write({"a.conllu": content}))
    assert [(row["id"], row["l1"], parse_conllu(row["text"], "it").text) for row in rows] == [
        ("0", "Thai", "one\none"),
        ("1", "Urdu", ""),
        ("2", "Dutch", "three"),
    ]


@pytest.mark.parametrize(
    "labels", [("l1 = Thai", "l1 = Urdu", "l1 = Dutch"), ("author = a", "author = b"), ("note", "l1 = Thai")]
)
def test_sentences_with_different_labels_are_never_one_text(write, read, labels):
    [row] = read(write({"a.conllu": "".join(f"# {label}\n{sentence('word')}" for label in labels)}))
    assert "# newdoc" in row["problem"] and row["weight"] == len(labels)


def test_of_several_labels_that_change_the_l1_is_named(write, read):
    headings = ["".join(f"# {name} = {value}\n" for name in ("prompt", "author", "l1")) for value in "ab"]
    [row] = read(write({"a.conllu": "".join(heading + sentence("word") for heading in headings)}))
    assert "its l1 changes" in row["problem"]


def test_each_sentence_may_repeat_its_texts_label(write, read):
    [row] = read(write({"a.conllu": f"# l1 = Thai\n{sentence('a')}# l1 = thai\n{sentence('b')}"}))
    assert (row["l1"], parse_conllu(row["text"], "it").text) == ("Thai", "a\nb")


def test_a_label_below_the_words_is_refused(write, read):
    [row] = read(write({"a.conllu": f"# newdoc\n{sentence('a')}# l1 = Thai\n"}))
    assert "above its first word" in row["problem"]


def test_a_token_may_be_spaces(write, read):
    [row] = read(write({"a.conllu": sentence("We", "   ", "New  York")}))
    assert parse_conllu(row["text"], "it").columns["tokens"] == [["We", " ", "New York"]]


def test_a_text_is_measured_by_its_words(write, read):
    content = f"# newdoc\n{sentence(*'abc')}# newdoc\n{sentence('a' * 2000)}# newdoc\n{sentence('a' * 11)}"
    short, *long = read(write({"a.conllu": content}), max_characters=10)
    assert short["problem"] is None
    assert ["longer than 10" in row["problem"] for row in long] == [True, True]
