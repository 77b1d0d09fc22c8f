"""Whole commands with default settings on Europarl, beside the script of benchmarks/script.py.

python -m benchmarks.large_corpora FOLDER [--cases train evaluate europarl short predict labels]

The folder holds `europarl-11.parquet` and `europarl/`, each with `id`, `l1`, `author`, `fold` and `text`.
A case also runs the commands of ours that it is compared with, and no command runs twice.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import cached_property
from pathlib import Path

import pandas as pd

from benchmarks.beside_script import ours, report, script
from benchmarks.measure import Measurement, measure_command

CASES = ("train", "evaluate", "europarl", "short", "predict", "labels")
_WORDS_OF_A_SHORT_TEXT = 70
_TEXTS_WITH_MANY_LABELS = 2000


class Cases:
    def __init__(self, data: Path, scratch: Path) -> None:
        self._eleven, self._whole, self._scratch = data / "europarl-11.parquet", data / "europarl", scratch

    def train(self) -> None:
        peer = script("train", self._eleven, self._scratch / "script")
        report("train, europarl-11", self._eleven_trained, peer)

    def evaluate(self) -> None:
        own = self._job("evaluate", self._eleven, "evaluation")
        metrics = json.loads((self._scratch / "evaluation/out/metrics.json").read_text())
        with (self._scratch / "script.txt").open("w+") as printed:
            command = [sys.executable, "-m", "benchmarks.script", "evaluate", self._eleven]
            report(
                "evaluate, europarl-11",
                own,
                measure_command(command, stdout=printed, stderr=subprocess.DEVNULL),
            )
            printed.seek(0)
            print(
                f"macro-F1: {metrics['macro_f1']:.1%}, and the script's {float(printed.read()):.1%}",
                flush=True,
            )

    def europarl(self) -> None:
        report("train, europarl", self._whole_trained, self._eleven_trained, "europarl-11")

    def short(self) -> None:
        report("train, europarl in short texts", self._short_trained, self._whole_trained, "europarl")

    def predict(self) -> None:
        _ = self._short_trained
        own = self._job("predict", self._short_texts, "scored", "--model", self._scratch / "short/out")
        print(f"predict, europarl in short texts: {own}", flush=True)

    def labels(self) -> None:
        texts = _cut(pd.read_parquet(self._eleven).head(_TEXTS_WITH_MANY_LABELS)).drop_duplicates("text")
        texts, runs = texts[["id", "text"]].head(_TEXTS_WITH_MANY_LABELS), []
        for labels in 500, 100:
            file = self._scratch / f"{labels}.csv"
            texts.assign(l1=[f"L{row * labels // len(texts)}" for row in range(len(texts))]).to_csv(
                file, index=False
            )
            runs.append(self._job("train", file, f"labels-{labels}"))
        report("train, 500 labels", runs[0], runs[1], "100 labels")

    @cached_property
    def _eleven_trained(self) -> Measurement:
        return self._job("train", self._eleven, "eleven")

    @cached_property
    def _whole_trained(self) -> Measurement:
        return self._job("train", self._whole, "whole")

    @cached_property
    def _short_trained(self) -> Measurement:
        return self._job("train", self._short_texts, "short")

    @cached_property
    def _short_texts(self) -> Path:
        folder = self._scratch / "short-texts"
        folder.mkdir()
        for part in sorted(self._whole.glob("*.parquet")):
            _cut(pd.read_parquet(part)).to_parquet(folder / part.name, index=False)
        return folder

    def _job(self, job: str, essays: Path, name: str, *flags: str | Path) -> Measurement:
        """With a work folder of its own, so that it reuses no stage."""
        folder = self._scratch / name
        return ours(job, "--essays", essays, "--work", folder / "work", "--out", folder / "out", *flags)


def _cut(essays: pd.DataFrame) -> pd.DataFrame:
    """Each text as short ones. The words that are left over at its end are dropped."""

    def pieces(text: str) -> list[str]:
        words, length = text.split(), _WORDS_OF_A_SHORT_TEXT
        return [" ".join(words[end - length : end]) for end in range(length, len(words) + 1, length)]

    short = essays.assign(text=essays["text"].map(pieces)).explode("text").dropna(subset="text")
    return short.assign(id=short["id"] + "-" + short.groupby("id").cumcount().astype(str))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cases = Cases(given.folder, Path(scratch))
        for name in given.cases:
            getattr(cases, name)()


if __name__ == "__main__":
    main()
