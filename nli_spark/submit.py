"""The second half of submit.sh: part Spark's options from a job's flags, and become spark-submit."""

import argparse
import os
import sys
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import NoReturn

import pyspark

from nli_spark.runtime.errors import NliSparkError, SettingsError
from nli_spark.runtime.session import prepare_launch
from nli_spark.runtime.settings import Settings, SparkSettings
from nli_spark.runtime.settings.files import parse_assignment, with_config

SPARK_OPTIONS = (
    "--archives",
    "--conf",
    "--deploy-mode",
    "--driver-class-path",
    "--driver-cores",
    "--driver-java-options",
    "--driver-library-path",
    "--driver-memory",
    "--exclude-packages",
    "--executor-cores",
    "--executor-memory",
    "--files",
    "--jars",
    "--keytab",
    "--master",
    "--name",
    "--num-executors",
    "--packages",
    "--principal",
    "--properties-file",
    "--proxy-user",
    "--py-files",
    "--queue",
    "--repositories",
    "--total-executor-cores",
)


def part_arguments(arguments: Sequence[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """spark-submit's options with their values, and everything else."""
    options, others = [], []
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, attached = argument.partition("=")
        name = "--conf" if name == "-c" else name
        if name not in SPARK_OPTIONS:
            others.append(argument)
            continue
        value = attached if equals else next(remaining, None)
        if value is None:
            raise SettingsError(f"{name} needs a value.")
        if name == "--conf" and "=" not in value:
            raise SettingsError(f"--conf {value}: give a Spark property as key=value, or a file as --config.")
        if (name, value) == ("--deploy-mode", "cluster"):
            raise SettingsError(
                "--deploy-mode cluster: submit.sh keeps the driver on this machine. Leave the option out, or "
                "install nli-spark on the nodes and call spark-submit yourself, as docs/cluster.md shows."
            )
        options.append((name, value))
    return options, others


def submit_arguments(script: str, arguments: Sequence[str], driver_python: str) -> list[str]:
    """What spark-submit is called with. Of two values of one property, it takes the later."""
    options, flags = part_arguments(arguments)
    given = dict(value.split("=", 1) for name, value in options if name == "--conf")
    settings = _spark_settings(flags)
    master = dict(options).get("--master") or given.get("spark.master") or settings.master
    properties = prepare_launch(settings.model_copy(update={"master": master}))
    properties["spark.pyspark.driver.python"] = driver_python
    options = [*(("--conf", f"{key}={value}") for key, value in properties.items()), *options]
    return [*(word for option in options for word in option), script, *flags]


def _spark_settings(flags: Sequence[str]) -> SparkSettings:
    """Read without importing the job, which takes seconds. The job checks the other flags."""
    parser = argparse.ArgumentParser(prog="submit.sh", add_help=False, allow_abbrev=False)
    parser.add_argument("--config", action="append", default=[])
    parser.add_argument("--set", action="append", default=[])
    given, _ = parser.parse_known_args(flags)
    settings = reduce(with_config, given.config, Settings())
    return settings.changed(dict(map(parse_assignment, given.set)), origin="--set").spark


def main() -> NoReturn:
    driver_python, script, *arguments = sys.argv[1:]
    try:
        command = submit_arguments(script, arguments, driver_python)
    except NliSparkError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    # Spark's own search for its home fails on a path with spaces.
    home = os.environ.setdefault("SPARK_HOME", str(Path(pyspark.__file__).parent))
    os.execv(f"{home}/bin/spark-submit", ["spark-submit", *command])


if __name__ == "__main__":
    main()
