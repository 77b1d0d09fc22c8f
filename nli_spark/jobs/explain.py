"""The `explain` job."""

from itertools import chain

from nli_spark.errors import SettingsError
from nli_spark.jobs.job import MODEL, READING, Flag, Job
from nli_spark.jobs.train import named_model
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import publish
from nli_spark.storage.stages import StageCache


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.corpus.stage import essay_stage
    from nli_spark.explain import evidence
    from nli_spark.explain.lists import contrasts, read_usage
    from nli_spark.report.explanations import CONTRAST_PAGE, ESSAY_LIST, MODEL_PAGE, save_essays, save_lists

    wanted = settings.explain
    if wanted.ids and not settings.essays.path:
        raise SettingsError("--ids chooses among single essays. Add --essays.")
    model = named_model(settings, cache, runner)
    evidence.check_choices(model, wanted)
    scorer, usage = model.scorer(settings.undetermined), read_usage(model.folder)
    read = essay_stage(settings, cache, labelled=False) if settings.essays.path else None
    obstacle = evidence.why_unshaded(model, len(wanted.ids) or read.details["essays"]) if read else None
    shaded = evidence.chosen_essays(read, wanted.ids) if read and not obstacle else None
    with progress("Making the lists"):
        lists = {MODEL_PAGE: usage.of_each_l1()}
        if (wanted.l1 or wanted.against) and usage.summary.model_format > 1:
            lists[CONTRAST_PAGE] = contrasts(usage, wanted.l1, wanted.against)
        elif (wanted.l1 or wanted.against) and not shaded:
            raise SettingsError(
                f"{settings.model} is of format 1, which keeps no lists of one L1 against another. "
                "Train it again, or add --essays to contrast the two in single essays."
            )
        if read and wanted.examples and usage.summary.model_format > 2:
            evidence.add_examples(chain(*lists.values()), model, scorer, read, wanted)
    pages = [*lists, ESSAY_LIST] if shaded else [*lists]
    with publish(out, "explanation") as draft, progress("Writing the pages"):
        for page, own in lists.items():
            save_lists(page, model, usage.summary, own, wanted.examples, pages, draft.folder)
        if shaded:
            save_essays(model, evidence.explanations(model, scorer, shaded, wanted), draft.folder)
    print(f"What each L1 overuses and underuses is in {out / MODEL_PAGE}")
    if CONTRAST_PAGE in lists:
        print(f"One L1 against another is in {out / CONTRAST_PAGE}")
    if shaded:
        print(f"The shaded essays, {len(shaded):,} in all, are listed in {out / ESSAY_LIST}")
    for remark in filter(None, [obstacle, model.notice]):
        print(remark)


JOB = Job(
    summary="Show what each L1 overuses and underuses, and which words of an essay speak for which L1.",
    example="--model model --essays new-essays.csv --out explanation",
    flags=(
        MODEL,
        Flag("--essays", "essays.path", "PATH"),
        *READING,
        Flag("--ids", "explain.ids", "ID", many=True),
        Flag("--l1", "explain.l1", "L1"),
        Flag("--against", "explain.against", "L1"),
    ),
    run=run,
)
