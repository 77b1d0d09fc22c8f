import json
import re

import pandas as pd
import pytest

from nli_spark.errors import InputError, SettingsError
from tests.invented import invented_essays, saved
from tests.test_stored_formats import FORMAT_2, STORED

MARKUP = "<img src=x onerror=\"document.title='run'\">"


def train(run, folder, *flags):
    """Noise and markup. The L1 whose name is markup overuses "zorblax", and all use "the" too seldom."""
    essays = invented_essays(labels=["Alpha", "=Beta", MARKUP], favoured_share=0)
    marker = (essays["l1"] == MARKUP).map({True: " zorblax ", False: " "})
    essays["text"] = "<script>alert(1)</script>" + marker + essays["text"] + marker
    essays.loc[:4, "text"] += " the"
    run("train", "--essays", saved(essays, folder), "--tagger", "none", *flags, "--out", folder / "model")
    return essays


@pytest.fixture(scope="module")
def explanation(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")
    (folder / "general.txt").write_text("The cat saw the dog.\n" * 40 + "A zorblax is rare.\n")
    essays = train(run, folder, "--system", "tfidf", "--background", folder / "general.txt")
    new = pd.DataFrame({"id": ["../../" + MARKUP, "empty"], "text": [essays["text"].iloc[-1], ""]})
    run(
        "explain",
        "--model",
        folder / "model",
        "--essays",
        saved(new, folder, "new.csv"),
        "--out",
        folder / "out",
    )
    return folder / "out"


def test_a_planted_marker_tops_its_l1s_list(explanation):
    usage = pd.read_csv(explanation / "usage.csv").groupby(["l1", "reference", "direction"]).first()
    marker = usage.loc[MARKUP, "other L1s", "overused"]
    assert marker[["ngram", "uses", "writers", "reference_uses"]].tolist() == ["zorblax", 24, 12, 0]
    missed = usage.loc["'=Beta", "background", "underused"]
    assert missed[["ngram", "uses", "reference_uses", "reference_words"]].tolist() == ["the", 0, 80, 204]
    # The quoted essay has no label, so its line must not pass for one of this L1's.
    assert re.search("<mark>zorblax</mark>.*\n.*L1 not given", (explanation / "model.html").read_text())


def test_the_pages_escape_what_users_wrote_and_link_only_to_each_other(explanation):
    pages = sorted(explanation.rglob("*.html"))
    assert [page.relative_to(explanation).as_posix() for page in pages] == [
        "essays/0001-img-src-x-onerror-document-title-run.html",
        "essays/0002-empty.html",
        "essays.html",
        "model.html",
    ]
    for page in pages:
        assert not re.search("<script|<img", page.read_text())
        for link in re.findall('(?:src|href)="([^"#]+)', page.read_text()):
            assert (page.parent / link).resolve() in pages
    assert re.search(r'class="s6" title="\+[\d.]+">zorblax<', pages[0].read_text())
    assert "This essay has no words" in pages[1].read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--system", "stacked"], "is a stacked model"),
        (["--system", "cross-entropy", "--set", "cross_entropy.kernel=rbf"], "the rbf kernel"),
    ],
)
def test_a_model_that_is_no_sum_over_words_has_the_models_page_alone(run, tmp_path, capsys, flags, cause):
    train(run, tmp_path, *flags)
    explain = ["explain", "--model", tmp_path / "model", "--out", tmp_path / "out"]
    with pytest.raises(SettingsError, match=f"{cause}.*Without --ids"):
        run(*explain, "--essays", tmp_path / "essays.csv", "--ids", "00001")
    run(*explain, "--essays", tmp_path / "essays.csv")
    assert "No essay is shaded" in capsys.readouterr().out and not (tmp_path / "out/essays.html").exists()
    assert "<mark>zorblax</mark>" in (tmp_path / "out/model.html").read_text()


