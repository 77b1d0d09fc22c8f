"""The job that turns general text into a model for each feature family."""

from dataclasses import asdict, replace

from nli_spark.jobs.job import ANNOTATION, BACKGROUND, SAMPLE, Job
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.spark.threads import run_together
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import publish
from nli_spark.storage.stages import StageCache


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.annotate.annotator import TOKENS, prepare_annotator
    from nli_spark.features.background import AnnotationRecord, Background
    from nli_spark.features.stored_models import BACKGROUND_KIND, describe_files
    from nli_spark.features.streams import usable_families, wanted_families, wanted_layers

    own, background = settings.cross_entropy, Background(settings, cache, runner)
    layers = wanted_layers(own)
    with publish(out, BACKGROUND_KIND, checksums=True) as draft:
        tokenizer = prepare_annotator(settings, cache, runner, TOKENS)
        # Training a tagger takes minutes, and only one of the driver's cores.
        words, annotator = run_together(
            lambda: background.word_models(tokenizer, wanted_families(own)),
            lambda: prepare_annotator(settings, cache, runner, layers),
        )
        families = usable_families(own, annotator.layers)
        tags = background.tag_models(annotator, families, words)
        for family, file in (words.files | tags.files).items():
            file.copy_to(draft.folder / f"{family.stem}.arpa")
        draft.details.update(
            families=describe_files({family: [f"{family.stem}.arpa"] for family in families}),
            smoothing=own.smoothing,
            tokens=words.tokens,
            tagged_tokens=tags.tokens,
            prune=words.threshold,
            annotation=asdict(AnnotationRecord.of(annotator, settings.annotate)),
        )
    names = ", ".join(family.name for family in families)
    print(f"Background models of {words.tokens:,} tokens ({names}) are in {out}")
    if 0 < tags.tokens < words.tokens:
        print(f"A sample of {tags.tokens:,} tokens was tagged. --set background.tagged_tokens=all tags all.")


JOB = Job(
    summary="Build a language model of general text for each feature family.",
    example="--background wikipedia/ --treebank en_ewt-ud-train.conllu --out out/background",
    flags=(replace(BACKGROUND, required=True), SAMPLE, *ANNOTATION),
    run=run,
)
