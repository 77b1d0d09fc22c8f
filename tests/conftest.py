import os
from importlib import metadata, util
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from nli_spark.cli import JOBS, job_folders, read_settings
from nli_spark.errors import SetupError
from nli_spark.settings import Settings, SparkSettings
from nli_spark.spark.jars import spark_nlp_jars
from nli_spark.spark.runner import Runner
from nli_spark.spark.session import LazySession
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull
hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40
)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def start_spark(tmp_path_factory):
    """Gives the tests' one Spark session, which starts only if a test needs it."""
    # The JVM's optimising compiler costs more than it saves on tiny tables.
    options = {
        "spark.sql.shuffle.partitions": "1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseParallelGC",
    }
    settings = SparkSettings(master="local[2]", driver_memory="2g", options=options)
    session = LazySession("tests", Settings(spark=settings), tmp_path_factory.mktemp("logs") / "spark.log")
    yield session
    session.close()


@pytest.fixture(scope="session")
def spark(start_spark):
    return start_spark()


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    """One stage cache for all tests, so that the sample is annotated once."""
    return Location.parse(tmp_path_factory.mktemp("work"))


@pytest.fixture(scope="session")
def settings():
    """The built-in defaults. Change them with `settings.changed`."""
    return Settings()


@pytest.fixture(scope="session")
def cache(work):
    return StageCache(work)


@pytest.fixture(scope="session")
def runner(start_spark):
    """It runs every step in this process, as no test's input is large."""
    return Runner(start_spark, SparkSettings())


@pytest.fixture(scope="session")
def spark_runner(start_spark):
    return Runner(start_spark, SparkSettings(min_seconds=0))


@pytest.fixture(scope="session")
def run(start_spark, work):
    """Run a job from its flags, in the tests' session: run("train", "--essays", path, "--out", folder)."""

    def run_job(name, *arguments):
        settings = read_settings(name, ["--set", f"work={work}", *map(str, arguments)])
        out, own_work = job_folders(settings)
        JOBS[name].run(settings, StageCache(own_work), Runner(start_spark, settings.spark), out)

    return run_job


@pytest.fixture(scope="session")
def real_data():
    if "NLI_SPARK_DATA" not in os.environ:
        pytest.skip("NLI_SPARK_DATA does not name the folder of public corpora")
    return Path(os.environ["NLI_SPARK_DATA"]).resolve()


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Count a skipped test as a failure.")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """Leave out, by their markers, the tests that this Spark cannot run."""
    for item in items:
        if "tagging" in item.fixturenames:
            item.add_marker("spark_nlp")
    yield
    spark_version = metadata.version("pyspark")
    if spark_version.startswith("3.") or not util.find_spec("grpc"):
        leave_out(config, items, "spark4", "They need pyspark[connect] 4.")
    if any(item.get_closest_marker("spark_nlp") for item in items) and not config.getoption("--no-skips"):
        try:
            spark_nlp_jars(spark_version, {})
        except SetupError as error:
            leave_out(config, items, "spark_nlp", error)


def leave_out(config, items, marker, reason):
    if marked := [item for item in items if item.get_closest_marker(marker)]:
        config.get_terminal_writer().line(f"\nLeaving out the tests that are marked {marker}. {reason}")
        config.hook.pytest_deselected(items=marked)
        items[:] = [item for item in items if item not in marked]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", str(report.longrepr[-1])
    return report
