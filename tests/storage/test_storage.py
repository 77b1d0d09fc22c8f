from pathlib import Path

import pytest

from nli_spark.errors import SetupError
from nli_spark.spark.hadoop import HadoopPath
from nli_spark.storage.location import PACKAGE_FOLDER, Location
from tests.storage.stores import check_store


@pytest.mark.parametrize(
    ("text", "uri"),
    [
        ("essays/../a b.csv", f"{Path.cwd()}/a b.csv"),
        ("~/a", f"{Path.home().resolve()}/a"),
        ("~nosuchuser/a", f"{Path.cwd()}/~nosuchuser/a"),
        ("file:///corpus/a", "/corpus/a"),
        ("file:/corpus/a/", "/corpus/a"),
        ("file:///a%20b/100%", "/a b/100%"),
        ("file://localhost/a", "/a"),
        ("/a%20b", "/a%20b"),
        ("notes:a", f"{Path.cwd()}/notes:a"),
        ("hdfs:/a", "hdfs:///a"),
        ("dbfs:/a/", "dbfs:///a"),
        ("S3A://bucket/Key", "s3a://bucket/Key"),
        ("abfss://box@account.example/a", "abfss://box@account.example/a"),
        ("sample:essays.csv", f"{PACKAGE_FOLDER}/sample/essays.csv"),
        ("s3a://bucket/key/", "s3a://bucket/key"),
        ("hdfs:///user/a", "hdfs:///user/a"),
    ],
)
def test_parse(text, uri):
    assert Location.parse(text).uri == uri


@pytest.mark.parametrize(
    ("uri", "parent"),
    [
        ("/a/b", "/a"),
        ("/a", "/"),
        ("/", "/"),
        ("s3a://bucket/a", "s3a://bucket"),
        ("s3a://bucket", "s3a://bucket"),
        ("hdfs:///a", "hdfs:///"),
        ("hdfs:///", "hdfs:///"),
    ],
)
def test_parent(uri, parent):
    assert Location.parse(uri).parent == Location.parse(parent)
    assert (Location.parse(parent) / "x").uri == f"{parent.removesuffix('/')}/x"


def test_the_local_disk(tmp_path, spark):
    check_store(Location.parse(tmp_path / "store"), tmp_path / "local", spark)


def test_a_store_that_spark_cannot_reach_is_named(spark):
    with pytest.raises(SetupError, match=r"s3://bucket: .* s3a://"):
        Location.parse("s3://bucket/key").exists()


@pytest.mark.parametrize("name", ["run 12:30 [a]", "run 12:30/[a]", "{a}*/12:30"])
def test_spark_reads_a_path_with_a_colon_and_a_pattern(spark, tmp_path, name):
    table, text = (Location.parse(tmp_path / name / inner) for inner in ("table", "a.txt"))
    spark.range(3).write.parquet(table.spark_uri)
    text.write_text("a line")
    assert spark.read.parquet(table.spark_glob).count() == 3
    assert spark.read.text(text.spark_glob).first().value == "a line"


def test_a_failed_copy_to_a_store_that_cannot_drop_an_upload_keeps_the_target(spark, tmp_path):
    def in_store(name):
        return HadoopPath(spark, (tmp_path / name).as_uri())

    (tmp_path / "zeros").write_bytes(bytes(1 << 18))
    (tmp_path / "target").write_text("whole")
    # Hadoop leaves checksums beside a local copy, and fails to read on where the content differs.
    in_store("source").replace_with(in_store("zeros"))
    (tmp_path / "source").write_bytes(bytes(1 << 17) + b"x" * (1 << 17))
    with pytest.raises(OSError, match="ChecksumException"):
        in_store("target").replace_with(in_store("source"))
    assert (tmp_path / "target").read_text() == "whole"
    in_store("target").replace_with(in_store("zeros"))
    assert (tmp_path / "target").read_bytes() == bytes(1 << 18)
