"""Jars from Maven, fetched before the JVM starts, by the command line of the Ivy that Spark brings.

Spark's own `--packages` cannot leave out a package's dependencies, asks the network at every start, and
ends with a stack trace where a package cannot be had.
"""

import os
import re
import select
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from xml.sax.saxutils import quoteattr

from nli_spark.errors import SetupError
from nli_spark.progress import progress
from nli_spark.spark.versions import java_command, spark_home
from nli_spark.storage.location import Location
from nli_spark.storage.scratch import cache_folder, scratch_folder

_IVY_SETTINGS = """<ivysettings>
  <settings defaultResolver="all"/>
  <caches lockStrategy="artifact-lock-nio"/>
  <resolvers><chain name="all" returnFirst="true">{}</chain></resolvers>
</ivysettings>"""
_CENTRAL = '<ibiblio name="central" m2compatible="true"/>'
_NETWORK_OPTION = re.compile(r"-D(?:https?\.|javax\.net\.|java\.net\.)\S+")
_ATTEMPTS = 3
_SECONDS_BETWEEN_ATTEMPTS = 2.0
_SILENT_SECONDS = 60  # after which a repository is taken not to answer
_STATUS = re.compile(r"HTTP response status: (\d+)")
_NO_ANSWER = "a repository failed or did not answer"

_failures: dict[tuple[str, ...], str] = {}  # so that one process asks only once


def fetch(coordinate: str, properties: Mapping[str, str], *, transitive: bool = False) -> list[Path]:
    """The jars of `group:artifact:version`. Spark's properties may name mirrors or Ivy's settings."""
    record = Location(str(cache_folder() / "jars" / f"{coordinate.replace(':', '_')}.classpath"))
    if record.exists() and all(jar.exists() for jar in _jars_in(record)):
        return _jars_in(record)
    asked = (
        coordinate,
        *(properties.get(f"spark.jars.{name}", "") for name in ("ivySettings", "repositories")),
    )
    if asked not in _failures:
        with progress(f"Fetching {coordinate}"):
            for attempt in range(_ATTEMPTS):
                time.sleep(attempt * _SECONDS_BETWEEN_ATTEMPTS)
                if (cause := _resolve(coordinate, properties, transitive, record)) != _NO_ANSWER:
                    break
        if cause is None:
            return _jars_in(record)
        _failures[asked] = cause
    raise SetupError(
        f"{coordinate} cannot be fetched from Maven: {_failures[asked]}. Check the network, name a mirror "
        "in spark.jars.repositories, or give the jar in spark.jars."
    )


def _jars_in(record: Location) -> list[Path]:
    return [Path(jar) for jar in record.read_bytes().decode().strip().split(os.pathsep)]


def _settings_file(properties: Mapping[str, str]) -> Path:
    """Ivy's settings: the user's own, or else the mirrors and then Maven Central."""
    if own := properties.get("spark.jars.ivySettings"):
        # Ivy must read the file where it lies, as the file may name its neighbours by ${ivy.settings.dir}.
        if not (file := Path(Location.parse(own).uri)).is_file():
            raise SetupError(f"spark.jars.ivySettings names {own}, which is no file on this machine.")
        return file
    roots = filter(None, map(str.strip, properties.get("spark.jars.repositories", "").split(",")))
    mirrors = [
        f'<ibiblio name="repo-{number}" m2compatible="true" root={quoteattr(root)}/>'
        for number, root in enumerate(roots, 1)
    ]
    file = scratch_folder() / "ivy.xml"
    file.write_text(_IVY_SETTINGS.format("".join([*mirrors, _CENTRAL])), encoding="utf-8")
    return file


def _resolve(
    coordinate: str, properties: Mapping[str, str], transitive: bool, record: Location
) -> str | None:
    """Write the jars' paths into `record`, or give the cause of the failure."""
    settings_file, classpath = _settings_file(properties), scratch_folder() / "classpath"
    ivy_home = Path(properties.get("spark.jars.ivy") or cache_folder() / "ivy")
    java_options = _NETWORK_OPTION.findall(properties.get("spark.driver.extraJavaOptions", ""))
    command = [
        *(java_command(), "-XX:TieredStopAtLevel=1", *java_options),
        *("-cp", f"{spark_home()}/jars/*", "org.apache.ivy.Main", "-debug"),
        *("-settings", str(settings_file), "-cache", str(ivy_home / "cache"), "-cachepath", str(classpath)),
        *("-dependency", *coordinate.split(":"), "-confs", "default", "-types", "jar", "bundle"),
        *([] if transitive else ["-notransitive"]),
    ]
    report = b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0) as ivy:
        assert ivy.stdout
        # Ivy would wait for ever. It prints dots while a download goes on, so silence is a stall.
        while select.select([ivy.stdout], [], [], _SILENT_SECONDS)[0]:
            if not (said := ivy.stdout.read(1 << 16)):
                break
            report += said
        else:
            ivy.kill()
            return _NO_ANSWER
    if ivy.returncode:
        return _cause(report.decode(errors="replace"))
    record.write_bytes(classpath.read_bytes())
    return None


def _cause(report: str) -> str:
    """Ivy calls every failure "not found". Its report is not shown, as addresses in it may hold passwords."""
    statuses = set(_STATUS.findall(report))
    if refusals := statuses & {"401", "403", "407"}:
        return f"a repository or proxy refused the credentials, with HTTP status {min(refusals)}"
    if statuses - {"404"} or re.search(r"Server access [eE]rror|Host \S+ not found|timed out", report):
        return _NO_ANSWER
    return "no repository has it" if "not found" in report else "Ivy's settings or its cache cannot be used"
