"""What an output folder remembers of its CSV exports: `predict` extends them, and `forget` must find them."""

from pydantic import BaseModel, ValidationError

from nli_spark.scheduling.ledger import RUNS
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.location import Location

_FOLDER = f"{RUNS}/exports"


class ExportRecord(BaseModel):
    out: str
    target: str
    model: str  # whose results are the current ones
    labels: list[str]
    # The ledger's and the file's state when the file was written. They are unset while it is being made.
    run: int = 0
    generation: str | None = None
    size: int = 0
    modified: float = 0


def all_records(out: Location) -> list[ExportRecord]:
    records = (_read(entry.location) for entry in (out / _FOLDER).children())
    return [record for record in records if record]


def untouched_record(out: Location, target: Location) -> ExportRecord | None:
    """An export's record, if the file is as we left it."""
    record, entry = _read(_file(out, target.uri)), target.stat()
    if record and entry and (record.size, record.modified) == (entry.size, entry.modified):
        return record
    return None


def save_record(out: Location, record: ExportRecord) -> None:
    file = _file(out, record.target)
    if not file.exists():
        # A schedule may name its export after the date, and remove the old ones.
        for known in all_records(out):
            if known.size and not Location(known.target).exists():
                _file(out, known.target).delete()
    file.write_json(record.model_dump())


def _file(out: Location, target: str) -> Location:
    return out / _FOLDER / f"{fingerprint(target)}.json"


def _read(file: Location) -> ExportRecord | None:
    try:
        return ExportRecord.model_validate_json(file.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        return None
