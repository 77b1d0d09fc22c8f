"""The jobs that measure a system."""

from nli_spark.errors import SettingsError
from nli_spark.jobs.job import (
    ANNOTATION,
    BACKGROUND,
    ESSAYS,
    LABELS,
    READING,
    SAMPLE,
    TRAINING,
    Flag,
    job,
    needs,
)
from nli_spark.settings import Settings, read_config
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import publish
from nli_spark.storage.stages import StageCache

_CONFLICTS = (("model", "test"), ("model", "learning-curve"), ("test", "learning-curve"), ("model", "adapt"))
_TABLE = Flag("TABLE", "experiment.table", "TABLE", required=True)


@job(
    *TRAINING,
    Flag("--model", "evaluate.model", "DIR"),
    Flag("--test", "evaluate.test", "PATH"),
    Flag("--adapt", "evaluate.adapt", None),
    Flag("--learning-curve", "evaluate.learning_curve", None),
    example="--essays essays.csv --out evaluation",
)
def run_evaluate(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    """Cross-validate a system or test it on other essays, and write a report."""
    from nli_spark.evaluation import summary
    from nli_spark.evaluation.trials import cross_validated, model_tested, trained_and_tested
    from nli_spark.report.evaluation import REPORT_FILE, evaluation_text, save_report
    from nli_spark.storage.exports import write_csv

    for pair in _CONFLICTS:
        if all(getattr(settings.evaluate, flag.replace("-", "_")) for flag in pair):
            raise SettingsError(
                f"Both --{pair[0]} and --{pair[1]} are given. Give --essays A [--learning-curve] [--adapt] "
                "to cross-validate, --essays A --test B [--adapt], or --model M --essays B."
            )
    with publish(out, "evaluation", summary.EVALUATION_FORMAT) as draft:
        if settings.evaluate.model:
            trial = model_tested(settings, cache, runner)
        elif settings.evaluate.test:
            trial = trained_and_tested(settings, cache, runner)
        else:
            trial = cross_validated(settings, cache, runner)
        metrics = summary.summarise(trial)
        predictions = summary.prediction_table(trial)
        (draft.folder / summary.METRICS_FILE).write_json(metrics)
        write_csv([predictions], draft.folder / summary.PREDICTIONS_FILE)
        save_report(metrics, predictions, draft.folder)
    print(evaluation_text(metrics))
    print(f"The report is {out / REPORT_FILE}")


@job(*(flag for flag in TRAINING if flag.name != "--mask-names"), example="--essays essays.csv --out audit")
def run_audit(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    """Show how much of a score is language, and how much is topic, names or copied text."""
    from nli_spark.evaluation.audit import AUDIT_FORMAT, audit
    from nli_spark.report.evaluation import audit_page, audit_text

    with publish(out, "audit", AUDIT_FORMAT) as draft:
        findings = audit(settings, cache, runner)
        (draft.folder / "audit.json").write_json(findings)
        (draft.folder / "audit.html").write_text(audit_page(findings))
    print(audit_text(findings))
    print(f"The page is {out / 'audit.html'}")


@job(
    Flag("EVALUATION", "evaluate.compared", "EVALUATION", many=True),
    Flag("--baseline", "evaluate.compare_baseline", None),
    example="out/ensemble out/stacked --out out/comparison",
)
def run_compare(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    """Compare evaluations of the same essays, with paired intervals and p-values."""
    from nli_spark.evaluation.comparison import COMPARISON_FORMAT, compare
    from nli_spark.report.comparison import PAGE_FILE, comparison_text, save_comparison

    folders = [Location.parse(path) for path in settings.evaluate.compared]
    with_baseline = settings.evaluate.compare_baseline
    if not folders and settings.essays.path == read_config("default")["essays"]["path"]:
        # A run with no flags. An evaluation that is there already is the user's, and stays.
        folders = [out.parent / "evaluate"]
        with_baseline = True
        if not folders[0].exists():
            run_evaluate(settings, cache, runner, folders[0])
            print()
    if len(folders) + with_baseline < 2:
        raise needs("compare", "two or more of evaluate's outputs, or one and --baseline")
    with publish(out, "comparison", COMPARISON_FORMAT) as draft:
        comparison = compare(folders, with_baseline=with_baseline)
        (draft.folder / "comparison.json").write_json(comparison)
        save_comparison(comparison, draft.folder)
    print(comparison_text(comparison))
    print(f"The page is {out / PAGE_FILE}")


@job(
    _TABLE,
    ESSAYS,
    *READING,
    *LABELS,
    BACKGROUND,
    SAMPLE,
    *ANNOTATION,
    example="kriz-families --essays essays.csv --treebank en_ewt-ud-train.conllu --out tables",
)
def run_experiment(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    """Run a result table of Kríž et al. or of Cimino and Dell'Orletta on a corpus."""
    from nli_spark.annotate.corpus import sample_notice
    from nli_spark.corpus.discovery import discover
    from nli_spark.evaluation.experiments import corpus_for, experiments_named, protocols, run_experiment
    from nli_spark.report.comparison import experiment_latex, experiment_markdown
    from nli_spark.report.rendering import left_out_text
    from nli_spark.storage.exports import write_csv

    tables = experiments_named(str(settings.experiment.table), settings)
    corpus = corpus_for(cache, runner, tables)
    layout = discover(settings.essays, labelled=True).layout
    for table in tables:
        notices = [f"{len(corpus.essays):,} essays, annotated with: {', '.join(sorted(corpus.layers))}."]
        notices += filter(None, [sample_notice(settings)])
        # A folder for each, so that tables which are run one by one gather in one place.
        with publish(out / table.name, "experiment") as draft:
            results = []
            for benchmark, protocol in protocols(settings, corpus, layout, table.benchmarks).items():
                results.append(run_experiment(cache, runner, corpus, table, benchmark, protocol))
                if left_out := left_out_text(protocol.unused(corpus)):
                    notices.append(f"With {protocol.description}, {left_out}")
            markdown = experiment_markdown(table.title, results, notices)
            (draft.folder / "table.tex").write_text(experiment_latex(table.title, results))
            (draft.folder / "table.md").write_text(markdown)
            write_csv(results, draft.folder / "table.csv")
        print(markdown)
    print(f"The tables are in {out}")
