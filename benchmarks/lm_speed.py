"""Time the whole `build_lm` command beside `lmplz`, and compare their models on every n-gram.

python -m benchmarks.lm_speed words.txt --orders 3 5 --pairs 3 --compare
python -m benchmarks.lm_speed characters.txt --orders 8 --alone

lmplz must be on the PATH. It builds from the source package of `kenlm` on PyPI, with CMake and Boost.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.util import hash_array
from pyarrow import csv

from benchmarks.measure import Measurement, measure_command


def run_lmplz(text: Path, order: int, prune: list[str], model: Path) -> Measurement:
    pruning = ["--prune", *prune] if prune else []
    command = ["lmplz", "-o", order, "-S", "8G", "-T", model.parent, "--discount_fallback", *pruning]
    return measure_command([*command, "--text", text, "--arpa", model], stderr=subprocess.DEVNULL)


def run_build_lm(text: Path, order: int, flags: list[str], model: Path) -> Measurement:
    command = [sys.executable, "-m", "nli_spark", "build_lm", "--text", text, "--order", order, *flags]
    return measure_command([*command, "--out", model])


def largest_difference(model: Path, other: Path) -> float:
    """Over all log-probabilities and back-off weights. The models must have the same n-grams."""
    (ngrams, values), (other_ngrams, other_values) = _entries(model), _entries(other)
    if not np.array_equal(ngrams, other_ngrams):
        raise SystemExit(f"The models have other n-grams: {len(ngrams):,} and {len(other_ngrams):,}")
    return float(np.abs(values - other_values).max())


def _entries(model: Path) -> tuple[NDArray, NDArray]:
    """The hash and the two numbers of each n-gram, sorted by hash."""
    hashes, values = map(np.concatenate, zip(*_blocks(model), strict=True))
    order = np.argsort(hashes)
    return hashes[order], values[order]


def _blocks(model: Path) -> Iterator[tuple[NDArray, NDArray]]:
    whole_lines = csv.ParseOptions(delimiter="\v", quote_char=False)
    for batch in csv.open_csv(model, csv.ReadOptions(column_names=["line"], block_size=1 << 24), whole_lines):
        lines = batch["line"].filter(pc.match_substring(batch["line"], "\t"))
        fields = pc.split_pattern(pc.binary_join_element_wise(lines, "0", "\t"), "\t")
        ngrams = pc.list_element(fields, 1).cast(pa.binary()).to_numpy(zero_copy_only=False)
        numbers = [pc.list_element(fields, field).cast(pa.float64()).to_numpy() for field in (0, 2)]
        yield hash_array(ngrams, categorize=False), np.stack(numbers, axis=1)


def time_pair(text: Path, order: int, given: argparse.Namespace, flags: list[str], *, compare: bool) -> float:
    """Our time over that of lmplz. Each pair starts with an empty folder, so nothing is reused."""
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder) / "ours.arpa", Path(folder) / "lmplz.arpa"
        own = run_build_lm(text, order, flags, ours)
        print(f"order {order}: build_lm {own}, {ours.stat().st_size / 1e6:,.0f} MB written", flush=True)
        if given.alone:
            return float("nan")
        peer = run_lmplz(text, order, given.prune, theirs)
        print(f"order {order}: lmplz {peer}, ratio {own.seconds / peer.seconds:.2f}", flush=True)
        if compare:
            print(f"order {order}: largest difference {largest_difference(ours, theirs):.1e}", flush=True)
        return own.seconds / peer.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", type=Path)
    parser.add_argument("--orders", type=int, nargs="+", default=[3])
    parser.add_argument("--prune", nargs="+", default=[])
    parser.add_argument("--pairs", type=int, default=1)
    parser.add_argument("--compare", action="store_true", help="Compare the first pair's models.")
    parser.add_argument("--alone", action="store_true", help="Do not run lmplz.")
    given, flags = parser.parse_known_args()
    flags += ["--prune", *given.prune] if given.prune else []
    for order in given.orders:
        ratios = [
            time_pair(given.text, order, given, flags, compare=given.compare and pair == 0)
            for pair in range(given.pairs)
        ]
        if not given.alone:
            print(f"order {order}: median ratio {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main()
