from pathlib import Path

import pytest

from docs.settings_page import settings_page
from nli_spark.errors import SettingsError
from nli_spark.settings import SHIPPED_FOLDER, Settings, parse_assignment, setting_keys, with_config


def assigned(*assignments):
    return Settings().changed(dict(map(parse_assignment, assignments)))


def test_values_as_people_type_them():
    settings = assigned("evaluate.folds = 7", "evaluate.baseline=False", "out=2024", "spark.options.a.b.c=1")
    assert (settings.evaluate.folds, settings.evaluate.baseline, settings.out) == (7, False, "2024")
    assert settings.spark.options == {"a.b.c": "1"}


def test_a_list_can_be_typed_without_quotes():
    for typed in ("tokens:3, characters:4", '["tokens:3", "characters:4"]', "[tokens:3,characters:4]"):
        assert assigned(f"cross_entropy.families={typed}").cross_entropy.families == (
            "tokens:3",
            "characters:4",
        )


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("evaluate.folds=1", r"evaluate.folds is '1'.*greater than or equal to 2"),
        ("evaluate.fold=3", "Did you mean evaluate.folds"),
        ("treebank=x", "Did you mean annotate.treebank"),
        ("system=svm", "'cross-entropy', 'stacked'"),
        ("evaluate.folds", "key=value"),
    ],
)
def test_a_mistake_names_the_value_and_the_remedy(assignment, message):
    with pytest.raises(SettingsError, match=message):
        assigned(assignment)


def test_a_file_from_notepad_merges_into_earlier_settings(tmp_path):
    text = '[evaluate]\r\nfolds = 3\r\n[spark.options]\r\nspark.ui.port = 1\r\n"spark.ui.enabled" = false\r\n'
    (tmp_path / "my.toml").write_text(text, encoding="utf-8-sig")
    settings = with_config(assigned("evaluate.baseline=false"), str(tmp_path / "my.toml"))
    assert (settings.evaluate.folds, settings.evaluate.baseline) == (3, False)
    assert settings.spark.options == {"spark.ui.port": "1", "spark.ui.enabled": "false"}


def test_a_broken_or_missing_file_is_named(tmp_path):
    (tmp_path / "my.toml").write_text("seed = \n")
    with pytest.raises(SettingsError, match=r"my.toml.*line 1"):
        with_config(Settings(), str(tmp_path / "my.toml"))
    with pytest.raises(SettingsError, match=r"no settings file absent.*default"):
        with_config(Settings(), "absent")


@pytest.mark.parametrize("path", sorted(SHIPPED_FOLDER.glob("*.toml")), ids=lambda path: path.stem)
def test_each_shipped_file_fits_the_schema_by_name_and_by_path(path):
    assert with_config(Settings(), path.stem) == with_config(Settings(), str(path))


def test_sparks_options_stay_off_the_record():
    assert "hunter2" not in str(
        assigned("spark.options.spark.hadoop.fs.s3a.secret.key=hunter2").for_the_record()
    )


def test_every_setting_is_documented():
    assert [key for key, field in setting_keys().items() if not field.description] == []
    page = Path(__file__).parents[1] / "docs" / "settings.md"
    assert page.read_text() == settings_page(), "python docs/settings_page.py > docs/settings.md"
