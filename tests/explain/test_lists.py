from itertools import product

import numpy as np
import pandas as pd
import pytest

from nli_spark.annotate.corpus import load_corpus
from nli_spark.explain.counts import COUNTS_FILE, write_counts
from nli_spark.explain.lists import contrasts, read_usage
from nli_spark.storage.location import Location
from tests.invented import WORDS, invented_essays, saved

PLAIN = "We are good at maths, and the government is in the town. "


def essays_with(each=30, **additions):
    """Noise after a plain English sentence. `additions` are what each L1's essays end with."""
    essays = invented_essays(each, favoured_share=0)
    return essays.assign(text=3 * PLAIN + essays["text"] + " " + essays["l1"].map(additions).fillna(""))


@pytest.fixture
def usage_of(settings, cache, runner, tmp_path):
    def find(essays, **changes):
        path = saved(essays, tmp_path) if isinstance(essays, pd.DataFrame) else essays
        own = settings.changed({"essays.path": str(path), "annotate.language": "en", **changes})
        folder = Location.parse(tmp_path / "model")
        write_counts(own, cache, runner, load_corpus(own, cache, runner, frozenset()), folder)
        return read_usage(folder)

    return find


def overused(usage, l1, kind=None):
    entries = usage.between(l1, None).entries.query("direction == 'overused'")
    return (entries if kind is None else entries[entries["kind"] == kind]).set_index("ngram")


def test_the_model_holds_nothing_that_few_writers_wrote_and_no_count_of_one_writer(usage_of, tmp_path):
    essays = essays_with(Beta="zorblax").assign(prompt=["own"] + ["p"] * 44 + ["q"] * 45)
    essays["author"] = essays["id"].mask(essays.index < 9, "prolific")
    essays.loc[:8, "text"] += " my secret hideout is quuxville" * 6
    essays.loc[30:33, "text"] += " xylophone" * 6
    essays.loc[[20, *range(60, 65)], "text"] += " apples"
    usage = usage_of(essays)
    stored = pd.read_parquet(tmp_path / "model" / COUNTS_FILE)
    assert "zorblax" in set(stored["ngram"])
    assert not stored["ngram"].str.contains("secret|hideout|quuxville|xylophone").any()
    # Their order does not retrace an essay.
    assert all(own.is_monotonic_increasing for _, own in stored.groupby("kind")["ngram"])
    # The rows are the three L1s, or the two prompts that several writers answered, and then the total.
    assert min(count for counts in stored["writers"] for _, count in counts) == 2
    assert {row for counts in stored["prompt_uses"] for row, _ in counts} == {0, 1, 2}
    apples = stored.set_index("ngram").loc["apples"]
    assert (apples["uses"], apples["prompt_uses"]) == ([(2, 5), (3, 6)], [(0, 5), (2, 6)])
    assert {words % 50 for size in usage.summary.l1s.values() for _, words in size.prompts.values()} == {0}
    assert usage.summary.finds_names


def test_lone_writers_count_in_the_lists_though_their_l1s_are_not_stored(usage_of):
    essays = essays_with()
    essays.loc[[0, 30, *range(60, 75)], "text"] += " apples apples"
    entry = overused(usage_of(essays), "Gamma").loc["apples"]
    assert entry[["uses", "writers", "reference_uses", "reference_writers"]].tolist() == [30, 15, 4, 2]


def test_spark_counts_the_same(settings, cache, runner, spark_runner, tmp_path):
    own = settings.changed({"essays.path": str(saved(essays_with(6, Beta="in Rome , xxx"), tmp_path))})
    corpus = load_corpus(own, cache, runner, frozenset())
    for name, way in ("here", runner), ("spark", spark_runner):
        write_counts(own, cache, way, corpus, Location.parse(tmp_path / name))
    assert (tmp_path / "here" / COUNTS_FILE).read_bytes() == (tmp_path / "spark" / COUNTS_FILE).read_bytes()


