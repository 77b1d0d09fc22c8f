"""The job that writes essays or background text with their sentences, tokens and tags."""

from dataclasses import replace
from typing import Any, get_args

from nli_spark.errors import SettingsError
from nli_spark.jobs.job import ANNOTATION, BACKGROUND, ESSAYS, READING, SAMPLE, Job
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import publish
from nli_spark.storage.parts import part_files
from nli_spark.storage.stages import Stage, StageCache

FORMAT_VERSION = 1
# Parquet readers pass over a name that starts with an underscore, so --out can be read as one table.
_ANNOTATOR_FOLDER = "_annotator"
_EXAMPLE = "--essays essays.csv --treebank en_ewt-ud-train.conllu --out annotated"


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.annotate.annotator import prepare_annotator
    from nli_spark.annotate.schema import Layer
    from nli_spark.annotate.stages import annotated_background, annotated_essays

    if not (settings.essays.path or settings.background.path):
        raise SettingsError(
            f"annotate needs --essays or --background. For example: nli-spark annotate {_EXAMPLE}"
        )
    wanted = frozenset(get_args(Layer))
    # Parsing is many times slower than tagging, so it is done only when spaCy is asked for.
    if settings.annotate.annotator != "spacy" and not settings.annotate.spacy_pipeline:
        wanted -= {"syntax"}
    with publish(out, "annotated texts", FORMAT_VERSION) as draft:
        annotator = prepare_annotator(settings, cache, runner, wanted)
        stages = {}
        if settings.essays.path:
            stages["essays"] = annotated_essays(settings, cache, runner, annotator, labelled=False)
        if settings.background.path:
            stages["background"] = annotated_background(settings, cache, runner, annotator)
        for name, stage in stages.items():
            _copy_table(stage, draft.folder / name if len(stages) > 1 else draft.folder)
        counts = {name: _count(runner, stage) for name, stage in stages.items()}
        # The list of masked words would give away what the table hides.
        saved = annotator.masking_only([]).save(draft.folder / _ANNOTATOR_FOLDER)
        draft.details.update(annotator=saved, counts=counts)
    for name, count in counts.items():
        print(f"{name}: {', '.join(f'{number:,} {unit}' for unit, number in count.items())}")
    print(f"With {', '.join(sorted(annotator.layers))}, as Parquet in {out}")


def _copy_table(stage: Stage, folder: Location) -> None:
    for number, part in enumerate(part_files(stage.folder / "table")):
        part.copy_to(folder / f"part-{number:05}.parquet")


def _count(runner: Runner, stage: Stage) -> dict[str, int]:
    def sizes(batch: Any) -> tuple[int, int, int]:
        sentences = batch["tokens"].flatten()
        return len(batch), len(sentences), len(sentences.flatten())

    totals = map(sum, zip(*runner.map_batches(sizes, stage.folder / "table"), strict=True))
    return dict(zip(("texts", "sentences", "tokens"), totals, strict=False))


JOB = Job(
    summary="Split essays or background text into sentences and tokens, and tag them.",
    example=_EXAMPLE,
    flags=(replace(ESSAYS, required=False), *READING, BACKGROUND, SAMPLE, *ANNOTATION),
    run=run,
)
