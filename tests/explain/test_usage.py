from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from nli_spark.explain.running_text import RunningText

from nli_spark.annotate.corpus import load_corpus
from nli_spark.explain.usage import find_usage
from tests.invented import invented_essays, saved

PLAIN = "We are good at maths, and the government is in the town. "


def essays_with(each=30, **additions):
    """Noise after a plain English sentence. `additions` are what each L1's essays end with."""
    essays = invented_essays(each, favoured_share=0)
    return essays.assign(text=3 * PLAIN + essays["text"] + " " + essays["l1"].map(additions).fillna(""))


@pytest.fixture
def usage_of(settings, cache, runner, tmp_path):
    def find(essays, **settings):
        changed = settings.changed({"essays.path": str(saved(essays, tmp_path)), **settings})
        return find_usage(changed, cache, runner, load_corpus(changed, cache, runner, frozenset()))

    return find


def overused(usage, l1, kind=None):
    entries = next(entries for comparison, entries in usage.of_each_l1() if comparison.l1 == l1)
    entries = entries[entries["direction"] == "overused"]
    return (entries if kind is None else entries[entries["kind"] == kind]).set_index("ngram")


def test_a_habit_leads_the_lists_and_the_topic_of_an_l1s_favourite_prompt_is_not_in_them(usage_of):
    essays, random = essays_with(60), np.random.default_rng(0)
    is_beta = essays["l1"] == "Beta"
    on_topic = random.random(len(essays)) < np.where(is_beta, 0.8, 0.15)
    has_habit = random.random(len(essays)) < np.where(is_beta, 0.6, 0.05)
    essays["text"] += np.where(on_topic, "volcano, " * 4, "") + np.where(has_habit, "indeed.", "")
    usage = usage_of(
        essays.assign(prompt=np.where(on_topic, "volcanoes", random.choice(["p", "q"], len(essays))))
    )
    assert overused(usage, "Beta").index[0] == "indeed"
    assert [entries["ngram"].iloc[0] for _, entries in usage.pairs("Beta", None)] == ["indeed", "indeed"]
    assert not usage.entries["ngram"].str.contains("volcano").any()
    assert {comparison.prompts for comparison in usage.summary.comparisons} == {3}
    # Without the prompts, nothing tells the topic from a habit.
    assert "volcano" in overused(usage_of(essays), "Beta").index[:3]


@pytest.mark.parametrize(("column", "has_prompts"), [("l1", True), ("id", False)])
def test_l1s_that_share_no_prompt_are_compared_whole(usage_of, column, has_prompts):
    essays = essays_with(Beta="zorblax")
    usage = usage_of(essays.assign(prompt=essays[column]))
    assert overused(usage, "Beta").index[0] == "zorblax"
    assert usage.summary.has_prompts == has_prompts
    assert {(each.prompts, each.own.essays) for each in usage.summary.comparisons} == {(0, 30)}


def test_each_kind_has_its_list_with_counts_and_lines(usage_of):
    essays = essays_with(Beta="Moreover, they are good in maths !")
    essays.loc[30:41, "text"] = essays["text"].str.replace("government", "goverment")
    usage = usage_of(essays)
    for kind, ngram, uses, writers, match in [
        ("function words", "moreover", 30, 30, "Moreover"),
        ("punctuation", "a space before “!”", 30, 30, "maths !"),
        ("misspellings", "“goverment” for “government”", 36, 12, "goverment"),
        ("misspellings", "“n” left out", 36, 12, "goverment"),
        ("substitutions", "“in” where “at” is expected", 30, 30, "good in maths"),
    ]:
        entry = overused(usage, "Beta", kind).loc[ngram]
        assert entry[["uses", "writers", "reference_uses"]].tolist() == [uses, writers, 0]
        assert [(line["l1"], line["match"]) for line in entry["examples"]] == [("Beta", match)] * 2
        for line in entry["examples"]:
            quoted = (line["before"] + match + line["after"]).strip("… ")
            assert essays["text"].str.contains(quoted, regex=False).any()


@pytest.mark.integration
def test_a_background_decides_what_is_expected_and_what_is_misspelt(usage_of, tmp_path):
    (tmp_path / "general.txt").write_text("They depend on money, which is bad.\n" * 20)
    essays = essays_with(Beta="They depend of money wich is bad, and so on.")
    assert overused(usage_of(essays), "Beta")["kind"].isin(["misspellings", "substitutions"]).sum() == 0
    listed = overused(usage_of(essays, **{"background.path": str(tmp_path / "general.txt")}), "Beta").index
    assert {"“of” where “on” is expected", "“wich” for “which”"} <= set(listed)


def test_tags_that_the_essays_bring_give_tag_sequences(settings, cache, runner, tmp_path):
    orders = {"Alpha": [("red", "ADJ"), ("cars", "NOUN")], "Beta": [("cars", "NOUN"), ("red", "ADJ")]}
    for (l1, words), number in product(orders.items(), range(10)):
        tagged = enumerate([*words, (f"see{number}", "VERB")], start=1)
        lines = [f"{place}\t{word}\t_\t{tag}" + 6 * "\t_" for place, (word, tag) in tagged]
        (tmp_path / l1).mkdir(exist_ok=True)
        (tmp_path / l1 / f"{l1}{number}.conllu").write_text("\n".join(lines) + "\n\n")
    changed = settings.changed({"essays.path": str(tmp_path)})
    listed = overused(
        find_usage(changed, cache, runner, load_corpus(changed, cache, runner, frozenset())),
        "Beta",
        "tag sequences",
    )
    assert listed.loc["NOUN ADJ", ["uses", "reference_uses"]].tolist() == [10, 0]
    assert listed.loc["NOUN ADJ VERB", "examples"][0]["match"].startswith("cars red see")


@pytest.mark.parametrize("language", ["en", "de"])
def test_placeholders_names_and_numbers_are_in_no_list(usage_of, language):
    masked = "Xxx xxx *FIRST_NAME* *CITY**STATE* [org1] [S2/last] <name> ANON_NAME_0 @PERSON1 -unreadable-"
    masked += " in X in Y 12345 in Budapest"
    usage = usage_of(essays_with(Beta=f"zorblax {masked}"), **{"annotate.language": language})
    assert set(overused(usage, "Beta").index) - {"in", ". zorblax"} == {"zorblax"}


def test_a_few_writers_pet_word_is_not_the_l1s(usage_of):
    essays = essays_with(Alpha="shared")
    essays["author"] = essays["id"].mask(essays.index < 10, "prolific")
    essays.loc[:14, "text"] += " pet" * 5
    listed = overused(usage_of(essays), "Alpha").index
    assert listed[0] == "shared" and "pet" not in listed


def test_the_page_shows_a_phrase_once_and_the_table_has_its_parts_too(usage_of):
    entries = overused(usage_of(essays_with(Beta="kind regards always")), "Beta", "words")
    assert {"kind", "regards", "kind regards", "kind regards always"} <= set(entries.index)
    assert entries.index[entries["is_shown"]].tolist() == ["kind regards always"]


def test_l1s_that_write_alike_have_empty_lists(usage_of):
    essays = invented_essays(3)
    assert usage_of(essays.assign(text="All the same " + essays["id"])).entries.empty


def test_tokens_that_the_text_does_not_spell_are_quoted_as_tokens():
    essays = pa.table(
        {"text": ["Komm zum Haus"], "form": ["conllu"], "tokens": [[["Komm", "zu", "dem", "Haus"]]]}
    )
    assert RunningText.of(essays).line(2, 1) == {"before": "Komm zu ", "match": "dem", "after": " Haus"}
