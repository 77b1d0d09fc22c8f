import pytest

from nli_spark.storage import fingerprints
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache


@pytest.fixture
def stages(tmp_path):
    def get(keys, fail=False):
        def build(folders):
            get.built.append(sorted(folders))
            for name, folder in folders.items():
                (folder / "data").write_text(name)
            if fail:
                raise RuntimeError

        return StageCache(Location.parse(tmp_path)).stages("Counting things", keys, build)

    get.built = []
    return get


def test_only_missing_and_changed_stages_are_built(stages):
    first = stages({"a": 1, "b": 2})
    second = stages({"a": 1, "b": 3, "c": 4})
    stages({"a": 1})
    assert stages.built == [["a", "b"], ["b", "c"]]
    assert first["a"] == second["a"]
    assert first["b"].fingerprint != second["b"].fingerprint


def test_a_failed_build_is_not_reused(stages):
    with pytest.raises(RuntimeError):
        stages({"a": 1}, fail=True)
    stages({"a": 1})
    assert stages.built == [["a"], ["a"]]


def test_a_stage_that_lost_a_file_is_built_again_under_a_new_fingerprint(stages):
    first = stages({"a": 1})["a"]
    (first.folder / "data").delete()
    second = stages({"a": 1})["a"]
    assert (second.folder / "data").read_bytes() == b"a"
    assert second.fingerprint != first.fingerprint


def test_a_change_to_the_code_builds_again(stages, tmp_path, monkeypatch):
    (tmp_path / "package").mkdir()
    monkeypatch.setattr(fingerprints, "PACKAGE_FOLDER", tmp_path / "package")
    for source in "x = 1", "x = 1", "x = 2":
        (tmp_path / "package/module.py").write_text(source)
        monkeypatch.setattr(
            "nli_spark.storage.stages.code_fingerprint", fingerprints.code_fingerprint.__wrapped__
        )
        stages({"a": 1})
    assert stages.built == [["a"], ["a"]]
