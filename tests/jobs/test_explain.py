import re

import pandas as pd
import pytest

from nli_spark.runtime.errors import SettingsError
from tests.invented import invented_essays, saved

MARKUP = "<img src=x onerror=\"document.title='run'\">"


def train(run, folder, *flags):
    """Noise and markup. The L1 whose name is markup overuses "zorblax", and all use "the" too seldom."""
    essays = invented_essays(labels=["Alpha", "=Beta", MARKUP], favoured_share=0)
    marker = (essays["l1"] == MARKUP).map({True: " zorblax ", False: " "})
    essays["text"] = "<script>alert(1)</script>" + marker + essays["text"] + marker
    essays.loc[:1, "text"] += " the"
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
    assert "<mark>zorblax</mark>" in (explanation / "model.html").read_text()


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
def test_a_model_that_is_no_sum_over_words_has_the_models_page_alone(run, tmp_path, flags, cause):
    train(run, tmp_path, *flags, "--set", "explain.examples=0")
    explain = ["explain", "--model", tmp_path / "model", "--out", tmp_path / "out"]
    with pytest.raises(SettingsError, match=f"{cause}.*Leave out --essays"):
        run(*explain, "--essays", tmp_path / "essays.csv")
    run(*explain)
    page = (tmp_path / "out/model.html").read_text()
    assert "zorblax" in page and "<mark>" not in page
    assert '"before"' not in (tmp_path / "model/usage.json").read_text()


def test_flags_for_single_essays_need_essays(run, tmp_path):
    with pytest.raises(SettingsError, match="Add --essays"):
        run("explain", "--model", tmp_path, "--l1", "Alpha", "--out", tmp_path / "out")