def test_keyness_and_ratio_are_those_of_the_plain_formulas(usage_of):
    essays, random = essays_with(), np.random.default_rng(0)
    uses = random.poisson(np.where(essays["l1"] == "Beta", 3, 0.5))
    essays = essays.assign(
        text=essays["text"] + [" indeed" * count for count in uses], author=essays.index // 2
    )
    entry = overused(usage_of(essays), "Beta").loc["indeed"]
    by_writer = essays.assign(uses=uses, words=76 + uses, own=essays["l1"] == "Beta").groupby("author")
    uses, words, own = by_writer["uses"].sum(), by_writer["words"].sum(), by_writer["own"].any()
    share, excess = words[own].sum() / words.sum(), uses - words * uses.sum() / words.sum()
    variances = share * (1 - share) * np.array([uses.sum(), (excess**2).sum()])
    variance = max(*variances, (((own - share) * excess) ** 2).sum())
    assert entry["keyness"] == pytest.approx(excess[own].sum() ** 2 / variance, abs=0.01)
    assert entry["ratio"] == pytest.approx((uses[own].sum() / share) / (uses[~own].sum() / (1 - share)))
    assert entry[["uses", "writers"]].tolist() == [uses[own].sum(), (uses[own] > 0).sum()]


def test_prompts_and_writers_habits_alone_list_at_most_one_word_in_a_hundred(usage_of):
    random, words = (
        np.random.default_rng(0),
        np.array([one + other for one, other in product(WORDS[:25], repeat=2)]),
    )
    writers = np.arange(150).repeat(2)
    l1s = np.array(["Alpha", "Beta", "Gamma"])[writers % 3]
    prompts = np.where((l1s == "Alpha") & (random.random(300) < 0.7), 0, random.integers(4, size=300))
    rates = random.gamma(1, 1, (4, len(words)))[prompts] * random.gamma(1, 1, (150, len(words)))[writers]
    texts = [" ".join(random.choice(words, random.integers(50, 250), p=own / own.sum())) for own in rates]
    usage = usage_of(pd.DataFrame({"l1": l1s, "author": writers, "prompt": prompts, "text": texts}))
    for against in None, "Beta":
        assert (usage.between("Alpha", against).entries["length"] == 1).sum() <= len(words) / 100


def test_a_habit_leads_the_lists_and_the_topic_of_an_l1s_favourite_prompt_is_not_in_them(usage_of):
    essays, random = essays_with(60), np.random.default_rng(0)
    is_beta = essays["l1"] == "Beta"
    on_topic = random.random(len(essays)) < np.where(is_beta, 0.8, 0.15)
    has_habit = random.random(len(essays)) < np.where(is_beta, 0.6, 0.05)
    essays["text"] += np.where(on_topic, "volcano, " * 4, "") + np.where(has_habit, "indeed.", "")
    prompts = np.where(on_topic, "volcanoes", random.choice(["p", "q"], len(essays)))
    usage = usage_of(essays.assign(prompt=prompts))
    for comparison in [usage.between("Beta", None), *contrasts(usage, "Beta", None)]:
        assert (comparison.entries["ngram"].iloc[0], comparison.prompts) == ("indeed", 3)
        assert not comparison.entries["ngram"].str.contains("volcano").any()
    # Without the prompts, nothing tells the topic from a habit.
    assert "volcano" in overused(usage_of(essays), "Beta").index[:3]


def test_a_topic_is_not_listed_though_each_of_its_prompts_has_one_writer_of_it(usage_of):
    essays = essays_with(60).assign(prompt="shared")
    essays.loc[60:107, "prompt"] = [f"own {number // 3}" for number in range(48)]
    essays.loc[60:83:3, "text"] += " volcano"
    assert "volcano" not in overused(usage_of(essays), "Beta").index
    assert "volcano" in overused(usage_of(essays.drop(columns="prompt")), "Beta").index


@pytest.mark.parametrize(("column", "has_prompts"), [("l1", True), ("id", False)])
def test_l1s_that_share_no_prompt_are_compared_whole(usage_of, column, has_prompts):
    essays = essays_with(Beta="zorblax")
    usage = usage_of(essays.assign(prompt=essays[column]))
    assert overused(usage, "Beta").index[0] == "zorblax"
    assert usage.summary.has_prompts == has_prompts
    assert {(each.prompts, each.own.essays) for each in usage.of_each_l1()} == {(0, 30)}


