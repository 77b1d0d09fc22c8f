"""The first paper's stages as jobs of their own."""

from dataclasses import replace
from typing import Any, get_args

from nli_spark.jobs.job import (
    ANNOTATION,
    BACKGROUND,
    BACKGROUND_MODELS,
    ESSAYS,
    LABELS,
    READING,
    SAMPLE,
    Flag,
    job,
    needs,
)
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import publish
from nli_spark.storage.parts import part_files
from nli_spark.storage.stages import StageCache

# Parquet readers pass over a name that starts with an underscore, so --out can be read as one table.
_ANNOTATOR_FOLDER = "_annotator"


@job(
    replace(ESSAYS, required=False),
    *READING,
    BACKGROUND,
    SAMPLE,
    *ANNOTATION,
    example="--essays essays.csv --treebank en_ewt-ud-train.conllu --out annotated",
)
def run_annotate(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    """Split essays or background text into sentences and tokens, and tag them."""
    from nli_spark.annotate.annotator import prepare_annotator
    from nli_spark.annotate.stages import annotated_background, annotated_essays
    from nli_spark.corpus.schema import Layer

    if not (settings.essays.path or settings.background.path):
        raise needs("annotate", "--essays or --background")
    wanted = frozenset(get_args(Layer))
    # Parsing is many times slower than tagging, so it is done only when spaCy is asked for.
    if settings.annotate.annotator != "spacy" and not settings.annotate.spacy_pipeline:
        wanted -= {"syntax"}
    with publish(out, "annotated texts") as draft:
        annotator = prepare_annotator(settings, cache, runner, wanted)
        stages = {}
        if settings.essays.path:
            stages["essays"] = annotated_essays(settings, cache, runner, annotator, labelled=False)
        if settings.background.path:
            stages["background"] = annotated_background(settings, cache, runner, annotator)
        counts = {}
        for name, stage in stages.items():
            folder = draft.folder / name if len(stages) > 1 else draft.folder
            for number, part in enumerate(part_files(stage.folder / "table")):
                part.copy_to(folder / f"part-{number:05}.parquet")
            sizes = list(runner.map_batches(_sizes, stage.folder / "table"))
            counts[name] = {
                unit: sum(own[unit] for own in sizes) for unit in ("texts", "sentences", "tokens")
            }
        # The list of masked words would give away what the table hides.
        saved = annotator.masking_only([]).save(draft.folder / _ANNOTATOR_FOLDER)
        draft.details.update(annotator=saved, counts=counts)
    for name, count in counts.items():
        print(f"{name}: {', '.join(f'{number:,} {unit}' for unit, number in count.items())}")
    print(f"With {', '.join(sorted(annotator.layers))}, as Parquet in {out}")


def _sizes(batch: Any) -> dict[str, int]:
    sentences = batch["tokens"].flatten()
    return {"texts": len(batch), "sentences": len(sentences), "tokens": len(sentences.flatten())}


@job(
    replace(BACKGROUND, required=True),
    SAMPLE,
    *ANNOTATION,
    example="--background wikipedia/ --treebank en_ewt-ud-train.conllu --out out/background",
)
def run_build_background(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    """Build a language model of general text for each feature family."""
    from nli_spark.features.background import Background

    families, tokens, tagged = Background(settings, cache, runner).build(out)
    names = ", ".join(family.name for family in families)
    print(f"Background models of {tokens:,} tokens ({names}) are in {out}")
    if 0 < tagged < tokens:
        print(f"A sample of {tagged:,} tokens was tagged. --set background.tagged_tokens=all tags all.")


@job(
    ESSAYS,
    *READING,
    *LABELS,
    *ANNOTATION,
    example="--essays essays.csv --treebank en_ewt-ud-train.conllu --out out/l1",
)
def run_build_l1_models(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    """Build a language model of each L1's essays for each feature family."""
    from nli_spark.systems.cross_entropy.feature_table import build_l1_models

    labels, families = build_l1_models(settings, cache, runner, out)
    names = ", ".join(family.name for family in families)
    print(f"Models of {len(labels)} L1s ({names}) are in {out}")


@job(
    ESSAYS,
    *READING,
    Flag("--l1-models", "cross_entropy.l1_models", "DIR"),
    BACKGROUND_MODELS,
    BACKGROUND,
    SAMPLE,
    *ANNOTATION,
    example="--essays essays.csv --l1-models out/l1 --background-models out/background --out out/scores",
)
def run_score_essays(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    """Score essays against the L1 and background models, and write the features as Parquet."""
    from nli_spark.annotate.corpus import sample_notice
    from nli_spark.systems.cross_entropy.feature_table import build_l1_models, write_features

    with publish(out, "features") as draft:
        if given := settings.cross_entropy.l1_models:
            l1_folder = Location.parse(given)
        else:
            log.info("No --l1-models is given, so they are built from these essays.")
            l1_folder = draft.folder / "l1-models"
            build_l1_models(settings, cache, runner, l1_folder)
        essays, left_out = write_features(settings, cache, runner, l1_folder, draft.folder / "features")
        (draft.folder / "l1-models").delete()
    print(f"The features of {essays:,} essays are in {out / 'features'}")
    if left_out:
        print(f"{left_out:,} share a text or an author with the L1 models, and were scored by leave-one-out.")
    if notice := sample_notice(settings):
        print(notice)
