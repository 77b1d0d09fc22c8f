"""Jobs that get SIGKILL at several points, and are then run again."""

import sys

import pandas as pd
import pytest

from nli_spark.errors import ModelError
from nli_spark.model.model import Model
from nli_spark.storage.location import Location
from tests.halting import HALTED
from tests.invented import invented_essays, saved
from tests.processes import CHECKOUT, QUICK_DRIVER, running, wait_for

pytestmark = pytest.mark.integration
MODEL = CHECKOUT / "tests/fixtures/format-1/cross-entropy"


@pytest.fixture
def kill(tmp_path):
    def kill(arguments, *, before):
        """Halt the job before it changes a path that matches. Leaving the block kills it."""
        command, log = [sys.executable, "-m", "tests.halting", before, *arguments], tmp_path / "log"
        with running([*command, *QUICK_DRIVER], log, cwd=CHECKOUT) as job:
            wait_for(lambda: HALTED in log.read_text(), job, log)
        assert job.returncode == -9

    return kill


def results(out):
    table = pd.read_parquet(out / "predictions", columns=["id", "predicted", "probability"])
    return table.sort_values("id", ignore_index=True)


def test_predict(kill, run, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    essays, out = invented_essays(4), tmp_path / "scored"
    predict = ["predict", "--model", MODEL, "--essays", inbox, "--out", out]
    saved(essays[:3], inbox, "first.csv")
    run(*predict)

    saved(essays[3:6], inbox, "second.csv")
    kill(predict, before="/staged/predictions/")
    kill(predict, before="/vote-")
    assert len(results(out)) == 3
    kill(predict, before=r"/scored/predictions/run-\d+\.parquet")
    assert len(results(out)) == 3
    saved(essays[6:9], inbox, "third.csv")
    kill(predict, before="summary.json")
    assert len(results(out)) == 9

    saved(essays[9:], inbox, "fourth.csv")
    run(*predict)
    run(*predict[:-1], tmp_path / "undisturbed")
    assert results(out)["id"].tolist() == essays["id"].tolist()
    pd.testing.assert_frame_equal(results(out), results(tmp_path / "undisturbed"))


def test_train(kill, run, settings, tmp_path):
    essays, out = saved(invented_essays(), tmp_path), tmp_path / "model"
    flags = ["--essays", essays, "--system", "cross-entropy", "--tagger", MODEL / "annotator/tagger"]
    train = ["train", *flags, "--work", tmp_path / "work", "--out", out]

    def answers(model):
        scored = tmp_path / f"scored-by-{model.name}"
        run("predict", "--model", model, "--essays", essays, "--out", scored)
        return results(scored)

    kill(train, before="/annotating-.*/_done.json")
    kill(train, before="/scoring-by-leave-one-out-.*/_done.json")
    kill(train, before="/model/_manifest.json")
    with pytest.raises(ModelError, match="no finished model"):
        Model(settings, Location.parse(out))
    # It has committed, and has not yet removed the folder that it wrote into.
    kill(train, before=r"/model/_run-[^/]+$")
    assert len(Model(settings, Location.parse(out)).labels) == 3

    run(*train)
    run("train", *flags, "--out", tmp_path / "undisturbed")
    pd.testing.assert_frame_equal(answers(out), answers(tmp_path / "undisturbed"))
