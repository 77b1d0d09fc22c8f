import pytest


@pytest.fixture(scope="session")
def tfidf_model(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scheduling") / "model"
    run("train", "--essays", "sample:essays.csv", "--system", "tfidf", "--out", folder)
    return folder
