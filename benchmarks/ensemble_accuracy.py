"""The ensemble's macro-F1 beside TF-IDF's, on each corpus's own folds and on new ones, with paired intervals.

python -m benchmarks.ensemble_accuracy merlin-german.csv:de voice.csv:en --work work
python -m benchmarks.ensemble_accuracy merlin-german.csv:de --work work --set new_prompts=true

With new_prompts, the new folds hold out whole prompts.
"""

import argparse
from pathlib import Path

import numpy as np

from nli_spark.annotate.corpus import Corpus, load_corpus
from nli_spark.evaluation.cross_validation import cross_validate
from nli_spark.evaluation.splits import Protocol, choose_protocol
from nli_spark.model.metrics import Estimate, calibration_error, figures, interval
from nli_spark.settings import Settings, parse_assignment
from nli_spark.spark.runner import Runner
from nli_spark.spark.session import LazySession
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.ensemble.system import EnsembleSystem

Result = tuple[Estimate, ...]  # the macro-F1 of the baseline and of the ensemble, and the ensemble's ECE


def compare(
    settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus, protocol: Protocol, against: str
) -> Result:
    of_baseline = settings.changed(dict([parse_assignment(against)]))
    baseline = cross_validate(of_baseline, cache, runner, corpus, protocol)
    ours = cross_validate(settings, cache, runner, corpus, protocol, calibrated=True)
    return figures(baseline).macro_f1, figures(ours).macro_f1, calibration_error(ours)


def print_row(corpus: str, folds: str, result: Result) -> None:
    baseline, ours, error = result
    gain = ours - baseline
    cells = [
        f"{100 * baseline[0]:.1f}",
        f"{100 * ours[0]:.1f}",
        "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * each for each in (gain[0], *interval(gain)))),
        "{:.3f} ({:.3f} to {:.3f})".format(error[0], *interval(error)),
    ]
    print("|", " | ".join([corpus, folds, *cells]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", metavar="TABLE:LANGUAGE")
    parser.add_argument("--work", required=True, type=Path, help="The stage cache.")
    parser.add_argument("--seeds", nargs="*", type=int, default=[1, 2, 3], help="Of the new folds.")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--against", default="system=tfidf", help="The setting that makes the baseline.")
    arguments = parser.parse_args()
    settings = Settings().changed({"annotate.tagger": "none", **dict(map(parse_assignment, arguments.set))})
    session = LazySession("ensemble accuracy", settings, arguments.work / "logs/ensemble-accuracy.log")

    print(
        f"| corpus | folds | {arguments.against} | ensemble | gain | calibration error |\n"
        + "| --- " * 6
        + "|"
    )
    by_folds: dict[str, list[Result]] = {}
    for path, _, language in (corpus.rpartition(":") for corpus in arguments.corpora):
        own = settings.changed({"essays.path": path, "annotate.language": language})
        cache, runner = StageCache(Location.parse(arguments.work)), Runner(session, own.spark)
        corpus = load_corpus(own, cache, runner, EnsembleSystem.layers(settings))
        divisions = {"own": own.changed({"new_prompts": False})}
        for seed in arguments.seeds:
            divisions[f"seed {seed}"] = own.changed({"evaluate.scheme": "new-folds", "seed": seed})
        for name, division in divisions.items():
            result = compare(own, cache, runner, corpus, choose_protocol(corpus, division), arguments.against)
            by_folds.setdefault(name, []).append(result)
            print_row(Path(path).stem, name, result)
    for name, results in by_folds.items():
        # Resample by resample. One corpus draws the same writers whatever its folds, as it should.
        print_row("mean", name, tuple(np.mean(results, axis=0)))
    session.close()


if __name__ == "__main__":
    main()
