"""Which Spark runs on which Java and Python. docs/install.md has the same table.

submit.sh runs this before anything is installed, to choose a Spark, so it imports no library.
"""

import os
import re
import shutil
import subprocess
import sys
from importlib import metadata, resources
from pathlib import Path

from nli_spark.errors import SetupError, python_command

JAVAS_OF_SPARK = {"3.5": (8, 11, 17), "4.0": (17, 21), "4.1": (17, 21), "4.2": (17, 21), "4.3": (17, 21, 25)}
# What submit.sh installs: the first that fits. Spark NLP's tagger is tested on Spark 3.5 alone.
_NEWEST_PYTHON_OF_SPARK = {"3.5": (3, 12), "4.1": (3, 13), "4.3": (3, 14)}
_CONDA = "`conda env create -f environment.yml && conda activate nli-spark` in the checkout"


def java_command() -> str:
    """The Java that Spark's scripts would start."""
    home = os.environ.get("JAVA_HOME")
    if command := shutil.which(f"{home}/bin/java" if home else "java"):
        return command
    if home:
        raise SetupError(f"JAVA_HOME is {home}, which has no bin/java. Point it at Java 17, or unset it.")
    raise SetupError(
        f"This step runs on Spark, which needs Java, and none was found. Install Java 17, or run {_CONDA}."
    )


def java_version() -> int:
    command = java_command()
    said = subprocess.run([command, "-version"], capture_output=True, text=True, check=False).stderr
    if version := re.search(r'version "(?:1\.)?(\d+)', said):
        return int(version[1])
    raise SetupError(f"{command} does not run: {said.strip()} Install Java 17, or run {_CONDA}.")


def spark_home() -> Path:
    """SPARK_HOME, or else the Spark that pip has installed."""
    return Path(os.environ.get("SPARK_HOME") or str(resources.files("pyspark")))


def jar_version(artifact: str) -> str | None:
    """The version of one of the jars in Spark's home. `artifact` may have a wildcard."""
    jars = sorted(spark_home().glob(f"jars/{artifact}-[0-9]*.jar"))
    version = re.search(r"-(\d+\.\d+\.\d+)", jars[0].name) if jars else None
    return version[1] if version else None


def spark_line(version: str) -> str:
    """`3.5` of `3.5.10`."""
    return ".".join(version.split(".")[:2])


def check_spark_home(pyspark_version: str) -> None:
    line = spark_line(pyspark_version)
    if spark_line(jar_version("spark-core_2.1?") or "") != line:
        raise SetupError(
            f"SPARK_HOME is {spark_home()}, which is not Spark {line}, as the installed PySpark is. "
            "Unset it, and the Spark that was installed with nli-spark is used."
        )


def check_java(spark_version: str, java: int) -> None:
    line = spark_line(spark_version)
    if line not in JAVAS_OF_SPARK or java in JAVAS_OF_SPARK[line]:
        return
    remedy = f"Point JAVA_HOME at Java 17, or run {_CONDA}"
    if fitting := _fitting(java):
        script = os.environ.get("NLI_SPARK_SUBMIT")
        install = f"{script} setup" if script else python_command(f"pip install 'pyspark=={fitting[0]}.*'")
        remedy = f"Point JAVA_HOME at Java 17, or get Spark {fitting[0]} with `{install}`"
    javas = " or ".join(map(str, JAVAS_OF_SPARK[line]))
    raise SetupError(f"Spark {line} runs on Java {javas}, and this is Java {java}. {remedy}.")


def choose_spark(java: int | None) -> str:
    """The Spark for this Python and Java: the one that is asked for, or the one that is there, if it fits."""
    asked = os.environ.get("NLI_SPARK_SPARK")
    if not asked and os.environ.get("SPARK_HOME"):
        asked = jar_version("spark-core_2.1?")
    if asked:
        if spark_line(asked) not in JAVAS_OF_SPARK:
            raise SetupError(
                f"NLI_SPARK_SPARK or SPARK_HOME asks for Spark {asked}. "
                f"Unset it, or ask for one of {', '.join(JAVAS_OF_SPARK)}."
            )
        return spark_line(asked)
    installed = [spark_line(found.version) for found in metadata.distributions(name="pyspark")]
    kept = [line for line in installed if java is None or java in JAVAS_OF_SPARK.get(line, ())]
    return [*kept, *_fitting(java), *_fitting(None)][0]


def _fitting(java: int | None) -> list[str]:
    return [
        line
        for line, newest_python in _NEWEST_PYTHON_OF_SPARK.items()
        if sys.version_info[:2] <= newest_python and (java is None or java in JAVAS_OF_SPARK[line])
    ]


def main() -> None:
    """Print the requirement for pip, and tell the user of the choice."""
    try:
        java, warning = java_version(), ""
    except SetupError:
        java, warning = None, f" No Java was found, which large inputs and taggers need: run {_CONDA}."
    line = choose_spark(java)
    if java and java not in JAVAS_OF_SPARK[line]:
        warning = f" It cannot run on that Java, which large inputs and taggers need: run {_CONDA}."
    python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    print(f"Chose Spark {line} for {python}{f' and Java {java}' if java else ''}.{warning}", file=sys.stderr)
    print(f"pyspark=={line}.*")


if __name__ == "__main__":
    try:
        main()
    except SetupError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
