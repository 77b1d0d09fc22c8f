"""The job that writes the cross-entropy system's features, for use in other tools."""

from nli_spark.jobs.job import ANNOTATION, BACKGROUND, BACKGROUND_MODELS, ESSAYS, READING, SAMPLE, Flag, Job
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import publish
from nli_spark.storage.stages import StageCache


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.annotate.corpus import sample_notice
    from nli_spark.systems.cross_entropy.feature_table import L1Folder

    with publish(out, "features") as draft:
        if given := settings.cross_entropy.l1_models:
            l1_folder = L1Folder.open(Location.parse(given))
        else:
            log.info("No --l1-models is given, so they are built from these essays.")
            l1_folder = L1Folder.build(settings, cache, runner, draft.folder / "l1-models")
        essays, left_out = l1_folder.write_features(settings, cache, runner, draft.folder / "features")
        (draft.folder / "l1-models").delete()
    print(f"The features of {essays:,} essays are in {out / 'features'}")
    if left_out:
        print(f"{left_out:,} share a text or an author with the L1 models, and were scored by leave-one-out.")
    if notice := sample_notice(settings):
        print(notice)


JOB = Job(
    summary="Score essays against the L1 and background models, and write the features as Parquet.",
    example="--essays essays.csv --l1-models out/l1 --background-models out/background --out out/scores",
    flags=(
        ESSAYS,
        *READING,
        Flag("--l1-models", "cross_entropy.l1_models", "DIR"),
        BACKGROUND_MODELS,
        BACKGROUND,
        SAMPLE,
        *ANNOTATION,
    ),
    run=run,
)
