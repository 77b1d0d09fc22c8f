"""Time the papers' systems on an annotated corpus of TOEFL11's size, Spark's start-up included.

python -m benchmarks.generated_corpus WIKIEXTRACTOR_FOLDER corpus.parquet
python -m benchmarks.toefl_size cross-entropy corpus.parquet    # ten folds of conf/kriz-2015.toml
python -m benchmarks.toefl_size stacked corpus.parquet          # training conf/cimino-stacked2.toml
"""

import argparse
import logging
import tempfile
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from benchmarks.measure import measured
from nli_spark.annotate.annotator import Annotator
from nli_spark.annotate.corpus import Corpus, describe_essays
from nli_spark.annotate.schema import Layer
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.settings.files import with_config
from nli_spark.spark.runner import Runner
from nli_spark.spark.session import start_session
from nli_spark.storage.fingerprints import listing_fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.interface import Split
from nli_spark.systems.registry import system_class


def generated_corpus(file: Location) -> Corpus:
    """What `benchmarks.generated_corpus` wrote, as systems take it."""
    annotated = pq.read_table(file.uri).sort_by("id").combine_chunks()
    essays = describe_essays(annotated.to_batches())
    targets, labels = pd.factorize(essays["l1"], sort=True)
    return Corpus(
        annotated=annotated,
        essays=essays,
        labels=tuple(labels),
        targets=targets.astype(np.int64),
        groups=np.arange(len(essays)),
        annotator=Annotator("en"),
        layers=frozenset(get_args(Layer)),
        fingerprint=listing_fingerprint(file),
    )


def cross_validate(settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus) -> str:
    folds = corpus.essays["fold"].to_numpy()
    splits = [
        Split(fold, np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)
    ]
    results = system_class(settings.system)(settings, cache, runner, corpus).held_out(splits)
    predicted = np.concatenate([result.scores.argmax(axis=1) for result in results])
    truth = corpus.targets[np.concatenate([split.test for split in splits])]
    return f"accuracy {np.mean(predicted == truth):.3f} over {len(splits)} folds"


def train(settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus) -> str:
    folder = cache.folder / "model"
    _, inner = system_class(settings.system)(settings, cache, runner, corpus).fit(folder)
    accuracy = np.mean(inner.scores.argmax(axis=1) == corpus.targets[inner.rows])
    size = sum(entry.size for entry in folder.walk())
    return f"a model of {size / 1e6:.0f} MB, accuracy {accuracy:.3f} on the calibration essays"


# Each case's configuration, its work, and its limits in minutes and GB.
CASES = {"cross-entropy": ("kriz-2015", cross_validate, 20, 8), "stacked": ("cimino-stacked2", train, 45, 16)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("corpus", type=Location.parse)
    arguments = parser.parse_args()
    config, work, minutes, gigabytes = CASES[arguments.case]
    settings = with_config(Settings(), config)
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    with tempfile.TemporaryDirectory(prefix="toefl-size-") as scratch, measured() as measurement:
        spark = start_session("toefl-size", settings.spark, Path(scratch) / "spark.log")
        corpus = generated_corpus(arguments.corpus)
        outcome = work(
            settings, StageCache(Location.parse(scratch)), Runner(lambda: spark, settings.spark), corpus
        )
    spark.stop()
    print(f"{config} on {len(corpus.essays)} essays of {corpus.essays['words'].sum()} tokens: {outcome}")
    print(f"{measurement}; the limits are {minutes * 60} s and {gigabytes} GB")


if __name__ == "__main__":
    main()
