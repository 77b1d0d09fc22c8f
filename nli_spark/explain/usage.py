"""The usage table of a model folder: what each L1 overuses and underuses.

It describes the training essays, and no scoring reads it.
"""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.annotate.annotator import Annotator
from nli_spark.annotate.corpus import Corpus
from nli_spark.errors import ModelError
from nli_spark.explain.background import count_background
from nli_spark.explain.format_1 import usage_of_format_1
from nli_spark.explain.function_words import commonest_words, listed_function_words
from nli_spark.explain.misspellings import misspellings
from nli_spark.explain.names import names_and_numbers, placeholders
from nli_spark.explain.patterns import Patterns, spacing, tag_sequences, word_ngrams
from nli_spark.explain.ranking import Ranker
from nli_spark.explain.records import KINDS, Summary, Usage
from nli_spark.explain.running_text import RunningText
from nli_spark.explain.slots import substitutions
from nli_spark.features.background import by_rules, general_text
from nli_spark.features.general_text import GeneralText
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.batches import with_column, with_nulls_filled
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.interface import Rows

USAGE_NAME = "usage.parquet"
_FORMAT_1_NAME = "usage.json"


def write_usage(
    settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus, folder: Location
) -> None:
    with progress("Finding what each L1 overuses"):
        find_usage(settings, cache, runner, corpus).write(folder / USAGE_NAME)


def read_usage(folder: Location) -> Usage:
    if (folder / USAGE_NAME).exists():
        return Usage.read(folder / USAGE_NAME)
    if (folder / _FORMAT_1_NAME).exists():
        return usage_of_format_1((folder / _FORMAT_1_NAME).read_json())
    raise ModelError(f"{folder} has no {USAGE_NAME}, which explain needs. Train the model again.")


def find_usage(settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus) -> Usage:
    splitter = by_rules(corpus.annotator)
    essays = corpus.annotated
    if "tokens" not in corpus.layers:
        essays = pa.Table.from_batches(_with_tokens(block, splitter) for block in corpus.blocks())
    text, general = RunningText.of(essays), general_text(settings, cache, runner, corpus)
    listed = listed_function_words(text.tokens, corpus.annotator.language)
    tags = next((essays[layer] for layer in ("coarse_tags", "tags") if essays[layer].null_count == 0), None)
    patterns = _patterns(text, corpus, listed or commonest_words(text.tokens), tags, general)
    background = (
        count_background(settings, cache, runner, splitter, patterns) if settings.background.path else None
    )
    ranker = Ranker(
        text=text,
        patterns=patterns,
        labels=corpus.labels,
        targets=corpus.targets,
        writers=corpus.groups,
        prompts=_prompt_numbers(corpus.essays["prompt"]),
        words=corpus.essays["words"].to_numpy(),
        examples=settings.explain.examples,
    )
    comparisons, lists = zip(*ranker.lists(background), strict=True)
    summary = Summary(
        l1s={label: ranker.size(target) for target, label in enumerate(corpus.labels)},
        comparisons=list(comparisons),
        kinds=[kind for kind in KINDS if kind != "tag sequences" or tags is not None],
        has_prompts=bool(ranker.prompts.any()),
        has_function_word_list=listed is not None,
        has_general_text=general is not None,
    )
    numbered = [entries.assign(comparison=number) for number, entries in enumerate(lists)]
    return Usage(summary, pd.concat(numbered, ignore_index=True))


def _with_tokens(block: pa.RecordBatch, splitter: Annotator) -> pa.RecordBatch:
    """An essay that came as CoNLL-U is plain text by now, and has its own tokens."""
    plain = with_column(block, "form", pc.replace_substring(block["form"], "conllu", "raw"))
    return with_nulls_filled(block, "tokens", splitter.split(plain)["tokens"].to_pylist())


def _patterns(
    text: RunningText,
    corpus: Corpus,
    function_words: frozenset[str],
    tags: pa.ChunkedArray | None,
    general: GeneralText | None,
) -> Patterns:
    is_written, is_function = ~placeholders(text), text.tokens_that(function_words.__contains__)
    is_usable = is_written & (is_function | ~names_and_numbers(text, corpus.annotator.language))
    return Patterns.joined(
        [
            *word_ngrams(text, is_usable, function_words),
            *spacing(text, is_written),
            *(tag_sequences(text, is_written, tags) if tags is not None else ()),
            *misspellings(text, is_usable & ~is_function, general),
            substitutions(text, is_usable, is_function, corpus.groups, general),
        ]
    )


def _prompt_numbers(prompts: pd.Series) -> Rows:
    """An essay that is alone on its prompt could be compared with none, so it joins those that have none."""
    return pd.factorize(prompts.where(prompts.duplicated(keep=False)), use_na_sentinel=False)[0]
