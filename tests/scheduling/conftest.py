import pytest

from tests.scheduling.inboxes import summary


@pytest.fixture(scope="session")
def tfidf_model(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scheduling") / "model"
    run("train", "--essays", "sample:essays.csv", "--system", "tfidf", "--out", folder)
    return folder


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "scored [1]"


@pytest.fixture
def export(tmp_path):
    return tmp_path / "all.csv"


@pytest.fixture
def predict(run, tfidf_model, inbox, out):
    def predict(*flags):
        usual = {"--model": tfidf_model, "--essays": inbox, "--out": out}
        run("predict", *(word for flag in usual if flag not in flags for word in (flag, usual[flag])), *flags)
        return {name: count for name, count in summary(out)["counts"].items() if count}

    return predict
