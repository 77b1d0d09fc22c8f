"""Generate labelled, annotated essays, by default as many and as long as TOEFL11's.

python -m benchmarks.generated_corpus WIKIEXTRACTOR_FOLDER corpus.parquet
python -m benchmarks.generated_corpus WIKIEXTRACTOR_FOLDER essays.csv --essays 100000

The words come from random walks over real text, so vocabulary and n-grams grow as in a real corpus.
Each L1 slightly favours some words. Tags, lemmas and trees have a plausible variety and no meaning.
A CSV file gets the texts without the annotation.
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.lm_text import generated, wikipedia
from nli_spark.corpus.schema import ANNOTATED_SCHEMA, TEXT_SCHEMA
from nli_spark.features.sparse.counts import Positions, offsets_of, string_keys

TOEFL11_ESSAYS = 12_100
L1S, PROMPTS, FOLDS = 11, 8, 10
_TOKENS_IN_ESSAY = (350, 90)  # mean and deviation
_SOURCE_SENTENCES = 45_000
_FAVOURED_WORDS, _FAVOURED_SHARE = 100, 0.04
_TAGS, _RELATIONS = 45, 40
_COARSE_TAGS = ("NOUN", "VERB", "ADP", "DET", "PUNCT", "ADJ", "PRON", "ADV", "AUX", "CCONJ", "SCONJ", "NUM")
_ESSAYS_IN_BLOCK = 2_000


def generated_essays(
    source: Path, essays: int, seed: int = 0, l1s: int = L1S, folds: int = FOLDS
) -> Iterator[pa.Table]:
    """Tables of ANNOTATED_SCHEMA. `source` is a folder that WikiExtractor wrote."""
    random = np.random.default_rng(seed)
    lines = list(islice(wikipedia(source), _SOURCE_SENTENCES))
    frequent = pd.Series(" ".join(lines).split()).value_counts().index.to_numpy()
    favoured = frequent[500 : 500 + _FAVOURED_WORDS]
    habits = random.dirichlet(np.ones(len(favoured)), l1s)
    sentences = generated(lines, seed)
    for first in range(0, essays, _ESSAYS_IN_BLOCK):
        numbers = np.arange(first, min(first + _ESSAYS_IN_BLOCK, essays))
        texts = [_essay(sentences, random.normal(*_TOKENS_IN_ESSAY)) for _ in numbers]
        for number, text in zip(numbers, texts, strict=True):
            places = [(sentence, place) for sentence in text for place in range(len(sentence))]
            chosen = np.flatnonzero(random.random(len(places)) < _FAVOURED_SHARE)
            words = random.choice(favoured, len(chosen), p=habits[number % l1s])
            for (sentence, place), word in zip((places[each] for each in chosen), words, strict=True):
                sentence[place] = word
        columns = _metadata(numbers, l1s, folds, random) | _annotation(pa.array(texts), random)
        columns["text"] = ["\n".join(map(" ".join, text)) for text in texts]
        yield pa.table(columns).select(ANNOTATED_SCHEMA.names).cast(ANNOTATED_SCHEMA)


def _essay(sentences: Iterator[str], tokens: float) -> list[list[str]]:
    essay = [next(sentences).split()]
    while sum(map(len, essay)) + len(essay[-1]) / 2 < tokens:
        essay.append(next(sentences).split())
    return essay


def _metadata(numbers: Positions, l1s: int, folds: int, random: np.random.Generator) -> dict[str, object]:
    return {
        "id": [f"{number:07}" for number in numbers],
        "form": ["tokenized"] * len(numbers),
        "l1": [f"L{number % l1s:02}" for number in numbers],
        "author": pa.nulls(len(numbers)),
        "prompt": [f"P{prompt}" for prompt in random.integers(PROMPTS, size=len(numbers))],
        "proficiency": random.choice(["low", "medium", "high"], len(numbers)),
        "fold": [str(number // l1s % folds) for number in numbers],
        "split": pa.nulls(len(numbers)),
    }


def _annotation(texts: pa.ListArray, random: np.random.Generator) -> dict[str, object]:
    sentences = texts.flatten()
    words, lengths = sentences.flatten(), pc.list_value_length(sentences).to_numpy()
    # A word's key picks its tag, low numbers most often.
    tags = (_TAGS * (string_keys(words) / 2.0**64) ** 2).astype(np.int64)
    starts = offsets_of(lengths)[:-1].repeat(lengths)
    places = np.arange(len(words)) - starts
    # Every head is nearer the root than its dependent, which makes a tree.
    to_root = random.integers(lengths).repeat(lengths) - places
    steps = np.sign(to_root) * np.minimum(random.geometric(0.4, len(words)), np.abs(to_root))
    relations = (tags + 7 * (steps > 0) + tags[starts + places + steps] % 3) % _RELATIONS
    layers = {
        "tags": pa.array([f"T{tag}" for tag in range(_TAGS)]).take(tags),
        "coarse_tags": pa.array(_COARSE_TAGS).take(tags % len(_COARSE_TAGS)),
        "lemmas": pc.replace_substring_regex(pc.utf8_lower(words), "(...)(ing|ed|s)$", r"\1"),
        "heads": pa.array(np.where(to_root == 0, 0, places + steps + 1), pa.int32()),
        "relations": pa.array([f"r{relation}" for relation in range(_RELATIONS)]).take(relations),
    }
    return {"tokens": texts} | {
        name: pa.ListArray.from_arrays(texts.offsets, pa.ListArray.from_arrays(sentences.offsets, values))
        for name, values in layers.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("wikipedia", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--essays", type=int, default=TOEFL11_ESSAYS)
    parser.add_argument("--l1s", type=int, default=L1S)
    parser.add_argument("--folds", type=int, default=FOLDS)
    arguments = parser.parse_args()
    tables = generated_essays(arguments.wikipedia, arguments.essays, l1s=arguments.l1s, folds=arguments.folds)
    if arguments.out.suffix == ".csv":
        columns = [name for name in TEXT_SCHEMA.names if name not in ("form", "author", "split")]
        with arguments.out.open("w", encoding="utf-8", newline="") as file:
            for number, table in enumerate(tables):
                table.select(columns).to_pandas().to_csv(file, index=False, header=number == 0)
        return
    with pq.ParquetWriter(arguments.out, ANNOTATED_SCHEMA) as writer:
        for table in tables:
            writer.write_table(table)


if __name__ == "__main__":
    main()
