"""The driver's Python packages as one archive, for executors that have only an interpreter."""

import importlib.metadata
import io
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path

from nli_spark.storage.location import PACKAGE_FOLDER

# Compiled packages fit one minor version, so the executors need an interpreter of this name.
INTERPRETER = f"python{sys.version_info.major}.{sys.version_info.minor}"
# Spark brings the first two. Our own files are taken from where they run, which may be a checkout.
_LEFT_OUT = {"pyspark", "py4j", "nli-spark", "pip", "mypy", "ruff"}
# PYTHONPATH alone does not run a folder's .pth files, and setuptools supplies distutils through one.
_SITE_HOOK = b"import os, site\nsite.addsitedir(os.path.dirname(__file__))\n"


def pack_environment(target: Path) -> None:
    """Write a tar file to unpack onto PYTHONPATH. Compressing it would take longer than sending it."""
    with tarfile.open(target, "w", format=tarfile.GNU_FORMAT, dereference=True) as archive:
        for name, path in dict(_files()).items():
            archive.add(path, name)
        hook = tarfile.TarInfo("sitecustomize.py")
        hook.size = len(_SITE_HOOK)
        archive.addfile(hook, io.BytesIO(_SITE_HOOK))


def _files() -> Iterator[tuple[str, Path]]:
    # In reverse, so that of two files of one name the one that Python imports comes last.
    for distribution in reversed(list(importlib.metadata.distributions())):
        if distribution.name in _LEFT_OUT:
            continue
        for file in distribution.files or ():
            path = Path(file.locate())
            if file.parts[0] != ".." and not file.is_absolute() and path.is_file():
                yield file.as_posix(), path
    for path in PACKAGE_FOLDER.rglob("*"):
        if path.is_file():
            yield path.relative_to(PACKAGE_FOLDER.parent).as_posix(), path
