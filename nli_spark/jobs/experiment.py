"""The `experiment` job."""

from nli_spark.jobs.job import ANNOTATION, BACKGROUND, ESSAYS, LABELS, READING, SAMPLE, Flag, Job
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import publish
from nli_spark.storage.stages import StageCache


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.annotate.corpus import sample_notice
    from nli_spark.corpus.discovery import layout_name
    from nli_spark.evaluation.experiments import corpus_for, experiments_named, protocols, run_experiment
    from nli_spark.report.comparison import experiment_latex, experiment_markdown
    from nli_spark.report.rendering import left_out_text
    from nli_spark.storage.exports import write_csv

    tables = experiments_named(str(settings.experiment.table))
    corpus, layout = corpus_for(settings, cache, runner, tables), layout_name(settings.essays)
    for table in tables:
        notices = [f"{len(corpus.essays):,} essays, annotated with: {', '.join(sorted(corpus.layers))}."]
        notices += filter(None, [sample_notice(settings)])
        # A folder for each, so that tables which are run one by one gather in one place.
        with publish(out / table.name, "experiment") as draft:
            results = []
            for benchmark, protocol in protocols(settings, corpus, layout, table.benchmarks).items():
                results.append(run_experiment(settings, cache, runner, corpus, table, benchmark, protocol))
                if left_out := left_out_text(protocol.unused(corpus)):
                    notices.append(f"With {protocol.description}, {left_out}")
            markdown = experiment_markdown(table, results, notices)
            (draft.folder / "table.tex").write_text(experiment_latex(table, results))
            (draft.folder / "table.md").write_text(markdown)
            write_csv(results, draft.folder / "table.csv")
        print(markdown)
    print(f"The tables are in {out}")


JOB = Job(
    summary="Run a result table of Kríž et al. or of Cimino and Dell'Orletta on a corpus.",
    example="kriz-families --essays essays.csv --treebank en_ewt-ud-train.conllu --out tables",
    flags=(
        Flag("TABLE", "experiment.table", "TABLE", required=True),
        ESSAYS,
        *READING,
        *LABELS,
        BACKGROUND,
        SAMPLE,
        *ANNOTATION,
    ),
    run=run,
)
