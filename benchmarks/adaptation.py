"""`evaluate --adapt` beside the unadapted system, on whole test sets and on classrooms.

    python -m benchmarks.adaptation ili.csv:hi merlin-italian.csv:it --work work

A classroom is a test set in which nine texts in ten have one L1. Each of the three commonest has one.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from nli_spark.annotate.corpus import load_corpus
from nli_spark.evaluation.splits import choose_protocol
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.spark.session import LazySession
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.adaptation import adapted
from nli_spark.systems.interface import HeldOut, Rows, Split, system_class


def classrooms(targets: Rows) -> list[Rows]:
    """Places among a test set's texts."""
    shuffled = np.random.default_rng(0).permutation(len(targets))
    rooms = []
    for label in np.argsort(-np.bincount(targets))[:3]:
        own, others = shuffled[targets[shuffled] == label], shuffled[targets[shuffled] != label]
        rooms.append(np.sort(np.concatenate([own, others[: len(own) // 9]])))
    return [room for room in rooms if len(room)]


def measure(settings: Settings, cache: StageCache, with_classrooms: bool) -> str:
    runner = Runner(LazySession("benchmark", settings, Path(os.devnull)), settings.spark)
    system = system_class(settings.system)
    corpus = load_corpus(settings, cache, runner, system.layers(settings))
    splits = choose_protocol(corpus, settings).splits
    answers = []
    for split, result in zip(splits, system(settings, cache, runner, corpus).held_out(splits), strict=True):
        rooms = classrooms(corpus.targets[split.test]) if with_classrooms else []
        for number, places in enumerate([np.arange(len(split.test)), *rooms]):
            part, before = (
                Split(split.name, split.train, split.test[places]),
                HeldOut(result.scores[places], result.inner),
            )
            after = adapted(settings, runner, corpus, part, before)
            found = {"before": before.scores.argmax(axis=1), "after": after.scores.argmax(axis=1)}
            about = {
                "truth": corpus.targets[part.test],
                "is_room": number > 0,
                "applied": after is not before,
            }
            answers.append(pd.DataFrame(found | about))
    table = pd.concat(answers)
    whole, room = table[~table["is_room"]], table[table["is_room"]]
    f1 = [f"{f1_score(whole['truth'], whole[name], average='macro'):.1%}" for name in ("before", "after")]
    accuracy = [f"{(room['truth'] == room[name]).mean():.1%}" for name in ("before", "after")]
    return f"applied to {whole['applied'].mean():.0%}; macro-F1 {f1}; accuracy in classrooms {accuracy}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", metavar="TABLE:LANGUAGE")
    parser.add_argument("--work", required=True)
    parser.add_argument("--no-classrooms", action="store_true")
    arguments = parser.parse_args()
    for corpus in arguments.corpora:
        path, _, language = corpus.rpartition(":")
        settings = Settings().changed({"essays.path": path, "annotate.language": language})
        cache = StageCache(Location.parse(arguments.work))
        print(path, measure(settings, cache, not arguments.no_classrooms), flush=True)


if __name__ == "__main__":
    main()
