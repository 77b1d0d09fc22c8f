from nli_spark.spark.worker_daemon import needless_archives


def test_only_the_archives_of_the_installed_spark_are_dropped(tmp_path):
    (tmp_path / "pyspark").mkdir()
    (tmp_path / "pyspark" / "__init__.py").touch()
    own = [f"{tmp_path}/pyspark/python/lib/pyspark.zip", f"{tmp_path}/pyspark/jars/spark-core.jar"]
    others = ["/opt/spark/python/lib/pyspark.zip", f"{tmp_path}/users.zip"]
    assert needless_archives([*own, *others, str(tmp_path)]) == own
    assert needless_archives([*own, *others]) == []


def test_workers_import_pyspark_from_plain_files(spark):
    [origin] = spark.sparkContext.parallelize([0], 1).map(lambda _: __import__("pyspark").__file__).collect()
    assert ".zip" not in origin
