"""Short digests that say whether an input or a setting has changed."""

import hashlib
import json
import uuid
from datetime import UTC, datetime
from functools import cache
from typing import Any

from pydantic import BaseModel

from nli_spark.storage.location import PACKAGE_FOLDER, Location

RUN_TIME_FORMAT = "%Y%m%dT%H%M%S%fZ"


def fingerprint(*parts: Any) -> str:
    """A digest of JSON values, settings, sets and NumPy arrays."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=_as_json).encode()).hexdigest()[:16]


@cache
def code_fingerprint() -> str:
    """A digest of this package's source, so that no stage outlives the code that computed it."""
    digest = hashlib.sha256()
    for path in sorted(PACKAGE_FOLDER.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def checksum(file: Location) -> str:
    """The SHA-256 of a file's content."""
    with file.reading() as path, path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def new_run_id() -> str:
    """A name that no other run has, and that sorts by time."""
    return f"{datetime.now(UTC).strftime(RUN_TIME_FORMAT)}-{uuid.uuid4().hex[:8]}"


def _as_json(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    # NumPy's arrays, told by their looks: importing it would slow the start of every command.
    if hasattr(value, "tobytes") and not value.dtype.hasobject:
        return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, set | frozenset):
        return sorted(value)
    raise TypeError(f"cannot fingerprint a {type(value).__name__}")
