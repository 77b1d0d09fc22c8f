"""What a model keeps for `explain`: how often each L1, and each prompt, has each pattern.

Only patterns that five writers use are kept, and no line of text. A count is stored only if it is the sum of
two or more writers' uses.

The file has a row for each pattern: the table of `find_patterns`, `background_uses`, and each of MATRICES as
a map from its rows to the counts. Those rows are the L1s or prompts, and a last one for them all. A cell that
one writer alone would fill is empty, and that writer's uses are only in the last row.
"""

from collections.abc import Iterable
from functools import partial
from typing import get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.sparse import csc_matrix, csr_matrix, vstack

from nli_spark.annotate.annotator import Annotator
from nli_spark.annotate.corpus import Corpus
from nli_spark.annotate.masking import capitals_show_names
from nli_spark.corpus.background.reading import background_stage
from nli_spark.corpus.trainable import MIN_WRITERS_OF_AN_L1
from nli_spark.corpus.words import lower_case_words
from nli_spark.explain.patterns import LONGEST_NGRAM, Kind, RunningText, find_patterns, with_tokens
from nli_spark.features.background import general_text
from nli_spark.features.sparse.counts import NgramCounts, ngram_keys, span_keys, string_keys, summed_by
from nli_spark.features.tokens import GeneralText, Tokens
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.batches import in_blocks
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

COUNTS_FILE = "usage-counts.parquet"
LEAST_WRITERS = 5
# For each L1, sums over its writers: of their uses, of 1 if they have any, of uses², and of uses * words.
SUMS_OF_L1S = ("uses", "writers", "squares", "products")
MATRICES = (*SUMS_OF_L1S, "prompt_uses")
# The words of an L1 on a prompt may be one essay's length, so they are rounded to a multiple of this.
_ROUND_WORDS = 50
_TOKENS_TRIED_FOR_CAPITALS = 50_000


class Size(BaseModel):
    essays: int | None = None
    writers: int | None = None
    words: int
    squared_words: float = 0  # the sum over the writers of their words²
    prompts: dict[int, tuple[int, int]] = {}  # the writers and the words on each prompt, by its number


class Summary(BaseModel):
    l1s: dict[str, Size]
    kinds: list[Kind]  # those that were looked for
    has_prompts: bool = False
    has_function_word_list: bool = False  # or else the commonest words stand in
    has_general_text: bool = False
    finds_names: bool = False  # whether capitals showed the names, which are then left out
    background_words: int = 0
    uncounted_essays: int = 0  # those beyond `explain.max_words`
    model_format: int = 3


