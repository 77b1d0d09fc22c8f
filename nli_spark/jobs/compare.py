"""The `compare` job."""

from nli_spark.errors import SettingsError
from nli_spark.jobs import evaluate
from nli_spark.jobs.job import Flag, Job
from nli_spark.settings import Settings
from nli_spark.settings.files import read_config
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import publish
from nli_spark.storage.stages import StageCache

_EXAMPLE = "out/ensemble out/stacked --out out/comparison"


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.evaluation.comparison import COMPARISON_FORMAT, compare, open_evaluation
    from nli_spark.report.comparison import PAGE_FILE, comparison_text, save_comparison

    folders = [Location.parse(path) for path in settings.evaluate.compared]
    with_baseline = settings.evaluate.compare_baseline
    if not folders and settings.essays.path == read_config("default")["essays"]["path"]:
        # A run with no flags. An evaluation that is there already is the user's, and stays.
        folders, with_baseline = [out.parent / "evaluate"], True
        if not folders[0].exists():
            evaluate.run(settings, cache, runner, folders[0])
            print()
    if len(folders) + with_baseline < 2:
        raise SettingsError(
            "compare needs two or more of evaluate's outputs, or one and --baseline. "
            f"For example: nli-spark compare {_EXAMPLE}"
        )
    with publish(out, "comparison", COMPARISON_FORMAT) as draft:
        comparison = compare([open_evaluation(folder) for folder in folders], with_baseline=with_baseline)
        (draft.folder / "comparison.json").write_json(comparison)
        save_comparison(comparison, draft.folder)
    print(comparison_text(comparison))
    print(f"The page is {out / PAGE_FILE}")


JOB = Job(
    summary="Compare evaluations of the same essays, with paired intervals and p-values.",
    example=_EXAMPLE,
    flags=(
        Flag("EVALUATION", "evaluate.compared", "EVALUATION", many=True),
        Flag("--baseline", "evaluate.compare_baseline", None),
    ),
    run=run,
)
