"""The second half of submit.sh: run a job, and keep spark-submit's options for when it starts Spark."""

import os
import shlex
import sys
from collections.abc import Sequence
from typing import NoReturn

from nli_spark import cli
from nli_spark.errors import SettingsError

# Each is a property under another name. As settings, they stay off the JVM's command line.
_PROPERTY_OF_OPTION = {
    "--master": "spark.master",
    "--jars": "spark.jars",
    "--packages": "spark.jars.packages",
    "--repositories": "spark.jars.repositories",
    "--driver-java-options": "spark.driver.extraJavaOptions",
}
_OTHER_OPTIONS = (
    "--archives",
    "--deploy-mode",
    "--driver-class-path",
    "--driver-cores",
    "--driver-library-path",
    "--driver-memory",
    "--exclude-packages",
    "--executor-cores",
    "--executor-memory",
    "--files",
    "--keytab",
    "--name",
    "--num-executors",
    "--principal",
    "--properties-file",
    "--proxy-user",
    "--py-files",
    "--queue",
    "--total-executor-cores",
)


def part_arguments(arguments: Sequence[str]) -> tuple[list[str], dict[str, str], list[str]]:
    """spark-submit's options, Spark's properties, and the job's own flags."""
    options, flags = [], []
    properties: dict[str, str] = {}
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, attached = argument.partition("=")
        if name not in ("-c", "--conf", *_PROPERTY_OF_OPTION, *_OTHER_OPTIONS):
            flags.append(argument)
            continue
        value = attached if equals else next(remaining, None)
        if value is None:
            raise SettingsError(f"{name} needs a value.")
        if (name, value) == ("--deploy-mode", "cluster"):
            raise SettingsError(
                "--deploy-mode cluster: submit.sh keeps the driver on this machine. Leave the option out, or "
                "install nli-spark on the nodes and call spark-submit yourself, as docs/cluster.md shows."
            )
        if name in _OTHER_OPTIONS:
            options += [name, value]
        elif name in _PROPERTY_OF_OPTION:
            if properties.setdefault(_PROPERTY_OF_OPTION[name], value) != value:
                raise SettingsError(f"{name} is given twice, and takes one value. Give it once.")
        elif "=" in value:
            key, _, given = value.partition("=")
            properties[key] = given
        else:
            raise SettingsError(f"--conf {value}: give a Spark property as key=value, or a file as --config.")
    return options, properties, flags


def main() -> NoReturn:
    job, *arguments = sys.argv[1:]
    try:
        options, properties, flags = part_arguments(arguments)
    except SettingsError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    if options:
        os.environ["PYSPARK_SUBMIT_ARGS"] = shlex.join([*options, "pyspark-shell"])
    changes = {f"spark.options.{key}": value for key, value in properties.items()}
    if "spark.master" in properties:
        changes["spark.master"] = properties["spark.master"]
    cli.run_job(job, flags, changes)


if __name__ == "__main__":
    main()
