"""Annotation's tokens a second, beside a stock Spark NLP pipeline with the same tagger on the same text.

python -m benchmarks.annotation_speed BACKGROUND TRAIN.conllu --work DIR [--sample 0.05] [--cases ...]
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pyspark.ml import Pipeline
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from benchmarks.measure import measured
from nli_spark.annotate.annotator import prepare_annotator
from nli_spark.annotate.distributed import annotate_table
from nli_spark.annotate.schema import Layer
from nli_spark.annotate.tagger import choose_tagger
from nli_spark.corpus.background.stage import background_texts
from nli_spark.settings import Settings
from nli_spark.spark.jars import require_spark_nlp
from nli_spark.spark.runner import Runner
from nli_spark.spark.session import start_session
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

# Each case's annotator and layers.
CASES: dict[str, tuple[str, set[Layer]]] = {
    "tokens": ("spark-nlp", {"tokens"}),
    "tags": ("spark-nlp", {"tags"}),
    "stock-tokens": ("stock", {"tokens"}),
    "stock-tags": ("stock", {"tags"}),
    "spacy-tags": ("spacy", {"tags"}),
    "spacy-syntax": ("spacy", {"tags", "coarse_tags", "lemmas", "syntax"}),
}
_WARM_UP_TEXTS = 20


def stock_pipeline(
    settings: Settings, cache: StageCache, runner: Runner, with_tags: bool
) -> Callable[[DataFrame], DataFrame]:
    from sparknlp.annotator import PerceptronModel, SentenceDetector, Tokenizer
    from sparknlp.base import DocumentAssembler

    require_spark_nlp(runner.spark)
    stages = [
        DocumentAssembler().setInputCol("text").setOutputCol("document"),
        SentenceDetector().setInputCols("document").setOutputCol("sentence"),
        Tokenizer().setInputCols("sentence").setOutputCol("token"),
    ]
    columns = [F.col("text"), F.array("token.result").alias("tokens")]
    if with_tags and (tagger := choose_tagger(settings, cache, runner)):
        model = PerceptronModel.load(tagger.folder.spark_uri)
        stages.append(model.setInputCols("sentence", "token").setOutputCol("tag"))
        columns.append(F.col("tag.result").alias("tags"))
    return lambda texts: Pipeline(stages=stages).fit(texts).transform(texts).select(*columns)


def prepare(
    settings: Settings, cache: StageCache, runner: Runner, case: str
) -> Callable[[DataFrame], DataFrame]:
    name, layers = CASES[case]
    if name == "stock":
        return stock_pipeline(settings, cache, runner, "tags" in layers)
    annotator = prepare_annotator(
        settings.changed({"annotate.annotator": name}), cache, runner, frozenset(layers)
    )
    return partial(annotate_table, annotator)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("background")
    parser.add_argument("treebank")
    parser.add_argument("--work", type=Path, required=True, help="keeps the trained tagger")
    parser.add_argument("--sample", type=float, default=1.0)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    background = {"path": arguments.background, "sample": arguments.sample}
    settings = Settings().changed({"background": background, "annotate.treebank": arguments.treebank})
    spark = start_session("benchmark", settings.spark, arguments.work / "logs/annotation-speed.log")
    cache, runner = StageCache(Location.parse(arguments.work)), Runner(lambda: spark, settings.spark)
    cores = spark.sparkContext.defaultParallelism
    texts = background_texts(settings, cache, runner)[0].repartition(2 * cores).localCheckpoint()
    for case in arguments.cases:
        annotate = prepare(settings, cache, runner, case)
        annotate(texts.limit(_WARM_UP_TEXTS).repartition(cores)).write.format("noop").mode("append").save()
        with tempfile.TemporaryDirectory() as scratch:
            with measured() as run:
                annotate(texts).write.parquet(f"file://{scratch}/table")
            written = spark.read.parquet(f"file://{scratch}/table")
            tokens = written.select(F.sum(F.size(F.flatten("tokens")))).collect()[0][0]
        print(f"{case}: {tokens:,} tokens, {run}, {tokens / run.seconds:,.0f} tokens a second", flush=True)


if __name__ == "__main__":
    main()
