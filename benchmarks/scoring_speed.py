"""Tokens a second for each core: scoring in Spark, beside bare KenLM loops over the same text and models.

python -m benchmarks.scoring_speed wiki.txt

As in a trained system, each token is scored under several models, here made from slices of the text.
The bare loops run on all cores at once, as Spark's tasks do. Loading the models is in neither time.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import kenlm
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nli_spark.features.cross_entropy import with_entropies
from nli_spark.features.streams import Family
from nli_spark.lm.loading import load_model
from nli_spark.lm.local import estimate_arpa
from nli_spark.lm.spec import ModelSpec
from nli_spark.runtime.session import start_session
from nli_spark.runtime.settings import SparkSettings
from nli_spark.runtime.storage import Location

_SENTENCES_IN_MODEL, _SENTENCES_IN_TEXT = 15_000, 15
_FAMILY = Family("tokens", 3, lowercase=False)


def known_words_loop(model: kenlm.Model, lines: list[str]) -> float:
    """What the features need: the unknown words are left out."""
    return sum(score for line in lines for score, _, unknown in model.full_scores(line) if not unknown)


def sentence_loop(model: kenlm.Model, lines: list[str]) -> float:
    """KenLM's quickest call, which gives only a sum, unknown words included."""
    return sum(map(model.score, lines))


def bare_seconds(loop: Callable, models: list[kenlm.Model], lines: list[str], cores: int) -> float:
    def work(share: list[str]) -> None:
        for model in models:
            loop(model, share)

    fork = multiprocessing.get_context("fork")
    workers = [fork.Process(target=work, args=[lines[core::cores]]) for core in range(cores)]
    started = time.perf_counter()
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    return time.perf_counter() - started


def spark_seconds(sentences: pa.Array, files: list[Location], folder: Path, cores: int) -> float:
    texts = pa.ListArray.from_arrays(
        [*range(0, len(sentences), _SENTENCES_IN_TEXT), len(sentences)], sentences
    )
    (folder / "texts").mkdir()
    for core in range(cores):
        pq.write_table(pa.table({"tokens": texts[core::cores]}), folder / f"texts/{core}.parquet")
    spark = start_session("scoring-speed", SparkSettings(), folder / "spark.log")
    scored = with_entropies(spark.read.parquet(f"file://{folder}/texts"), {_FAMILY: files})
    for _ in "loading", "timed":
        started = time.perf_counter()
        scored.select(_FAMILY.stem).write.format("noop").mode("append").save()
        seconds = time.perf_counter() - started
    spark.stop()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", type=Path)
    parser.add_argument("--models", type=int, default=12, help="12 is TOEFL11's L1s and a background.")
    given, cores = parser.parse_args(), multiprocessing.cpu_count()
    lines = given.text.read_text("utf-8").split("\n")[:-1]
    sentences, spec = pc.split_pattern(pa.array(lines), " "), ModelSpec(_FAMILY.order, "kneser-ney")
    starts = range(0, given.models * _SENTENCES_IN_MODEL, _SENTENCES_IN_MODEL)
    contents = [estimate_arpa(sentences.slice(start, _SENTENCES_IN_MODEL), spec) for start in starts]
    lines, sentences = lines[starts.stop :], sentences[starts.stop :]
    tokens = (len(sentences.flatten()) + len(lines)) * given.models

    models = [load_model(content, "A slice's model") for content in contents]
    times = {
        loop.__name__: bare_seconds(loop, models, lines, cores) for loop in (known_words_loop, sentence_loop)
    }
    with tempfile.TemporaryDirectory() as folder:
        files = [Location.parse(f"{folder}/{start}.arpa") for start in starts]
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content)
        ours = spark_seconds(sentences, files, Path(folder), cores)
    print(f"Spark: {tokens / ours / cores:,.0f} tokens a second for each core; {tokens:,} in {ours:.1f} s")
    for name, seconds in times.items():
        print(f"{name}: {tokens / seconds / cores:,.0f}; Spark reaches {seconds / ours:.0%} of it")


if __name__ == "__main__":
    main()
