"""A Corpus straight from a table of invented essays, with made-up values in every layer."""

import tempfile
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from nli_spark.annotate.annotator import Annotator
from nli_spark.annotate.corpus import Corpus
from nli_spark.corpus.schema import ANNOTATED_SCHEMA, Layer
from nli_spark.features.cross_entropy import kenlm_scores
from nli_spark.lm.loading import KenlmModels
from nli_spark.storage.batches import in_blocks
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.parts import write_parts
from nli_spark.storage.scratch import scratch_folder
from nli_spark.systems.interface import Split


def parsed_table(essays):
    rows = [{**essay, **_layers(essay["text"])} for essay in essays.to_dict("records")]
    return pa.Table.from_pylist(rows, ANNOTATED_SCHEMA)


def scores_of(classifier, annotated):
    models = KenlmModels()
    return np.vstack(
        [
            classifier.scores(block, kenlm_scores(block, classifier.kenlm_files, models))
            for block in in_blocks(annotated.to_batches())
        ]
    )


def parsed_corpus(essays):
    folder = Location.parse(tempfile.mkdtemp(dir=scratch_folder()))
    write_parts(parsed_table(essays).to_batches(), folder)
    targets, labels = pd.factorize(essays["l1"], sort=True)
    return Corpus(
        table=folder,
        essays=essays.assign(words=essays["text"].str.split().str.len()),
        labels=tuple(labels),
        targets=targets,
        groups=pd.factorize(essays.get("author", essays["id"]))[0],
        annotator=Annotator("en"),
        layers=frozenset(get_args(Layer)),
        fingerprint=fingerprint(essays.to_dict("list")),
    )


def first_essays(corpus, count):
    return replace(
        corpus,
        essays=corpus.essays[:count],
        targets=corpus.targets[:count],
        groups=corpus.groups[:count],
        fingerprint=fingerprint(corpus.fingerprint, count),
    )


def split_at(corpus, count):
    return Split("0", *np.split(np.arange(len(corpus.targets)), [count]))


def _layers(text):
    tokens = [sentence.split() for sentence in text.split(".") if sentence.strip()]

    def each(value):
        return [[value(place, word) for place, word in enumerate(sentence)] for sentence in tokens]

    return {
        "tokens": tokens,
        "lemmas": each(lambda _, word: word[:3].lower()),
        "coarse_tags": each(lambda _, word: ["DET", "NOUN", "VERB"][ord(word[0]) % 3]),
        "heads": each(lambda place, _: (place + 1) // 2),
        "relations": each(lambda _, word: word[-1]),
    }
