"""Runs on a ledger with no Spark job in them, for any store."""

import itertools

import pandas as pd

from nli_spark.runtime.storage import Location
from nli_spark.scheduling.ledger import TABLES, Ledger


class Killed(BaseException):
    pass


def staged(ledger, ids):
    """An attempt that adds to both tables the ids that they lack."""
    attempt = ledger.new_attempt(ledger.settle())
    new = sorted(set(ids) - set(stored(ledger.out, "predictions")))
    for table in TABLES:
        frame = pd.DataFrame({"id": pd.Series(new, dtype="string")})
        (attempt.staged(table) / "part.parquet").write_bytes(frame.to_parquet())
    return attempt


def add(out, ids):
    ledger = Ledger(out)
    while not ledger.commit(staged(ledger, ids), "setup", {}, {}):
        pass


def stored(out, table):
    if all(entry.location.name.startswith(".") for entry in (out / table).children()):
        return []
    with (out / table).reading() as folder:
        return sorted(pd.read_parquet(folder)["id"])


def die_at(patch, step):
    """From this change to storage on, every one fails, those that clean up included."""
    steps = itertools.count()
    for name in ("writing", "_replace_with", "delete"):

        def dying(location, *arguments, operation=getattr(Location, name)):  # noqa: B008
            if next(steps) >= step:
                raise Killed
            return operation(location, *arguments)

        patch.setattr(Location, name, dying)


def check_kills_at_every_step(folder, monkeypatch, earlier):
    for step in itertools.count():
        out = folder / str(step)
        if earlier:
            add(out, earlier)
        try:
            with monkeypatch.context() as patch:
                die_at(patch, step)
                add(out, "abc")
            break
        except Killed:
            assert all(stored(out, table) in (earlier, list("abc")) for table in TABLES)
        add(out, "abcd")
        assert [stored(out, table) for table in TABLES] == [list("abcd")] * 2
        assert not [file for file in out.walk() if "staged" in file.location.relative_to(out)]
    assert step > 8
