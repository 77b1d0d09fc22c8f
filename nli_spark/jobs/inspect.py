"""The `inspect` job."""

from functools import partial

from nli_spark.jobs.job import ESSAYS, LABELS, READING, Job
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import publish
from nli_spark.storage.stages import StageCache


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.corpus.inspection import INSPECTION_FORMAT, inspect_corpus
    from nli_spark.evaluation.splits import check_columns
    from nli_spark.report.inspection import inspection_text

    essay_settings = settings.essays
    check = partial(check_columns, scheme=settings.evaluate.scheme)
    with publish(out, "inspection", INSPECTION_FORMAT) as draft, progress("Inspecting the essays"):
        inspection = inspect_corpus(Location.parse(str(essay_settings.path)), essay_settings, check)
        (draft.folder / "inspection.json").write_json(inspection)
    print(inspection_text(inspection))
    print(f"\nThe whole lists are in {out / 'inspection.json'}")


JOB = Job(
    summary="Show what a corpus holds: texts by label, duplicates, and what would stop training.",
    example="--essays essays.csv",
    flags=(ESSAYS, *READING, *LABELS),
    run=run,
    default_out="out/inspect",
)
