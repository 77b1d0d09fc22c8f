import sys
from types import SimpleNamespace

import pytest

from nli_spark.errors import SetupError
from nli_spark.spark import versions


@pytest.fixture
def machine(monkeypatch):
    def describe(python=(3, 11), installed=None):
        found = [SimpleNamespace(version=installed)] if installed else []
        monkeypatch.setattr(versions, "sys", SimpleNamespace(version_info=python, executable=sys.executable))
        monkeypatch.setattr(versions, "metadata", SimpleNamespace(distributions=lambda name: found))

    for name in "NLI_SPARK_SPARK", "NLI_SPARK_SUBMIT", "SPARK_HOME":
        monkeypatch.delenv(name, raising=False)
    return describe


@pytest.mark.parametrize(
    ("python", "java", "installed", "chosen"),
    [
        ((3, 11), 17, None, "3.5"),
        ((3, 12), 11, None, "3.5"),
        ((3, 11), None, None, "3.5"),
        ((3, 11), 21, None, "4.1"),
        ((3, 13), 17, None, "4.1"),
        ((3, 13), 21, None, "4.1"),
        ((3, 13), 25, None, "4.3"),
        ((3, 14), 17, None, "4.3"),
        ((3, 11), 17, "4.1.4", "4.1"),
        ((3, 11), 21, "3.5.7", "4.1"),
    ],
)
def test_the_spark_that_fits_is_chosen(machine, python, java, installed, chosen):
    machine(python, installed)
    assert versions.choose_spark(java) == chosen


def test_a_spark_home_decides_and_must_match_pyspark(machine, monkeypatch, tmp_path):
    machine()
    (tmp_path / "jars").mkdir()
    (tmp_path / "jars/spark-core_2.13-4.0.1.jar").touch()
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    assert versions.choose_spark(17) == "4.0"
    versions.check_spark_home("4.0.2")
    with pytest.raises(SetupError, match=r"is not Spark 3\.5"):
        versions.check_spark_home("3.5.7")


@pytest.mark.parametrize(
    ("spark", "java", "remedy"),
    [("3.5.7", 21, r"pip install 'pyspark==4\.1"), ("4.1.4", 26, "environment.yml")],
)
def test_a_java_that_spark_cannot_run_on_is_refused_with_a_remedy(machine, spark, java, remedy):
    machine()
    with pytest.raises(SetupError, match=f"this is Java {java}.*{remedy}"):
        versions.check_java(spark, java)


@pytest.mark.parametrize(
    ("said", "version"), [('"1.8.0_412"', 8), ('"21.0.10-internal" 2026', 21), ('"25"', 25)]
)
def test_javas_version_is_read(monkeypatch, tmp_path, said, version):
    java = tmp_path / "bin/java"
    java.parent.mkdir()
    java.write_text(f"#!/bin/sh\necho 'openjdk version {said}' >&2\n")
    java.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert versions.java_version() == version
