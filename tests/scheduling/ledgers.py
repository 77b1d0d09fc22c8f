"""Runs on a ledger with no model in them, and the checks of kills and overlaps, for any store."""

import itertools
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from nli_spark.scheduling import merging, tables
from nli_spark.scheduling.export import export_csv
from nli_spark.scheduling.forgetting import erase_rows, renew_exports
from nli_spark.scheduling.ledger import Ledger
from nli_spark.scheduling.schema import SCHEMAS, TABLES
from nli_spark.scheduling.tables import Tables
from nli_spark.storage.location import Location

_CHANGES_TO_STORAGE = [
    (Path, "replace"),
    (Location, "_replace_with"),
    (Location, "delete"),
    (merging, "_exchange"),
]


class Killed(BaseException):
    pass


def rows(table, ids, run):
    cells = {"source": "a.csv", "text_hash": "t", "model": "m", "run": run, "time": 0, "duplicate_id": False}
    cells |= {"top": ["x"], "scores": [("x", 1.0)], "probabilities": [("x", 1.0)]}
    return pa.RecordBatch.from_pylist([{"id": name, **cells} for name in ids], SCHEMAS[table])


def stage(attempt, out, ids):
    """Add to both tables the ids that they lack."""
    new = sorted(set(ids) - set(stored(out, "predictions")))
    for table in TABLES:
        with attempt.adding_to(table) as writer:
            writer.write(rows(table, new, attempt.number))
    return True


def staged(ledger, ids):
    attempt = ledger.new_attempt()
    stage(attempt, ledger.out, ids)
    return attempt


def add(out, ids):
    Ledger(out).add_run(lambda attempt: stage(attempt, out, ids))


def add_a_file_for_each(out, ids):
    """As format 1 did."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "FULL_FILE_BYTES", 0)
        for name in ids:
            add(out, [name])


def merge(out):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merging, "_FEWEST_FILES_SAVED", 1)
        merging.merge_small_files(Tables.listed(out))


def add_and_export(out, ids):
    add(out, ids)
    export_csv(Ledger(out), out.parent / "all.csv", "m", ["x"])


def forget(out, ids):
    ledger = Ledger(out)
    erased = erase_rows(ledger, set(ids))
    renew_exports(ledger, None)
    return erased


def ids_in(place):
    with place.reading() as path:
        return sorted(pd.read_parquet(path, columns=["id"])["id"])


def stored(out, table):
    """The ids that a user's reader finds."""
    if all(entry.location.name.startswith(".") for entry in (out / table).children()):
        return []
    return ids_in(out / table)


def both(out):
    """The ids that both tables have, for a user's reader and for ours."""
    listed, found = Tables.listed(out), stored(out, "predictions")
    assert stored(out, "rejected") == found
    for table in TABLES:
        assert sorted(name for batch in listed.batches(table) for name in batch["id"].to_pylist()) == found
    return found


def exported(out):
    with (out.parent / "all.csv").reading() as path:
        return sorted(pd.read_csv(path)["id"])


def ids_anywhere(out):
    files = (entry.location for entry in out.walk() if entry.location.name.endswith((".parquet", ".tmp")))
    return sorted({name for file in files for name in ids_in(file)} | set(exported(out)))


@contextmanager
def before_each_change(action):
    with pytest.MonkeyPatch.context() as patch:
        for owner, name in _CHANGES_TO_STORAGE:

            def changing(*arguments, operation=getattr(owner, name)):  # noqa: B008
                action()
                return operation(*arguments)

            patch.setattr(owner, name, changing)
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
                results.append(other_work(out))

        set_up(out)
        with before_each_change(overtake):
            work(out)
        if not results:
            assert step > 1
            return
        yield out, results[0]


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
    for out, _ in overtaken_at_every_step(
        folder, lambda out: add(out, "a"), lambda out: add(out, "bc"), lambda out: add(out, "cd"), every
    ):
        assert both(out) == list("abcd")


def check_kills_of_merging(folder, every=1):
    for out in killed_at_every_step(folder, lambda out: add_a_file_for_each(out, "abc"), merge, every):
        assert both(out) == list("abc")
        merge(out)
        add(out, "d")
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

    def forgetting(out):
        return forget(out, "b")

    for out, _ in overtaken_at_every_step(folder / "forget-stalls", set_up, forgetting, adding, every):
        assert both(out) == exported(out) == ids_anywhere(out) == list("acd")
    for out, erased in overtaken_at_every_step(folder / "run-stalls", set_up, adding, forgetting, every):
        # The stalled upload may bring the rows back, so the user is told to run it again.
        if erased.unfinished:
            assert not out.is_local
            forgetting(out)
        assert both(out) == exported(out) == ids_anywhere(out) == list("acd")
