"""Time `predict` on a tenth of some essays and on all of them, and again with nothing new.

python -m benchmarks.generated_corpus $DATA/wikipedia/extracted essays.csv --essays 100000
python -m benchmarks.predict_speed essays.csv MODEL [MODEL ...] [--layouts table files] [--sizes 10000 100000]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.measure import Measurement, measure_command

_START_AND_STOP = """
import pathlib, sys
from nli_spark.runtime.session import start_session
from nli_spark.runtime.settings import SparkSettings
start_session("idle", SparkSettings(), pathlib.Path(sys.argv[1])).stop()
"""


def write_inbox(essays: pd.DataFrame, layout: str, inbox: Path) -> None:
    inbox.mkdir()
    if layout == "table":
        essays.to_csv(inbox / "essays.csv", index=False)
    else:
        for name, text in zip(essays["id"], essays["text"], strict=True):
            (inbox / f"{name}.txt").write_text(text, "utf-8")
    # As between scheduled runs, the files have long settled.
    for file in inbox.iterdir():
        os.utime(file, (0, 0))


def predict(model: Path, inbox: Path, out: Path) -> tuple[Measurement, dict]:
    command = [sys.executable, "-m", "nli_spark", "predict", "--model", model, "--essays", inbox]
    run = measure_command([*command, "--out", out], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return run, json.loads((out / "summary.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("essays", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--layouts", nargs="+", choices=["table", "files"], default=["table", "files"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[10_000, 100_000])
    given = parser.parse_args()
    essays = pd.read_csv(given.essays, dtype=str, usecols=["id", "text"], nrows=max(given.sizes))
    with tempfile.TemporaryDirectory() as scratch:
        print(
            "Spark's start and stop:",
            measure_command([sys.executable, "-c", _START_AND_STOP, f"{scratch}/log"]),
        )
        for layout in given.layouts:
            for size in given.sizes:
                write_inbox(essays[:size], layout, inbox := Path(scratch) / f"{layout}-{size}")
                for number, model in enumerate(given.models):
                    out = Path(f"{inbox}-scored-{number}")
                    (first, summary), (again, _) = predict(model, inbox, out), predict(model, inbox, out)
                    scored = summary["counts"]["scored"]
                    print(f"{model.name}, {layout}, {scored:,} essays: {first}")
                    print(f"  {scored / first.seconds:,.0f} a second; seconds by step: {summary['seconds']}")
                    print(f"  driver {first.root_peak_bytes / 1e9:.2f} GB; nothing new {again}", flush=True)


if __name__ == "__main__":
    main()
