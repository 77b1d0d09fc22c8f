"""The essays that the settings name, checked and stored as one table of texts."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from nli_spark.corpus.essays.discovery import discover
from nli_spark.corpus.essays.l1_choice import choose_l1s, l1_names
from nli_spark.corpus.essays.labels import LABEL_COLUMNS, usual_spellings
from nli_spark.corpus.essays.reading import in_batches
from nli_spark.corpus.essays.record import EMPTY, Essay
from nli_spark.corpus.essays.selection import Selection, repeated_id_problem, training_problem
from nli_spark.corpus.essays.sheet import sheet_state
from nli_spark.corpus.plain_arrow import array, record_batch
from nli_spark.corpus.schema import TEXT_SCHEMA
from nli_spark.errors import InputError
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.settings.corpus import EssaySettings
from nli_spark.storage.location import Location
from nli_spark.storage.stages import Stage, StageCache


def essay_stage(settings: Settings, cache: StageCache, *, labelled: bool, to_test: bool = False) -> Stage:
    """Read `essays.path` into a table of TEXT_SCHEMA. Every problem but an empty text is an error.

    Its details have `left_out`, the number of essays for each reason, and `warnings`.
    """
    essay_settings = settings.essays
    if essay_settings.path is None:
        raise InputError("No essays were given. Name them with --essays.")
    found = discover(Location.parse(essay_settings.path), essay_settings, labelled=labelled)

    def build(folder: Location) -> dict[str, Any]:
        found.report()
        selection = Selection(found, essay_settings, labelled=labelled)
        # A label's usual spelling and an L1's size are known only once every essay has been read.
        with tempfile.TemporaryDirectory(prefix="nli-spark-") as scratch:
            spool = Path(scratch) / "essays.arrow"
            labels = _spool(_checked(selection.essays(), found.folder, essay_settings, labelled), spool)
            if not labels["l1"]:
                raise selection.nothing_left()
            names = {name: usual_spellings(_given(labels[name])) for name in LABEL_COLUMNS}
            names["l1"] = l1_names(_given(labels["l1"]), essay_settings)
            if labelled:
                choice = choose_l1s(_given(labels["l1"]), essay_settings, to_test=to_test)
                selection.leave_out(labels["l1"], choice)
                names["l1"] = choice.names
            count = _write_parts(spool, names, folder / "table", labelled)
        if not count:
            raise selection.nothing_left()
        return {
            "layout": found.layout,
            "essays": count,
            "left_out": dict(selection.left_out),
            "warnings": selection.warnings,
        }

    entries = [*found.files, *filter(None, map(Location.stat, found.indexes))]
    listing = [(entry.location.uri, entry.size, entry.modified) for entry in entries]
    key = [
        found.root.uri,
        listing,
        sheet_state(essay_settings),
        essay_settings.model_dump(exclude={"path"}),
        labelled,
        to_test,
    ]
    told_of = len(cache.seen)
    stage = cache.stage("Reading the essays", key, build)
    # Once in each job, whether the stage is new or reused.
    if len(cache.seen) > told_of:
        for reason, count in stage.details["left_out"].items():
            log.info("%s essays are left out, as %s.", f"{count:,}", reason)
        for warning in stage.details["warnings"]:
            log.warning("%s", warning)
    return stage


def _checked(
    essays: Iterable[Essay], folder: Location, settings: EssaySettings, labelled: bool
) -> Iterator[Essay]:
    places: dict[str | None, str] = {}
    for essay in essays:
        problem = None if essay.problem == EMPTY else essay.problem
        if labelled:
            problem = problem or training_problem(essay, settings)
        if not problem and essay.id in places:
            problem = repeated_id_problem(str(essay.id), places[essay.id])
        if problem:
            raise InputError(f"{folder / essay.place}: {problem}.")
        places[essay.id] = essay.place
        yield essay


def _spool(essays: Iterable[Essay], spool: Path) -> dict[str, Counter[str | None]]:
    """Store the essays, and count each spelling of each label."""
    labels: dict[str, Counter[str | None]] = {name: Counter() for name in LABEL_COLUMNS}
    with pa.ipc.new_stream(str(spool), TEXT_SCHEMA) as writer:
        for batch in in_batches(essays, TEXT_SCHEMA):
            writer.write_batch(batch)
            for name, counts in labels.items():
                counts.update(batch[name].to_pylist())
    return labels


def _given(counts: Counter[str | None]) -> dict[str, int]:
    return {label: count for label, count in counts.items() if label is not None}


def _write_parts(
    spool: Path, names: Mapping[str, Mapping[str, str]], folder: Location, labelled: bool
) -> int:
    """Give each label its name. With a file for each batch, Spark reads a large corpus in several tasks."""
    count = 0
    with pa.OSFile(str(spool)) as file:
        for number, batch in enumerate(pa.ipc.open_stream(file)):
            columns = batch.to_pydict()
            for column, of_labels in names.items():
                columns[column] = list(map(of_labels.get, columns[column]))
            table = pa.Table.from_batches([record_batch(columns, TEXT_SCHEMA)])
            if labelled:
                table = table.filter(array([l1 is not None for l1 in columns["l1"]], pa.bool_()))
            if table.num_rows:
                with (folder / f"part-{number:05}.parquet").writing() as path:
                    pq.write_table(table, path)
            count += table.num_rows
    return count
