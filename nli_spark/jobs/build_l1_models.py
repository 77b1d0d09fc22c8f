"""The job that builds a model of each L1's essays for each feature family."""

from nli_spark.jobs.job import ANNOTATION, ESSAYS, LABELS, READING, Job
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.systems.cross_entropy.feature_table import L1Folder

    built = L1Folder.build(settings, cache, runner, out)
    names = ", ".join(family.name for family in built.models)
    print(f"Models of {len(built.labels)} L1s ({names}) are in {out}")


JOB = Job(
    summary="Build a language model of each L1's essays for each feature family.",
    example="--essays essays.csv --treebank en_ewt-ud-train.conllu --out out/l1",
    flags=(ESSAYS, *READING, *LABELS, *ANNOTATION),
    run=run,
)
