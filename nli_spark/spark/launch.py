"""Starting Spark's JVM, through spark-submit, with what it must know before a session exists."""

import argparse
import locale
import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyspark
from pyspark.errors import PySparkRuntimeError

from nli_spark.errors import SettingsError, SetupError
from nli_spark.settings import Settings
from nli_spark.spark import jvm
from nli_spark.spark.jars import launch_jars
from nli_spark.spark.versions import check_java, check_spark_home, java_version, spark_home
from nli_spark.storage.scratch import scratch_folder, scratch_folder_in

LOOPBACK = "127.0.0.1"
LOG_CONFIGURATION = Path(__file__).with_name("log4j2.properties")
_PROPERTY = re.compile(r"^[ \t]*([^\s#!=:]+)[ \t=:]+(.*?)[ \t\r]*$", re.MULTILINE)
_JAR_PROPERTIES = ("spark.jars", "spark.jars.packages", "spark.driver.extraClassPath")


def launch(settings: Settings, log_file: Path) -> None:
    """Start the JVM. Its properties go in a private file, since `ps` shows a command line to every user."""
    check_spark_home(pyspark.__version__)
    check_java(pyspark.__version__, java_version())
    users_file, arguments = _submit_options()
    defaults = _defaults(users_file)
    properties = _properties(settings, dict(_PROPERTY.findall(defaults)), arguments)
    file = scratch_folder() / "spark.conf"
    # Spark reads no spark-defaults.conf beside such a file. Of two values of a property, it takes the later.
    file.write_text(f"{defaults}\n\n{as_java_properties(properties)}", encoding="utf-8")
    variables = {
        "PYSPARK_SUBMIT_ARGS": shlex.join(["--properties-file", str(file), *arguments, "pyspark-shell"]),
        **_environment(properties.get("spark.master")),
    }
    with ExitStack() as stack:
        stack.callback(file.unlink)
        stack.enter_context(_with_variables(variables))
        output = None
        if log_file != Path(os.devnull):
            with suppress(OSError):
                output = stack.enter_context(log_file.open("ab"))
        try:
            jvm.connect(output)
        except PySparkRuntimeError as error:
            place = f"in {log_file}" if output else "above"
            raise SetupError(f"Spark did not start. Its own message is {place}.") from error


def is_local(master: str | None) -> bool:
    return master is None or master == "local" or master.startswith("local[")


def private_folders(parents: str) -> str:
    """A scratch folder of this run in each of Spark's local folders, which it makes readable by all."""
    return ",".join(str(scratch_folder_in(Path(parent.strip()))) for parent in parents.split(","))


def as_java_properties(properties: Mapping[str, str]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\\s=:#!]", lambda found: f"\\u{ord(found[0]):04x}", text)

    return "".join(f"{escaped(key)}={escaped(value)}\n" for key, value in properties.items())


def _submit_options() -> tuple[str | None, list[str]]:
    """The properties file and the other options that submit.sh, or a user, has for spark-submit."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--properties-file")
    given, others = parser.parse_known_args(shlex.split(os.environ.get("PYSPARK_SUBMIT_ARGS", "")))
    return given.properties_file, [word for word in others if word != "pyspark-shell"]


def _defaults(users_file: str | None) -> str:
    usual = Path(os.environ.get("SPARK_CONF_DIR") or spark_home() / "conf") / "spark-defaults.conf"
    if users_file is None and not usual.exists():
        return ""
    try:
        return Path(users_file or usual).read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        raise SettingsError(f"Spark's properties cannot be read: {error}. Check the path.") from error


def _properties(settings: Settings, defaults: dict[str, str], arguments: list[str]) -> dict[str, str]:
    properties = {
        "spark.driver.memory": settings.spark.driver_memory,
        "spark.driver.defaultJavaOptions": f"-Dlog4j2.configurationFile={LOG_CONFIGURATION.as_uri()}",
        # The JVM of a Python program is launched as a shell, which turns this on.
        "spark.ui.showConsoleProgress": "false",
        **settings.spark.options,
    }
    if master := settings.spark.master or (defaults | properties).get("spark.master"):
        properties["spark.master"] = master
    given = defaults | properties
    named = " ".join([*arguments, *(given.get(key, "") for key in _JAR_PROPERTIES)])
    if jars := launch_jars(settings, given, named):
        uris = [given.get("spark.jars"), *(jar.as_uri() for jar in jars)]
        properties["spark.jars"] = ",".join(filter(None, uris))
    return properties


def _environment(master: str | None) -> dict[str, str]:
    # Spark's own search for its home fails on a path with spaces.
    variables = {"SPARK_HOME": str(spark_home())}
    if is_local(master):
        # Spark would look up this machine's name, which need not resolve.
        variables["SPARK_LOCAL_IP"] = os.environ.get("SPARK_LOCAL_IP", LOOPBACK)
    if parents := os.environ.get("SPARK_LOCAL_DIRS"):
        variables["SPARK_LOCAL_DIRS"] = private_folders(parents)
    if name := _utf8_locale():
        variables["LC_ALL"] = name
    return variables


def _utf8_locale() -> str | None:
    """Under LC_ALL=C, or a locale that is not installed, Python names files in UTF-8 and Java in ASCII."""
    if sys.getfilesystemencoding() != "utf-8":
        return None
    own = locale.setlocale(locale.LC_CTYPE)
    for name in ("C.UTF-8", "en_US.UTF-8"):
        with suppress(locale.Error):
            locale.setlocale(locale.LC_CTYPE, name)
            locale.setlocale(locale.LC_CTYPE, own)
            return name
    return None


@contextmanager
def _with_variables(variables: Mapping[str, str]) -> Iterator[None]:
    earlier = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(earlier)
