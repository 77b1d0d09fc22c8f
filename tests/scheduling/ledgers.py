"""Runs on a ledger with no model in them, and the checks of kills and overlaps, for any store."""

import itertools
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from nli_spark.scheduling import forgetting, tables
from nli_spark.scheduling.export import export_csv, renew_exports
from nli_spark.scheduling.index import load_index, save_index, updated_index
from nli_spark.scheduling.ledger import Ledger
from nli_spark.scheduling.rows import schema_of, with_columns
from nli_spark.storage.location import Location

TABLES = ["predictions", "rejected"]


class Killed(BaseException):
    pass


def rows(table, ids, run):
    cells = {"source": "a.csv", "row": 2, "text_hash": "t", "context_hash": "c", "duplicate_id": False}
    cells |= {"model": "m", "run": run, "time": 0, "top": ["x"], "scores": [("x", 1.0)]}
    return pa.Table.from_pylist([{"id": name, **cells} for name in ids], schema_of(tables.TABLES[table]))


def stage(attempt, ids):
    """Add to both tables the ids that they lack."""
    index = load_index(attempt)
    new = sorted(set(ids) - set(index["id"].to_pylist()))
    for table in TABLES:
        attempt.add(table, [rows(table, new, attempt.run.number)])
    added = with_columns(rows("predictions", new, attempt.run.number), scored=True, duplicate_id=False)
    updated, _ = updated_index(index, with_columns(added, outcome="scored"), listed=[])
    save_index(attempt, index, updated)


def staged(ledger, ids):
    attempt = ledger.new_attempt()
    stage(attempt, ids)
    return attempt


def add(out, ids):
    ledger = Ledger(out)
    ledger.add_run(lambda attempt: stage(attempt, ids))
    forgetting.repair(ledger)


def add_and_export(out, ids):
    add(out, ids)
    export_csv(Ledger(out), out.parent / "all.csv", ["x"])


def forget(out, ids):
    ledger = Ledger(out)
    assert forgetting.erase(ledger, set(ids), sources=()) == []
    renew_exports(ledger, None)


def ids_in(place):
    with place.reading() as path:
        return sorted(pd.read_parquet(path, columns=["id"])["id"])


def stored(out, table):
    """The ids that a user's reader finds."""
    if all(entry.location.name.startswith(".") for entry in (out / table).children()):
        return []
    return ids_in(out / table)


def both(out):
    """The ids that both tables have."""
    found = stored(out, "predictions")
    assert stored(out, "rejected") == found
    return found


def exported(out):
    with (out.parent / "all.csv").reading() as path:
        return sorted(pd.read_csv(path)["id"])


def ids_anywhere(out):
    files = (entry.location for entry in out.walk() if entry.location.name.endswith((".parquet", ".tmp")))
    return sorted({name for file in files for name in ids_in(file)} | set(exported(out)))


@contextmanager
def before_each_change(action):
    def after_action(operation):
        def changing(*arguments):
            action()
            return operation(*arguments)

        return changing

    def in_store(location, open_path=Location.in_store):
        path = open_path(location)
        path.replace_with = after_action(path.replace_with)
        return path

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", after_action(Path.replace))
        patch.setattr(Location, "delete", after_action(Location.delete))
        patch.setattr(Location, "in_store", in_store)
        yield


def killed_at_every_step(folder, set_up, work, every=1):
    """An output folder for each change to storage. That one fails, and so do those that clean up."""
    for step in itertools.count(0, every):
        out, steps = folder / str(step) / "out", itertools.count()

        def die(step=step, steps=steps):
            if next(steps) >= step:
                raise Killed

        set_up(out)
        try:
            with before_each_change(die):
                work(out)
        except Killed:
            yield out
        else:
            assert step > 1
            return


def overtaken_at_every_step(folder, set_up, work, other_work, every=1):
    """An output folder for each change to storage, before which the other work was done whole. No lock."""
    for step in itertools.count(0, every):
        out, steps, results = folder / str(step) / "out", itertools.count(), []

        def overtake(step=step, steps=steps, out=out, results=results):
            if next(steps) == step:
                other_work(out)
                results.append(step)

        set_up(out)
        with before_each_change(overtake):
            work(out)
        if not results:
            assert step > 1
            return
        yield out


def check_kills_of_a_run(folder, earlier, every=1):
    for out in killed_at_every_step(
        folder, lambda out: earlier and add(out, earlier), lambda out: add(out, "abc"), every
    ):
        assert all(stored(out, table) in (earlier, list("abc")) for table in TABLES)
        add(out, "abcd")
        assert both(out) == list("abcd")
        assert not [file for file in out.walk() if "staged" in file.location.relative_to(out)]


def check_overlaps_of_runs(folder, every=1):
    """Both add to the same file, and the one that stalls must not put its version over the other's."""
    for out in overtaken_at_every_step(
        folder, lambda out: add(out, "a"), lambda out: add(out, "bc"), lambda out: add(out, "cd"), every
    ):
        assert both(out) == list("abcd")


def check_kills_of_forget(folder, every=1):
    for out in killed_at_every_step(
        folder, lambda out: add_and_export(out, "abc"), lambda out: forget(out, "b"), every
    ):
        for found in *(stored(out, table) for table in TABLES), exported(out):
            assert found in (list("abc"), list("ac"))
        forget(out, "b")
        assert both(out) == exported(out) == ids_anywhere(out) == list("ac")


def check_overlaps_of_forget(folder, every=1):
    def set_up(out):
        add_and_export(out, "abc")

    def adding(out):
        add_and_export(out, "d")

    def erasing(out):
        forget(out, "b")

    for name, work, other_work in ("forget-stalls", erasing, adding), ("run-stalls", adding, erasing):
        for out in overtaken_at_every_step(folder / name, set_up, work, other_work, every):
            assert both(out) == exported(out) == ids_anywhere(out) == list("acd")
