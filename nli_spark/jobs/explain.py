"""The `explain` job."""

from nli_spark.errors import SettingsError
from nli_spark.jobs.job import MODEL, READING, Flag, Job
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import publish
from nli_spark.storage.stages import StageCache


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.corpus.essays import essay_stage
    from nli_spark.explain.evidence import check_contrast, explainer_of
    from nli_spark.explain.usage import read_usage
    from nli_spark.model.named_model import named_model
    from nli_spark.report.explanations import ESSAY_LIST, essay_file, essay_list, essay_page
    from nli_spark.report.usage import CONTRAST_PAGE, MODEL_PAGE, TABLES, usage_page, usage_table
    from nli_spark.storage.exports import write_csv

    wanted = settings.explain
    if wanted.ids and not settings.essays.path:
        raise SettingsError("--ids chooses among single essays. Add --essays.")
    model = named_model(settings, cache, runner)
    check_contrast(model, wanted.l1, wanted.against)
    usage = read_usage(model.folder)
    explainer = explainer_of(settings, model) if settings.essays.path else None
    lists = {MODEL_PAGE: usage.of_each_l1()}
    if (wanted.l1 or wanted.against) and not usage.summary.is_format_1:
        lists[CONTRAST_PAGE] = usage.pairs(wanted.l1, wanted.against)
    elif (wanted.l1 or wanted.against) and not explainer:
        raise SettingsError(
            f"{settings.model} is of format 1, which keeps no lists of one L1 against another. "
            "Train it again, or add --essays to contrast the two in single essays."
        )
    links = [*lists, *([ESSAY_LIST] if explainer else [])]
    with publish(out, "explanation") as draft:
        for page, shown in lists.items():
            (draft.folder / page).write_text(
                usage_page(page, model, usage.summary, shown, wanted.examples, links)
            )
            write_csv(map(usage_table, shown), draft.folder / TABLES[page])
        if explainer:
            texts = essay_stage(settings, cache, labelled=False).batches()
            with progress("Explaining the essays"):
                essays = enumerate(explainer.explain(texts), start=1)
                pages = [(essay_file(number, essay), essay) for number, essay in essays]
                for file, essay in pages:
                    (draft.folder / file).write_text(essay_page(model, essay))
            (draft.folder / ESSAY_LIST).write_text(essay_list(model, pages))
    print(f"What each L1 overuses and underuses is in {out / MODEL_PAGE}")
    if CONTRAST_PAGE in lists:
        print(f"One L1 against another is in {out / CONTRAST_PAGE}")
    if explainer:
        print(f"The shaded essays, {len(pages):,} in all, are listed in {out / ESSAY_LIST}")
    if model.notice:
        print(model.notice)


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
