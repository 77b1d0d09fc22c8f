"""Annotated essays and background text, as cached stages of Parquet."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.annotate.annotator import TAGGED, Annotator
from nli_spark.annotate.masking import capitals_show_names
from nli_spark.corpus.background.reading import background_stage
from nli_spark.corpus.schema import ANNOTATED_SCHEMA, TEXT_SCHEMA
from nli_spark.corpus.stage import essay_stage
from nli_spark.errors import InputError
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.batches import in_blocks
from nli_spark.storage.location import Location
from nli_spark.storage.stages import Stage, StageCache

Step = Callable[[pa.RecordBatch], pa.RecordBatch]
# A text is one string, with a sentence a line and spaces between its tokens. Spark and Parquet move that many
# times faster than a list of lists.
_TOKENIZED_SCHEMA = pa.schema([("tokenized", pa.string())])


def annotated_essays(
    settings: Settings, cache: StageCache, runner: Runner, annotator: Annotator, *, labelled: bool
) -> Stage:
    """The essays that the settings name, as a table of ANNOTATED_SCHEMA."""
    essays = essay_stage(settings, cache, labelled=labelled)
    runner.choose(essays.details["text_bytes"], annotator.bytes_a_second)
    needs_capitals = settings.annotate.mask_names and not settings.annotate.mask
    if needs_capitals and not capitals_show_names(next(essays.batches())["text"].to_pylist()):
        raise InputError(
            "--mask-names finds names by their capitals, and these essays have none that mark names. "
            "List the words to mask, one on each line, and give that file as --mask FILE."
        )
    return _annotated(cache, runner, annotator, "essays", essays)


def annotator_to_share(
    settings: Settings, cache: StageCache, runner: Runner, annotator: Annotator, writers: Mapping[str, int]
) -> Annotator:
    """The annotator for a model to keep: of the user's words to mask, it has those that two writers used.

    The others may be a learner's own name. `writers` gives each training essay's writer, by the essay's id.
    """
    masker, unmasked = annotator.masker, Annotator(annotator.language, rules=annotator.rules)
    if masker is None or not masker.own_words:
        return annotator

    def uses(batch: pa.RecordBatch) -> set[tuple[str, int]]:
        texts = zip(batch["id"].to_pylist(), unmasked.annotate(batch)["text"].to_pylist(), strict=True)
        return {
            (word, writers[essay])
            for essay, text in texts
            if essay in writers
            for word in masker.own_words_in(text)
        }

    found = runner.map_batches(uses, essay_stage(settings, cache, labelled=True).folder / "table")
    users = Counter(word for word, _ in set().union(*found))
    return annotator.masking_only(word for word, count in users.items() if count > 1)


def annotated_background(
    settings: Settings, cache: StageCache, runner: Runner, annotator: Annotator, share: float = 1.0
) -> Stage:
    """This share of the background's texts, annotated. A smaller share is part of a larger one."""
    texts = background_stage(settings, cache, runner)
    if share == 1:
        return _annotated(cache, runner, annotator, "background", texts)
    return _annotated(cache, runner, annotator, "background sample", texts, (share, settings.seed))


def tokenized_background(
    settings: Settings, cache: StageCache, runner: Runner, annotator: Annotator
) -> Stage:
    """The background's tokens alone, which `as_tokens` reads. The stage's details are their number."""
    tokenizer, texts = annotator.tokenizer, background_stage(settings, cache, runner)

    def tokenize(block: pa.RecordBatch) -> pa.RecordBatch:
        tokens = tokenizer.annotate(_as_texts(block))["tokens"]
        lines = pa.ListArray.from_arrays(tokens.offsets, pc.binary_join(tokens.values, " "))
        joined = pc.binary_join(lines, "\n")
        return pa.record_batch([joined.filter(pc.not_equal(joined, ""))], schema=_TOKENIZED_SCHEMA)

    def count(batch: pa.RecordBatch) -> int:
        return len(as_tokens(batch)["tokens"].flatten().flatten())

    def build(folder: Location) -> int:
        runner.map_table(_by_block(tokenize), texts.folder / "table", folder / "table", _TOKENIZED_SCHEMA)
        if tokens := sum(runner.map_batches(count, folder / "table")):
            return tokens
        raise InputError(
            f"The background {settings.background.path} has no words. "
            "Give another --background, or a larger --sample."
        )

    return cache.stage("Tokenizing the background", [texts.fingerprint, tokenizer.fingerprint], build)


def as_tokens(tokenized: pa.RecordBatch) -> pa.RecordBatch:
    """A batch of `tokenized_background` as the `tokens` column of annotated texts."""
    lines = pc.split_pattern(tokenized["tokenized"], "\n")
    sentences = pc.split_pattern(lines.values, " ")
    return pa.record_batch({"tokens": pa.ListArray.from_arrays(lines.offsets, sentences)})


def _annotated(
    cache: StageCache,
    runner: Runner,
    annotator: Annotator,
    subject: str,
    source: Stage,
    sample: tuple[float, int] | None = None,
) -> Stage:
    """The texts of `source`, or a `sample` of them, which is given by its share and its seed."""
    # Looking up lemmas is a stage of its own, so that jobs with and without them share the slow part.
    tagger = annotator.tagger
    tagging = replace(annotator, layers=TAGGED) if tagger else annotator

    def annotate(own: Annotator, target: Location) -> None:
        step = _by_block(lambda block: own.annotate(_as_texts(_sampled(block, *sample) if sample else block)))
        runner.map_table(step, source.folder / "table", target, ANNOTATED_SCHEMA)

    def tag(folder: Location) -> None:
        if not (tagger and runner.on_spark):
            annotate(tagging, folder / "table")
            return
        from nli_spark.annotate.spark_nlp import with_tags  # It imports PySpark.

        annotate(tagging.tokenizer, folder / "untagged")
        untagged = runner.spark.read.parquet((folder / "untagged").spark_glob)
        with_tags(untagged, tagger).write.parquet((folder / "table").spark_uri)
        (folder / "untagged").delete()

    tagged = cache.stage(f"Annotating the {subject}", [source.fingerprint, sample, tagging.fingerprint], tag)
    if not tagger or annotator.layers == TAGGED:
        return tagged

    def look_up(folder: Location) -> None:
        step = _by_block(lambda block: tagger.fill(block, annotator.layers))
        runner.map_table(step, tagged.folder / "table", folder / "table", ANNOTATED_SCHEMA)

    key = [tagged.fingerprint, annotator.fingerprint]
    return cache.stage(f"Looking up words of the {subject}", key, look_up)


def _by_block(step: Step) -> Step:
    """The same step, with only a block's words as Python objects at a time."""
    return lambda batch: pa.concat_batches([step(block) for block in list(in_blocks([batch])) or [batch]])


def _as_texts(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A batch of TEXT_SCHEMA. The background has only ids and raw text."""
    columns = {name: pa.nulls(len(batch), pa.string()) for name in TEXT_SCHEMA.names}
    columns["form"] = pa.repeat("raw", len(batch))
    return pa.record_batch(columns | {name: batch[name] for name in batch.schema.names if name in columns})


def _sampled(batch: pa.RecordBatch, share: float, seed: int) -> pa.RecordBatch:
    """By a hash of the id, so that neither the order of the files nor their splitting matters."""
    digests = (hashlib.sha256(f"{seed} {name}".encode()).digest() for name in batch["id"].to_pylist())
    chosen = [int.from_bytes(digest) < share * 2**256 for digest in digests]
    return batch.filter(pa.array(chosen, pa.bool_()))
