"""The default system's macro-F1 and calibration error, for texts and for writers, on each table's own folds.

python -m benchmarks.calibration cowsl2h.csv:es voice.csv:en --work work
python -m benchmarks.calibration cowsl2h.csv:es voice.csv:en --work work --sentences 4000
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from nli_spark.annotate.corpus import load_corpus
from nli_spark.model.metrics import calibration_error
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.spark.session import LazySession
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.calibration import fit_calibration
from nli_spark.systems.interface import Rows, Scores, Split, system_class


def cut_into_sentences(table: Path, most: int, work: Path) -> Path:
    """A table of at most this many different sentences, each with its essay's labels and fold."""
    essays = pd.read_csv(table, dtype=str).drop(columns="id")
    sentences = essays.assign(text=essays["text"].str.split(r"(?<=[.!?])\s+|\n+")).explode("text")
    sentences = sentences[sentences["text"].str.contains(r"\w")].drop_duplicates("text")
    cut = work / f"{table.stem}-sentences.csv"
    sentences.sample(min(most, len(sentences)), random_state=0).to_csv(cut, index=False)
    return cut


def cells(folds: list[tuple[Scores, Rows]]) -> list[str]:
    """From each fold's probabilities and true L1s: their number, macro-F1 and calibration error."""
    chances, truth = map(np.concatenate, zip(*folds, strict=True))
    predicted = chances.argmax(axis=1)
    answers = {"l1": truth, "predicted": predicted, "probability": chances.max(axis=1)}
    error = calibration_error(pd.DataFrame(answers).assign(writer=range(len(truth))))
    return [
        f"{len(truth):,}",
        f"{100 * f1_score(truth, predicted, average='macro'):.1f}",
        f"{error[0]:.3f}",
    ]


def measure(table: Path, language: str, work: Path) -> list[str]:
    settings = Settings().changed({"essays.path": str(table), "annotate.language": language})
    cache = StageCache(Location.parse(work))
    runner = Runner(LazySession("calibration", settings, work / "spark.log"), settings.spark)
    system = system_class(settings.system)
    corpus = load_corpus(settings, cache, runner, system.layers(settings))
    folds, words = corpus.essays["fold"], corpus.essays["words"].to_numpy()
    authors = pd.factorize(corpus.essays["author"].fillna(corpus.essays["id"]))[0]
    splits = [
        Split(name, np.flatnonzero(folds != name), np.flatnonzero(folds == name)) for name in set(folds)
    ]
    texts, writers = [], []
    for split, held_out in zip(splits, system(settings, cache, runner, corpus).held_out(splits), strict=True):
        assert held_out.inner is not None
        calibration, rows = fit_calibration(corpus, held_out.inner), split.test
        texts.append((calibration.probabilities(held_out.scores, words[rows]), corpus.targets[rows]))
        first_rows = rows[np.unique(authors[rows], return_index=True)[1]]
        pooled = calibration.of_writers(held_out.scores, words[rows], authors[rows])
        writers.append((pooled, corpus.targets[first_rows]))
    return cells(texts) + cells(writers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", metavar="TABLE:LANGUAGE")
    parser.add_argument("--work", required=True, type=Path, help="The stage cache.")
    parser.add_argument("--sentences", type=int, metavar="N", help="Use at most N sentences of each table.")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    print("| corpus | texts | macro-F1 | calibration error | writers | macro-F1 | calibration error |")
    for corpus in given.corpora:
        path, _, language = corpus.rpartition(":")
        table = cut_into_sentences(Path(path), given.sentences, given.work) if given.sentences else Path(path)
        print("|", " | ".join([table.stem, *measure(table, language, given.work)]), "|", flush=True)


if __name__ == "__main__":
    main()