def test_essays_too_many_to_shade_still_give_example_lines(run, explanation, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("nli_spark.explain.evidence.MOST_ESSAYS", 2)
    flags = ["--model", explanation.parent / "model", "--essays", explanation.parent / "essays.csv"]
    run("explain", *flags, "--out", tmp_path)
    assert "36 are too many. Choose up to 2 with --ids" in capsys.readouterr().out
    assert "<mark>zorblax</mark>" in (tmp_path / "model.html").read_text()
    run("explain", *flags, "--ids", "20001", "--out", tmp_path)
    assert [page.name for page in tmp_path.glob("essays/*")] == ["0001-20001.html"]
    with pytest.raises(InputError, match="no essay with the id lost"):
        run("explain", *flags, "--ids", "lost", "--out", tmp_path)
    with pytest.raises(SettingsError, match=r"different ones.*'Alpha' and 'Alpha'"):
        run("explain", *flags, "--l1", "Alpha", "--against", "Alpha", "--out", tmp_path)


def test_ids_need_essays(run, tmp_path):
    with pytest.raises(SettingsError, match="Add --essays"):
        run("explain", "--model", tmp_path, "--ids", "e1", "--out", tmp_path / "out")


def test_one_l1_is_contrasted_with_another_without_essays(run, explanation, tmp_path):
    def contrast(*flags):
        run("explain", "--model", explanation.parent / "model", *flags, "--out", tmp_path)
        table = pd.read_csv(tmp_path / "contrast.csv")
        columns = ["l1", "reference", "direction", "uses", "reference_uses", "ratio"]
        return table.loc[table["ngram"] == "zorblax", columns].fillna("none").to_numpy().tolist()

    assert contrast("--l1", "Alpha", "--against", MARKUP) == [["Alpha", MARKUP, "underused", 0, 24, 0]]
    assert contrast("--l1", MARKUP) == [[MARKUP, l1, "overused", 24, 0, "none"] for l1 in ("'=Beta", "Alpha")]
    page = (tmp_path / "contrast.html").read_text()
    assert "zorblax" in page and not re.search("<mark>|<script|<img", page)
    with pytest.raises(SettingsError, match=r"L1s: .*Alpha.* given 'beta'"):
        contrast("--against", "beta")


def test_a_model_of_format_1_keeps_its_pages(run, tmp_path):
    explain = ["explain", "--model", STORED / "ensemble", "--l1", "German", "--out", tmp_path]
    with pytest.raises(SettingsError, match=r"format 1.*Train it again"):
        run(*explain)
    run(*explain, "--essays", STORED / "essays.csv")
    stored = [
        {**l1, **ranking, **entry}
        for l1 in json.loads((STORED / "ensemble/usage.json").read_text())["l1s"]
        for ranking in l1["rankings"]
        for entry in ranking["entries"]
    ]
    table, page = pd.read_csv(tmp_path / "usage.csv").iloc[:, :10], (tmp_path / "model.html").read_text()
    pd.testing.assert_frame_equal(table, pd.DataFrame(stored)[table.columns], check_dtype=False)
    assert page.count("<mark>") == sum(len(entry["examples"]) for entry in stored)
    assert len(list((tmp_path / "essays").iterdir())) == len(pd.read_csv(STORED / "essays.csv"))


def test_a_model_of_format_2_keeps_its_lists_and_lines(run, tmp_path):
    stored = pd.read_parquet(FORMAT_2 / "ensemble/usage.parquet")
    l1s = json.loads((FORMAT_2 / "ensemble/_manifest.json").read_text())["details"]["labels"]
    run("explain", "--model", FORMAT_2 / "ensemble", "--against", l1s[0], "--out", tmp_path)
    of_each_l1, of_the_pairs = (stored[stored["comparison"] // len(l1s) == part] for part in (0, 1))
    assert sorted(pd.read_csv(tmp_path / "usage.csv")["keyness"]) == sorted(of_each_l1["keyness"])
    assert (tmp_path / "model.html").read_text().count("<mark>") == of_each_l1["examples"].map(len).sum()
    assert set(pd.read_csv(tmp_path / "contrast.csv")["keyness"]) <= set(of_the_pairs["keyness"])
