"""Why there are two scorers, KenLM and leave-one-out, and two ways to call KenLM: the CPU time of each.

python -m benchmarks.lm_scorers wiki.txt
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from nli_spark.lm.estimation import estimate
from nli_spark.lm.leave_one_out import CountedTexts
from nli_spark.lm.loading import as_lines, load_model, score
from nli_spark.lm.smoothing import ModelSpec
from nli_spark.lm.symbols import Sentences
from nli_spark.settings import SparkSettings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location

_SPEC = ModelSpec(3, "kneser-ney")
_MODELS, _TEXTS_OF_A_MODEL, _LINES_IN_TEXT = 11, 100, 15


def estimate_arpa(sentences: pa.Array, spec: ModelSpec) -> bytes:
    """The ARPA file of a list<string> array of escaped symbols, estimated in this process."""
    runner = Runner(SparkSession.active, SparkSettings())
    with tempfile.TemporaryDirectory() as path:
        folder, batches = Location.parse(path), [pa.record_batch({"words": sentences})]
        model = folder / "model.arpa"
        estimate(
            runner,
            batches,
            lambda batch: {"own": Sentences.encode(batch["words"])},
            {"own": spec},
            {"own": model},
            folder,
            ["words"],
        )
        return model.read_bytes()


def cpu_seconds(work: Callable[[], object]) -> float:
    """Of a second call, which has nothing left to compile."""
    work()
    started = time.process_time()
    work()
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", type=Path)
    with parser.parse_args().text.open(encoding="utf-8") as lines:
        count = (_MODELS + 1) * _TEXTS_OF_A_MODEL
        texts = pa.array([[line.split() for line in islice(lines, _LINES_IN_TEXT)] for _ in range(count)])
    new, *training = (texts.slice(start, _TEXTS_OF_A_MODEL) for start in range(0, count, _TEXTS_OF_A_MODEL))
    arpas = [estimate_arpa(own.flatten(), _SPEC) for own in training]
    models = [load_model(arpa, "a model") for arpa in arpas]
    sentences = Sentences.encode(new.flatten())

    by_token = cpu_seconds(lambda: score(models, new))
    print(f"KenLM for each token, under {_MODELS} models: {by_token:.3f} s")
    by_line = cpu_seconds(lambda: [model.score(line) for model in models for line in as_lines(sentences)])
    print(f"KenLM for each line: ratio {by_line / by_token:.2f}")

    rows = np.arange(len(new))
    left_out = cpu_seconds(lambda: CountedTexts(new, _SPEC.order).score(rows, rows, _SPEC.smoothing, rows))
    rebuilt = cpu_seconds(lambda: load_model(estimate_arpa(new[1:].flatten(), _SPEC), "a model"))
    print(f"Leave-one-out, beside rebuilding: ratio {left_out / rebuilt / len(new):.4f}")


if __name__ == "__main__":
    main()