def write_counts(
    settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus, folder: Location
) -> None:
    """Count the patterns of the corpus, or of a sample of a large one, into the model's folder."""
    max_words = settings.explain.max_words
    general = general_text(settings, cache, runner, corpus)
    background = background_stage(settings, cache, runner).batches() if settings.background.path else ()
    with progress("Counting what each L1 overuses"):
        essays = corpus.essays.assign(target=corpus.targets, group=corpus.groups)
        essays = _sample(essays, max_words, settings.seed).assign(prompt=_prompt_numbers)
        sample = corpus.subset(essays.index.to_numpy())
        blocks, places = sample.map_blocks(runner, partial(with_tokens, corpus.annotator.by_rules))
        text = RunningText(pa.concat_tables(blocks).take(places), corpus.annotator.language)
        patterns, uses = _shared_patterns(text, pd.factorize(essays["group"])[0], general)
        in_background, background_words = _count_background(background, corpus.annotator, patterns, max_words)
        some_tokens = np.arange(0, len(text.essays), 1 + len(text.essays) // _TOKENS_TRIED_FOR_CAPITALS)
        summary = Summary(
            l1s={corpus.labels[target]: _size(own) for target, own in essays.groupby("target")},
            kinds=[kind for kind in get_args(Kind) if kind != "tag sequences" or text.tags],
            has_prompts=bool(essays["prompt"].any()),
            has_function_word_list=bool(text.listed_function_words),
            has_general_text=general is not None,
            finds_names=capitals_show_names(text.as_written.take(some_tokens).to_pylist()),
            background_words=background_words,
            uncounted_essays=len(corpus.essays) - len(essays),
        )
        table = pa.Table.from_pandas(patterns.assign(background_uses=in_background), preserve_index=False)
        of_l1s, of_prompts = (_sums_over_writers(essays, uses, column) for column in ("target", "prompt"))
        for name, sums in zip(MATRICES, [*of_l1s, of_prompts[0]], strict=True):
            table = table.append_column(name, pa.MapArray.from_arrays(sums.indptr, sums.indices, sums.data))
        table = table.replace_schema_metadata({"summary": summary.model_dump_json()})
        with (folder / COUNTS_FILE).writing() as path:
            pq.write_table(table, path, compression="zstd")


def _shared_patterns(
    text: RunningText, writers: NDArray[np.int64], general: GeneralText | None
) -> tuple[pd.DataFrame, csr_matrix]:
    """The patterns that enough writers use, and their uses as (essays, patterns)."""
    table, is_used_at = find_patterns(text, writers, general, LEAST_WRITERS)
    uses = summed_by(text.essays, is_used_at.T.tocsr().astype(np.int64), len(writers))
    is_shared = summed_by(writers, uses, writers.max() + 1).getnnz(axis=0) >= LEAST_WRITERS
    # In the order in which they were found, they would spell out the first essays' sentences.
    patterns = table[is_shared].sort_values(["kind", "ngram"])
    return patterns, uses[:, patterns.index.to_numpy()]


def _sums_over_writers(essays: pd.DataFrame, uses: csr_matrix, column: str) -> list[csc_matrix]:
    """The four of SUMS_OF_L1S, with a row for each number in a column. `uses` is (essays, patterns)."""
    by_writer = essays.groupby([column, "group"])  # A group whose essays have two L1s is a writer of each.
    words = by_writer["words"].sum()
    rows = words.index.get_level_values(column).to_numpy()
    own = summed_by(by_writer.ngroup().to_numpy(), uses, len(words))
    terms = (own, own.sign(), own.power(2), own.multiply(words.to_numpy()[:, None]).tocsr())
    totals, writers, squares, products = (
        summed_by(rows, term, rows.max() + 1).sorted_indices() for term in terms
    )
    # A few writers' own lengths would show which patterns are theirs, so the row's mean stands in.
    means = words.groupby(rows).mean().round().to_numpy(np.int64).repeat(np.diff(totals.indptr))
    products.data = np.where(writers.data < LEAST_WRITERS, totals.data * means, products.data)
    return [
        vstack([sums.multiply(writers > 1), csr_matrix(sums.sum(axis=0))], "csc")
        for sums in (totals, writers, squares, products)
    ]


def _sample(essays: pd.DataFrame, max_words: int, seed: int) -> pd.DataFrame:
    """Essays of about `max_words` in all. The L1s take turns, and so do the writers of each."""
    shuffled = essays.sample(frac=1, random_state=seed)
    writers_in_turn = shuffled.iloc[shuffled.groupby(["target", "group"]).cumcount().argsort(stable=True)]
    turns = writers_in_turn.groupby("target").cumcount().sort_values(kind="stable")
    fits = essays["words"][turns.index].cumsum() <= max_words
    return essays.loc[turns.index[fits | (turns < MIN_WRITERS_OF_AN_L1)].sort_values()]


def _prompt_numbers(essays: pd.DataFrame) -> NDArray[np.int64]:
    """Prompts with very few writers count as no prompt. If those are few too, they join the largest."""

    def is_shared(prompts: pd.Series) -> pd.Series:
        return essays["group"].groupby(prompts).transform("nunique") >= MIN_WRITERS_OF_AN_L1

    prompts = essays["prompt"].fillna("")
    prompts = prompts.where(is_shared(prompts), "")
    prompts = prompts.where(is_shared(prompts), essays["group"].groupby(prompts).nunique().idxmax())
    return pd.factorize(prompts)[0]


def _size(essays: pd.DataFrame) -> Size:
    words = essays.groupby("group")["words"].sum()
    by_prompt = essays.groupby("prompt").agg({"group": "nunique", "words": "sum"})
    by_prompt["words"] = _ROUND_WORDS * (by_prompt["words"] / _ROUND_WORDS).round().clip(lower=1)
    return Size(
        essays=len(essays),
        writers=len(words),
        words=words.sum(),
        squared_words=(words**2).sum(),
        prompts={prompt: (writers, total) for prompt, writers, total in by_prompt.itertuples()},
    )


def _count_background(
    batches: Iterable[pa.RecordBatch], annotator: Annotator, patterns: pd.DataFrame, max_words: int
) -> tuple[NDArray[np.float64], int]:
    """Each pattern's uses in the first `max_words` of general text, and the words that were read.

    A pattern that is no run of tokens gets NaN.
    """
    is_literal = (patterns["spelling"] == patterns["ngram"]).to_numpy()
    spellings = pc.split_pattern(pa.array(patterns["spelling"][is_literal], pa.string()), " ")
    offsets = spellings.offsets.to_numpy().astype(np.int64)
    pattern_keys = span_keys(string_keys(spellings.flatten()), offsets[:-1], offsets[1:])
    keys, columns = np.unique(pattern_keys, return_inverse=True)
    totals, words = np.zeros(len(keys)), 0
    for block in in_blocks(batches):
        plain = block.append_column("form", pa.repeat("raw", len(block)))
        tokens = Tokens.of(annotator.by_rules.annotate(plain)["tokens"])
        symbols = string_keys(pa.array(tokens.words, pa.string()))[tokens.numbers]
        ngrams = ngram_keys(symbols, tokens.text_offsets, LONGEST_NGRAM)
        totals += np.ones(len(block)) @ NgramCounts.of(ngrams, tokens.text_offsets).over(keys)
        words += sum(len(lower_case_words(text)) for text in block["text"].to_pylist())
        if words >= max_words:
            break
    uses = np.full(len(patterns), np.nan)
    uses[is_literal] = totals[columns]
    return uses, words
