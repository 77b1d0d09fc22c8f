"""`predict --csv` after many runs, beside the same after ten.

python -m benchmarks.long_history ESSAYS.csv MODEL [--runs 10000]

The earlier runs go through the real ledger, each with copies of real predictions under new ids.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.beside_script import SECONDS_TO_SETTLE, SHORT_RUNS, batch_of, median, ours, report
from benchmarks.measure import Measurement
from nli_spark.scheduling.index import load_index, save_index, updated_index
from nli_spark.scheduling.ledger import Attempt, Ledger
from nli_spark.scheduling.rows import with_columns
from nli_spark.scheduling.tables import PREDICTIONS
from nli_spark.storage.location import Location

_FEW_RUNS = 10
_NEW_TEXTS = 10


def simulate(out: Path, runs: int, texts: int) -> None:
    model_rows = pq.read_table(out / PREDICTIONS).slice(0, texts)

    def add_copies(attempt: Attempt) -> None:
        run = attempt.run.number
        ids = pa.array([f"{run}-{number}" for number in range(texts)])
        rows = with_columns(model_rows, id=ids, run=run, outcome="scored", scored=True, duplicate_id=False)
        index = load_index(attempt)
        attempt.add(PREDICTIONS, [rows])
        updated, _ = updated_index(index, rows, listed=[])
        save_index(attempt, index, updated)
        attempt.run.setup = ""  # It has no record of the input.

    ledger = Ledger(Location.parse(out))
    for _ in range(runs - 1):
        ledger.add_run(add_copies)


def with_history(given: argparse.Namespace, folder: Path, runs: int) -> Callable[[], Measurement]:
    """The command, on an output that has had this many runs."""
    folder.mkdir()
    inbox, out = folder / "inbox", folder / "scored"
    predict = partial(
        ours, "predict", "--model", given.model, "--essays", inbox, "--out", out, "--csv", folder / "all.csv"
    )
    batch_of(pd.read_csv(given.essays), _NEW_TEXTS, inbox / "first.csv")
    predict()
    simulate(out, runs, given.texts)
    time.sleep(SECONDS_TO_SETTLE)
    predict()
    print(f"after {runs:,} runs: {sum(path.is_file() for path in out.rglob('*'))} files", flush=True)
    return predict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("essays", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--texts", type=int, default=_NEW_TEXTS, help="In each earlier run, up to ten.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = {Path(scratch) / str(runs): runs for runs in (given.runs, _FEW_RUNS)}
        commands = {folder: with_history(given, folder, runs) for folder, runs in folders.items()}
        for case, texts in (("nothing new", 0), (f"{_NEW_TEXTS} new texts", _NEW_TEXTS)):
            times: dict[Path, list[Measurement]] = {folder: [] for folder in folders}
            for run in range(SHORT_RUNS):
                for folder, predict in commands.items():
                    if texts:
                        batch_of(pd.read_csv(given.essays), texts, folder / f"inbox/{run}.csv", f"r{run}n")
                    times[folder].append(predict())
            long, short = map(median, times.values())
            report(case, long, short, f"the same after {_FEW_RUNS} runs")


if __name__ == "__main__":
    main()
