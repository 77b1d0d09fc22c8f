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
    from nli_spark.annotate.annotator import prepare_annotator
    from nli_spark.features.background_building import tag_models, word_models
    from nli_spark.features.model_sets import BACKGROUND_KIND, Annotation, describe_files
    from nli_spark.systems.cross_entropy.families import usable_families, wanted_families, wanted_layers

    cross_entropy_settings = settings.cross_entropy
    layers = wanted_layers(cross_entropy_settings)
    with publish(out, BACKGROUND_KIND, checksums=True) as draft:
        tokenizer = prepare_annotator(settings, cache, runner, frozenset({"tokens"}))
        # Training a tagger takes minutes, and only one of the driver's cores.
        words, annotator = run_together(
            lambda: word_models(settings, cache, runner, tokenizer, wanted_families(cross_entropy_settings)),
            lambda: prepare_annotator(settings, cache, runner, layers),
        )
        families = usable_families(cross_entropy_settings, annotator.layers)
        tags = tag_models(settings, cache, runner, annotator, families, words)
        for family, file in (words.files | tags.files).items():
            file.copy_to(draft.folder / f"{family.stem}.arpa")
        draft.details.update(
            families=describe_files({family: [f"{family.stem}.arpa"] for family in families}),
            smoothing=cross_entropy_settings.smoothing,
            tokens=words.tokens,
            tagged_tokens=tags.tokens,
            prune=words.threshold,
            annotation=asdict(Annotation.of(annotator, settings.annotate)),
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
