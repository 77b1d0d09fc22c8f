"""Whole commands beside the script of benchmarks/script.py, on the same essays in the same run.

python -m benchmarks.beside_script ESSAYS.csv [--language it] [--cases evaluate identify predict batch]

The table needs `id`, `l1`, `fold` and `text`. The batch is its texts over again, each with a word added.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.measure import Measurement, measure_command

CASES = ("evaluate", "identify", "predict", "batch")
SHORT_RUNS = 5
_NEW_TEXTS = 20
# `predict` reads a file again until its time is this old.
SECONDS_TO_SETTLE = 3


def ours(*arguments: Any, **options: Any) -> Measurement:
    return _quietly([sys.executable, "-m", "nli_spark", *arguments], **options)


def script(*arguments: Any) -> Measurement:
    return _quietly([sys.executable, "-m", "benchmarks.script", *arguments])


def _quietly(command: list[Any], **options: Any) -> Measurement:
    return measure_command(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)


def median(runs: list[Measurement]) -> Measurement:
    middle = statistics.median_low(run.seconds for run in runs)
    return next(run for run in runs if run.seconds == middle)


def report(case: str, own: Measurement, peer: Measurement, peer_name: str = "the script") -> None:
    print(f"{case}: {own.seconds / peer.seconds:.2f} of {peer_name} ({own}; against {peer})", flush=True)


def batch_of(essays: pd.DataFrame, texts: int, file: Path, mark: str = "n") -> Path:
    chosen = essays["text"].iloc[[number % len(essays) for number in range(texts)]]
    rows = [(f"{mark}{number}", f"{text} {mark}{number}") for number, text in enumerate(chosen)]
    file.parent.mkdir(exist_ok=True)
    pd.DataFrame(rows, columns=["id", "text"]).to_csv(file, index=False)
    return file


def time_predict(essays: pd.DataFrame, folder: Path, identify: Measurement) -> None:
    """On an output that holds the whole corpus's results already."""
    command = [
        "predict",
        "--model",
        folder / "model",
        "--essays",
        folder / "inbox",
        "--out",
        folder / "scored",
    ]
    batch_of(essays, len(essays), folder / "inbox/earlier.csv")
    time.sleep(SECONDS_TO_SETTLE)
    ours(*command)
    report("predict, nothing new", median([ours(*command) for _ in range(SHORT_RUNS)]), identify, "identify")
    runs = []
    for run in range(SHORT_RUNS):
        batch_of(essays, _NEW_TEXTS, folder / f"inbox/{run}.csv", mark=f"r{run}n")
        runs.append(ours(*command))
    report(f"predict, {_NEW_TEXTS} new texts", median(runs), identify, "identify")


def time_batches(essays: pd.DataFrame, folder: Path, sizes: list[int]) -> None:
    """The script scores the first size alone. The others show how our memory grows."""
    for size in sizes:
        batch = batch_of(essays, size, folder / "batch.csv")
        own = ours(
            "predict", "--model", folder / "model", "--essays", batch, "--out", folder / f"batch-{size}"
        )
        if size == sizes[0]:
            report(
                f"predict, {size:,} texts",
                own,
                script("predict", folder / "script", batch, folder / "out.csv"),
            )
        else:
            print(f"predict, {size:,} texts: {own}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("essays", type=Path)
    parser.add_argument("--language", default="en")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--batches", nargs="+", type=int, default=[10_000])
    given = parser.parse_args()
    essays = pd.read_csv(given.essays, keep_default_na=False)
    corpus = ["--essays", given.essays, "--language", given.language]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if "evaluate" in given.cases:
            own = ours("evaluate", *corpus, "--work", folder / "first", "--out", folder / "evaluation")
            report("evaluate", own, script("evaluate", given.essays))
        if set(given.cases) == {"evaluate"}:
            return
        report(
            "train",
            ours("train", *corpus, "--out", folder / "model"),
            script("train", given.essays, folder / "script"),
        )
        if {"identify", "predict"} & set(given.cases):
            text, without_java = essays["text"][0], os.environ | {"JAVA_HOME": "/nowhere", "PATH": ""}
            command = ["identify", "--model", folder / "model", "--text", text]
            pairs = [
                (ours(*command, env=without_java), script("identify", folder / "script", text))
                for _ in range(SHORT_RUNS)
            ]
            identify, peer = (median(list(runs)) for runs in zip(*pairs, strict=True))
            report("identify", identify, peer)
            if "predict" in given.cases:
                time_predict(essays, folder, identify)
        if "batch" in given.cases:
            time_batches(essays, folder, given.batches)


if __name__ == "__main__":
    main()
