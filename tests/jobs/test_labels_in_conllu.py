import json

import pytest

from nli_spark.errors import InputError
from tests.invented import invented_essays


@pytest.fixture
def treebank(tmp_path):
    """Tagged essays, with a level beside the L1."""
    lines = []
    for number, essay in invented_essays(6).iterrows():
        lines += [
            f"# newdoc id = {essay['id']}",
            f"# l1 = {essay['l1']}",
            f"# proficiency = B{number % 2 + 1}",
        ]
        words = enumerate(essay["text"].split(), start=1)
        lines += [*(f"{place}\t{word}\t_\tX\tX" + 5 * "\t_" for place, word in words), ""]
    (tmp_path / "essays.conllu").write_text("\n".join(lines) + "\n")
    return tmp_path / "essays.conllu"


def test_an_ensemble_that_used_none_of_their_tags_scores_plain_text(run, treebank, tmp_path, capsys):
    run("train", "--essays", treebank, "--out", tmp_path / "model")
    run("identify", "--model", tmp_path / "model", "--text", invented_essays(1, seed=1)["text"][1])
    assert capsys.readouterr().out.splitlines()[-1].startswith("Beta\t")


def test_another_of_their_labels_can_be_the_one_to_learn(run, treebank, tmp_path):
    run("inspect", "--essays", treebank, "--set", "essays.columns.l1=proficiency", "--out", tmp_path / "out")
    by_label = json.loads((tmp_path / "out/inspection.json").read_text())["by"]
    assert by_label["l1"] == by_label["proficiency"] and len(by_label["l1"]) == 2


@pytest.mark.parametrize("tested", ["raw.csv", "parsed.conllu"])
def test_a_masking_model_knows_its_training_essays_in_either_form(run, tmp_path, tested):
    """The model does not keep the listed word, which one writer used, and so masks less than training did."""
    essays = invented_essays(6)
    essays["text"] += " with Anna"
    essays.loc[1, "text"] += " and zofia"
    folder = tmp_path / "essays"
    folder.mkdir()
    essays[::2].to_csv(folder / "raw.csv", index=False)
    lines = []
    for essay in essays[1::2].itertuples():
        lines += [f"# newdoc id = {essay.id}", f"# l1 = {essay.l1}"]
        lines += [*(f"{place}\t{word}" + 8 * "\t_" for place, word in enumerate(essay.text.split(), 1)), ""]
    (folder / "parsed.conllu").write_text("\n".join(lines))
    (tmp_path / "words.txt").write_text("zofia\n")
    model = tmp_path / "model"
    run("train", "--essays", folder, "--mask", tmp_path / "words.txt", "--system", "tfidf", "--out", model)
    with pytest.raises(InputError, match="was trained on all 9 essays"):
        run("evaluate", "--model", model, "--essays", folder / tested, "--out", tmp_path / "out")
