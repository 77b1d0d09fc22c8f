"""Jars from Maven, fetched before the JVM starts, by the command line of the Ivy that Spark brings.

Spark's own `--packages` cannot leave out a package's dependencies, asks the network at every start, and
ends with a stack trace where a package cannot be had.
"""

import os
import re
import subprocess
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

_failures: dict[tuple[str, ...], str] = {}  # so that one process asks only once


def fetch(coordinate: str, properties: Mapping[str, str], *, transitive: bool = False) -> list[Path]:
    """The jars of `group:artifact:version`. Spark's properties may name mirrors or Ivy's settings."""
    record = Location(str(cache_folder() / "jars" / f"{coordinate.replace(':', '_')}.classpath"))
    if not (record.exists() and all(jar.exists() for jar in _jars_in(record))):
        settings = _settings(properties)
        if (coordinate, settings) not in _failures:
            with progress(f"Fetching {coordinate}"):
                cause = _resolve(coordinate, settings, properties, transitive, record)
            if cause is None:
                return _jars_in(record)
            _failures[coordinate, settings] = cause
        raise SetupError(
            f"{coordinate} cannot be fetched from Maven: {_failures[coordinate, settings]}. Check the "
            "network, name a mirror in spark.jars.repositories, or give the jar in spark.jars."
        )
    return _jars_in(record)


def _jars_in(record: Location) -> list[Path]:
    return [Path(jar) for jar in record.read_bytes().decode().strip().split(os.pathsep)]


def _settings(properties: Mapping[str, str]) -> str:
    """The text of Ivy's settings: the user's own, or else the mirrors and then Maven Central."""
    if file := properties.get("spark.jars.ivySettings"):
        return Location.parse(file).read_bytes().decode()
    roots = filter(None, map(str.strip, properties.get("spark.jars.repositories", "").split(",")))
    mirrors = [
        f'<ibiblio name="repo-{number}" m2compatible="true" root={quoteattr(root)}/>'
        for number, root in enumerate(roots, 1)
    ]
    return _IVY_SETTINGS.format("".join([*mirrors, _CENTRAL]))


def _resolve(
    coordinate: str, settings: str, properties: Mapping[str, str], transitive: bool, record: Location
) -> str | None:
    """Write the jars' paths into `record`, or give the cause of the failure."""
    settings_file, classpath = scratch_folder() / "ivy.xml", scratch_folder() / "classpath"
    settings_file.write_text(settings, encoding="utf-8")
    ivy_home = Path(properties.get("spark.jars.ivy") or cache_folder() / "ivy")
    java_options = _NETWORK_OPTION.findall(properties.get("spark.driver.extraJavaOptions", ""))
    command = [
        *(java_command(), "-XX:TieredStopAtLevel=1", *java_options),
        *("-cp", f"{spark_home()}/jars/*", "org.apache.ivy.Main"),
        *("-settings", str(settings_file), "-cache", str(ivy_home / "cache"), "-cachepath", str(classpath)),
        *("-dependency", *coordinate.split(":"), "-confs", "default", "-types", "jar", "bundle"),
        *([] if transitive else ["-notransitive"]),
    ]
    ivy = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if ivy.returncode == 0:
        record.write_bytes(classpath.read_bytes())
        return None
    # Ivy's report has the mirrors' addresses, which may hold passwords.
    said = ivy.stdout + ivy.stderr
    return "no repository that answered has it" if "not found" in said else "the download failed"
