import json

import numpy as np
import pandas as pd
import pytest

from tests.invented import invented_essays, invented_text, saved


def audit_of(run, essays, folder, *flags):
    run("audit", "--essays", saved(essays, folder), "--system", "tfidf", *flags, "--out", folder / "audit")
    return json.loads((folder / "audit" / "audit.json").read_text())


def flagged(audit):
    return {name for name, check in audit["checks"].items() if check and check["flagged"]}


def test_labels_that_follow_the_prompt_alone_are_exposed(run, tmp_path, capsys):
    random = np.random.default_rng(0)
    essays = pd.DataFrame(
        {"l1": "ABC"[prompt % 3], "prompt": f"P{prompt}", "text": invented_text(random, style=prompt)}
        for prompt in range(6)
        for _ in range(10)
    )
    audit = audit_of(run, essays, tmp_path)
    assert audit["checks"]["grouped"]["macro_f1"] > 0.95
    assert audit["checks"]["unseen_prompt"]["macro_f1"] < 0.4
    assert flagged(audit) == {"unseen_prompt", "metadata_only"}
    assert "Much of the score comes from topic" in capsys.readouterr().out


@pytest.mark.parametrize(
    "flags", [[], pytest.param(["--set", "spark.min_seconds=0"], marks=pytest.mark.integration)]
)
def test_labels_that_follow_the_language_pass_but_for_a_near_copy(run, tmp_path, flags):
    essays = invented_essays(20).assign(prompt=["P1", "P2", "P3", "P4"] * 15, fold=[0, 1, 2] * 20)
    essays.loc[1, ["id", "text"]] = ["<b>copy", essays.loc[0, "text"] + " Ban ban."]
    audit = audit_of(run, essays, tmp_path, *flags)
    assert flagged(audit) == set()
    assert audit["near_duplicates"] == [
        {"first": "00000", "second": "<b>copy", "overlap": 37 / 39, "across_folds": True}
    ]
    assert "&lt;b&gt;copy" in (tmp_path / "audit" / "audit.html").read_text()


def test_near_copies_are_placed_in_the_folds_that_evaluate_draws_for_new_prompts(run, tmp_path):
    essays = invented_essays(10).assign(prompt=["P1", "P1", "P2", "P3", "P4"] * 6)
    for row in range(0, 30, 5):
        essays.loc[row + 1, "text"] = essays.loc[row, "text"] + " Ban ban."
    for flags, across in ([], True), (["--new-prompts"], False):
        pairs = audit_of(run, essays, tmp_path, *flags)["near_duplicates"]
        assert len(pairs) == 6 and any(pair["across_folds"] for pair in pairs) == across


def test_a_score_that_rests_on_authors_and_on_places_is_exposed(run, tmp_path):
    random = np.random.default_rng(0)
    by_author = pd.DataFrame(
        {"l1": "AB"[author % 2], "author": author, "text": invented_text(random, style=author)}
        for author in range(8)
        for _ in range(6)
    )
    assert "ungrouped" in flagged(audit_of(run, by_author, tmp_path))
    by_place = invented_essays(20, labels="AB", favoured_share=0)
    by_place["text"] += by_place["l1"].map({"A": " Ban Lisbon ban Lisbon.", "B": " Ban Warsaw ban Warsaw."})
    assert flagged(audit_of(run, by_place, tmp_path)) == {"masked"}


def test_names_in_a_script_without_capitals_are_not_checked_until_the_user_lists_them(run, tmp_path, capsys):
    random = np.random.default_rng(0)
    words = ["我", "喜欢", "学习", "朋友", "今天", "老师", "吃饭", "很好"]
    essays = pd.DataFrame(
        {"l1": l1, "text": f"{''.join(random.choice(words, 20))}。我住在{place}。我爱{place}。"}
        for l1, place in [("Japanese", "东京"), ("Korean", "首尔")] * 20
    )
    audit = audit_of(run, essays, tmp_path, "--language", "zh")
    assert audit["checks"]["masked"] is None and "--mask FILE" in audit["not_made"]["masked"]
    for report in capsys.readouterr().out, (tmp_path / "audit/audit.html").read_text():
        assert "Not checked: names and places masked." in report and "The checks found no" not in report
    flags = ["--language", "zh", "--mask", tmp_path / "places.txt"]
    (tmp_path / "places.txt").write_text("北京\n", "utf-8")
    assert "No name was found" in audit_of(run, essays, tmp_path, *flags)["not_made"]["masked"]
    (tmp_path / "places.txt").write_text("东京\n首尔\n", "utf-8")
    assert flagged(audit_of(run, essays, tmp_path, *flags)) == {"masked"}