def test_each_kind_has_its_list_with_counts_and_lines_of_the_given_essays(run, tmp_path):
    essays = essays_with(Beta="Moreover, they are good in maths !")
    essays.loc[30:41, "text"] = essays["text"].str.replace("government", "goverment")
    run("train", "--essays", saved(essays, tmp_path), "--system", "tfidf", "--out", tmp_path / "model")
    flags = ["--model", tmp_path / "model", "--out", tmp_path / "out"]
    run("explain", *flags, "--essays", tmp_path / "essays.csv", "--ids", "00000")
    listed = pd.read_csv(tmp_path / "out/usage.csv").query("l1 == 'Beta'").set_index(["kind", "ngram"])
    page = (tmp_path / "out/model.html").read_text()
    for kind, ngram, uses, writers, match in [
        ("function words", "moreover", 30, 30, "Moreover"),
        ("punctuation", "a space before “!”", 30, 30, "maths !"),
        ("misspellings", "“goverment” for “government”", 36, 12, "goverment"),
        ("misspellings", "“n” left out", 36, 12, "goverment"),
        ("substitutions", "“in” where “at” is expected", 30, 30, "good in maths"),
    ]:
        assert listed.loc[kind, ngram][["uses", "writers", "reference_uses"]].tolist() == [uses, writers, 0]
        row = page.partition(f"<bdi>{ngram}</bdi>")[2].partition("</tr>")[0]
        assert row.count(f"<mark>{match}</mark>") == 2


def test_chinese_is_listed_by_words_and_the_page_says_that_names_were_not_looked_for(run, tmp_path):
    random, words = np.random.default_rng(0), ["我", "喜欢", "学习", "朋友", "今天", "老师", "吃饭"]
    essays = pd.DataFrame(
        {"l1": l1, "text": "".join(random.permutation([*random.choice(words, 20), habit, habit])) + "。"}
        for l1, habit in [("Japanese", "但是"), ("Korean", "所以")] * 15
    )
    flags = ["--essays", saved(essays, tmp_path), "--language", "zh", "--system", "tfidf"]
    run("train", *flags, "--out", tmp_path / "model")
    run("explain", "--model", tmp_path / "model", "--out", tmp_path / "out")
    listed = pd.read_csv(tmp_path / "out/usage.csv").query("direction == 'overused'")
    assert listed.groupby("l1")["ngram"].first().tolist() == ["但是", "所以"]
    page = (tmp_path / "out/model.html").read_text()
    assert "Names were not looked for" in page and "So are names" not in page


def test_a_background_decides_what_is_expected_and_what_is_misspelt(usage_of, tmp_path):
    (tmp_path / "general.txt").write_text("They depend on money, which is bad.\n" * 20)
    essays = essays_with(Beta="They depend of money wich is bad, and so on.")
    assert overused(usage_of(essays), "Beta")["kind"].isin(["misspellings", "substitutions"]).sum() == 0
    listed = overused(usage_of(essays, **{"background.path": str(tmp_path / "general.txt")}), "Beta").index
    assert {"“of” where “on” is expected", "“wich” for “which”"} <= set(listed)


def test_tags_that_the_essays_bring_give_tag_sequences(usage_of, tmp_path):
    orders = {"Alpha": [("red", "ADJ"), ("cars", "NOUN")], "Beta": [("cars", "NOUN"), ("red", "ADJ")]}
    for (l1, words), number in product(orders.items(), range(10)):
        tagged = enumerate([*words, (f"see{number}", "VERB")], start=1)
        lines = [f"{place}\t{word}\t_\t{tag}" + 6 * "\t_" for place, (word, tag) in tagged]
        (tmp_path / "essays" / l1).mkdir(parents=True, exist_ok=True)
        (tmp_path / "essays" / l1 / f"{l1}{number}.conllu").write_text("\n".join(lines) + "\n\n")
    listed = overused(usage_of(tmp_path / "essays"), "Beta", "tag sequences")
    assert listed.loc["NOUN ADJ", ["uses", "reference_uses"]].tolist() == [10, 0]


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


def test_a_large_corpus_is_counted_from_every_l1_and_from_as_many_writers_as_fit(usage_of):
    essays = essays_with(Beta="zorblax").assign(author=lambda own: own.index // 3)
    usage = usage_of(essays, **{"explain.max_words": 30 * 77})
    assert {(size.essays, size.writers) for size in usage.summary.l1s.values()} == {(10, 10)}
    assert (usage.summary.uncounted_essays, overused(usage, "Beta").index[0]) == (60, "zorblax")


def test_the_page_shows_a_phrase_once_and_the_table_has_its_parts_too(usage_of):
    entries = overused(usage_of(essays_with(Beta="kind regards always")), "Beta", "words")
    assert {"kind", "regards", "kind regards", "kind regards always"} <= set(entries.index)
    assert entries.index[entries["is_shown"]].tolist() == ["kind regards always"]


@pytest.mark.parametrize("text", ["All the same ", ""])
def test_l1s_that_write_alike_or_share_no_word_have_empty_lists(usage_of, text):
    essays = invented_essays(3)
    assert all(each.entries.empty for each in usage_of(essays.assign(text=text + essays["id"])).of_each_l1())
