"""What a paper needs to say of a run: the libraries' versions, and the checksums of the essays."""

import hashlib
import json
import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from nli_spark import __version__
from nli_spark.annotate.tagger import Tagger
from nli_spark.corpus.essays import essay_stage
from nli_spark.settings import Settings
from nli_spark.storage.fingerprints import checksum
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

_LIBRARIES = (
    *("numpy", "scipy", "scikit-learn", "pandas", "pyarrow", "numba", "matplotlib"),
    *("kenlm", "pyspark", "spacy"),
)


def library_versions(tagger: Tagger | None) -> dict[str, str]:
    versions = {"nli-spark": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    # That of the jar which ran. The Python package may be another.
    return versions | ({"spark-nlp": tagger.version} if tagger else {})


def corpus_checksums(settings: Settings, cache: StageCache, *, to_test: bool = False) -> dict[str, Any]:
    """The SHA-256 of the file, if the corpus is one, and that of the essays in whatever layout and order."""
    location = Location.parse(str(settings.essays.path))
    entry = location.stat()
    of_essays = [
        hashlib.sha256(json.dumps(essay).encode()).digest()
        for texts in essay_stage(settings, cache, labelled=True, to_test=to_test).batches()
        for essay in texts.to_pylist()
    ]
    return {
        "path": settings.essays.path,
        "file_sha256": checksum(location) if entry and not entry.is_dir else None,
        "essays_sha256": hashlib.sha256(b"".join(sorted(of_essays))).hexdigest(),
    }
