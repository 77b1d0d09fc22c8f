"""The `inspect` job."""

from dataclasses import replace
from functools import partial

from nli_spark.errors import SettingsError
from nli_spark.jobs.job import ESSAYS, LABELS, MODEL, READING, Job
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.settings.files import read_config
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import publish
from nli_spark.storage.stages import StageCache


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    if not (settings.essays.path or settings.model):
        raise SettingsError(
            f"inspect needs --essays or --model. For example: nli-spark inspect {JOB.example}"
        )
    if settings.essays.path:
        _show_essays(settings, out)
    # conf/default.toml names a model beside its essays, for other jobs.
    if settings.model and not (settings.essays.path and settings.model == read_config("default")["model"]):
        _show_card(settings, cache, runner)


def _show_card(settings: Settings, cache: StageCache, runner: Runner) -> None:
    from nli_spark.model.card import card_text
    from nli_spark.model.model import load_model

    model = load_model(settings, cache, runner, Location.parse(str(settings.model)))
    print(card_text(model.details))
    print(f"Model {model.fingerprint} is in {settings.model}")


def _show_essays(settings: Settings, out: Location) -> None:
    from nli_spark.corpus.inspection import INSPECTION_FORMAT, inspect_corpus
    from nli_spark.evaluation.splits import check_columns
    from nli_spark.report.inspection import inspection_text

    check = partial(check_columns, scheme=settings.evaluate.scheme)
    with publish(out, "inspection", INSPECTION_FORMAT) as draft, progress("Inspecting the essays"):
        inspection = inspect_corpus(settings.essays, check)
        (draft.folder / "inspection.json").write_json(inspection)
    print(inspection_text(inspection))
    print(f"\nThe whole lists are in {out / 'inspection.json'}")


JOB = Job(
    summary="Show what a corpus holds and what would stop training on it, or show a model's card.",
    example="--essays essays.csv",
    flags=(replace(ESSAYS, required=False), *READING, *LABELS, replace(MODEL, required=False)),
    run=run,
    default_out="out/inspect",
)
