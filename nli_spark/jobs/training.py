"""The jobs that look at a corpus, train a model on it, and show what the model has learned."""

from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from nli_spark.errors import SettingsError
from nli_spark.jobs.job import ESSAYS, LABELS, MODEL, READING, TRAINING, Flag, job, needs
from nli_spark.progress import log, progress
from nli_spark.settings import Settings, read_config
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import MANIFEST_NAME, publish
from nli_spark.storage.stages import StageCache

if TYPE_CHECKING:
    from nli_spark.model.model import Model


@job(
    replace(ESSAYS, required=False),
    *READING,
    *LABELS,
    replace(MODEL, required=False),
    example="--essays essays.csv",
    default_out="out/inspect",
)
def run_inspect(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    """Show what a corpus holds and what would stop training on it, or show a model's card."""
    if not (settings.essays.path or settings.model):
        raise needs("inspect", "--essays or --model")
    if settings.essays.path:
        from nli_spark.corpus.inspection import INSPECTION_FORMAT, inspect_corpus, inspection_text
        from nli_spark.evaluation.splits import given_protocol

        check = partial(given_protocol, scheme=settings.evaluate.scheme)
        with publish(out, "inspection", INSPECTION_FORMAT) as draft, progress("Inspecting the essays"):
            inspection = inspect_corpus(settings.essays, check)
            (draft.folder / "inspection.json").write_json(inspection)
        print(inspection_text(inspection))
        print(f"\nThe whole lists are in {out / 'inspection.json'}")
    # conf/default.toml names a model beside its essays, for other jobs.
    if settings.model and not (settings.essays.path and settings.model == read_config("default")["model"]):
        from nli_spark.model.model import Model, card_text

        model = Model(settings, Location.parse(settings.model))
        print(card_text(model.details))
        print(f"Model {model.fingerprint} is in {settings.model}")


@job(
    *TRAINING,
    Flag("--like", "like", "MODEL"),
    Flag("--adapt-to", "adapt_to", "TEXTS"),
    example="--essays essays.csv --out model",
)
def run_train(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    """Train a classifier on labelled essays, and save it as one movable folder."""
    from nli_spark.model.model import adaptation_text

    model = _trained(settings, cache, runner, out)
    essays, labels = sum(model.details["essays"].values()), model.labels
    print(f"Trained {model.system} on {essays:,} essays of {len(labels)} L1s: {', '.join(labels)}")
    print(f"Model {model.fingerprint} is in {out}")
    for remark in filter(None, (adaptation_text(model.details), model.notice)):
        print(remark)


def named_model(settings: Settings, cache: StageCache, runner: Runner) -> "Model":
    """The model of `--model`. In a run with no flags that is the sample's, which is trained if missing."""
    from nli_spark.model.model import Model

    folder, default = Location.parse(str(settings.model)), read_config("default")
    is_sample = (settings.model, settings.essays.path) == (default["model"], default["essays"]["path"])
    if (folder / MANIFEST_NAME).exists() or not is_sample:
        return Model(settings, folder)
    log.info("There is no model in %s yet, so one is trained on the sample.", folder)
    # `identify` has no --out, and so no work folder of its own.
    work = cache.folder if settings.out else folder.parent / "nli-spark-work"
    return _trained(settings, StageCache(work), runner, folder)


def _trained(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> "Model":
    from nli_spark.explain.counts import write_counts
    from nli_spark.model.model import Model
    from nli_spark.model.training import train_model

    train_model(settings, cache, runner, out, write_counts)
    return Model(settings, out)


@job(
    MODEL,
    Flag("--essays", "essays.path", "PATH"),
    *READING,
    Flag("--ids", "explain.ids", "ID", many=True),
    Flag("--l1", "explain.l1", "L1"),
    Flag("--against", "explain.against", "L1"),
    example="--model model --essays new-essays.csv --out explanation",
)
def run_explain(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    """Show what each L1 overuses and underuses, and which words of an essay speak for which L1."""
    from nli_spark.corpus.stage import essay_stage
    from nli_spark.explain import evidence
    from nli_spark.explain.lists import contrasts, read_usage
    from nli_spark.report.explanations import CONTRAST_PAGE, ESSAY_LIST, MODEL_PAGE, save_essays, save_lists

    wanted = settings.explain
    if wanted.ids and not settings.essays.path:
        raise SettingsError("--ids chooses among single essays. Add --essays.")
    model = named_model(settings, cache, runner)
    sides = [label for label in (wanted.l1, wanted.against) if label is not None]
    if len(set(sides).intersection(model.labels)) < len(sides):
        raise SettingsError(
            f"--l1 and --against take different ones of the model's L1s: {', '.join(model.labels)}. "
            f"They are given {' and '.join(map(repr, sides))}."
        )
    usage = read_usage(model.folder)
    read = essay_stage(settings, cache, labelled=False) if settings.essays.path else None
    obstacle = evidence.why_unshaded(model, len(wanted.ids) or read.details["essays"]) if read else None
    if obstacle and wanted.ids:
        raise SettingsError(f"{obstacle} Without --ids, the essays give the lists their example lines.")
    shaded = evidence.chosen_essays(read, wanted.ids) if read and not obstacle else None
    with progress("Making the lists"):
        lists = {MODEL_PAGE: list(usage.of_each_l1())}
        if sides and usage.summary.model_format > 1:
            lists[CONTRAST_PAGE] = contrasts(usage, wanted.l1, wanted.against)
        elif sides and not shaded:
            raise SettingsError(
                f"{settings.model} is of format 1, which keeps no lists of one L1 against another. "
                "Train it again, or add --essays to contrast the two in single essays."
            )
        if read and wanted.examples and usage.summary.model_format > 2:
            evidence.add_examples(chain(*lists.values()), model, read, wanted)
    pages = [*lists, ESSAY_LIST] if shaded else [*lists]
    with publish(out, "explanation") as draft, progress("Writing the pages"):
        for page, own in lists.items():
            save_lists(page, model, usage.summary, own, pages, draft.folder)
        if shaded:
            save_essays(model, evidence.explanations(model.scorer, shaded, wanted), draft.folder)
    print(f"What each L1 overuses and underuses is in {out / MODEL_PAGE}")
    if CONTRAST_PAGE in lists:
        print(f"One L1 against another is in {out / CONTRAST_PAGE}")
    if shaded:
        print(f"The shaded essays, {len(shaded):,} in all, are listed in {out / ESSAY_LIST}")
    for remark in filter(None, [obstacle, model.notice]):
        print(remark)
