"""Annotation's tokens a second, beside a stock Spark NLP pipeline with the same tagger on the same text.

python -m benchmarks.annotation_speed BACKGROUND TRAIN.conllu --work DIR [--sample 0.05]

Give a work folder that has not annotated this text yet. It keeps the trained tagger.
"""

import argparse
import tempfile
from pathlib import Path

from pyspark.ml import Pipeline
from pyspark.sql import DataFrame

from benchmarks.measure import measured
from nli_spark.annotate.annotator import prepare_annotator
from nli_spark.annotate.stages import annotated_background
from nli_spark.annotate.tagger import Tagger
from nli_spark.corpus.background.reading import background_stage
from nli_spark.corpus.schema import Layer
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.spark.session import LazySession
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

CASES: dict[str, tuple[str, set[Layer]]] = {
    "tokens": ("spark-nlp", {"tokens"}),
    "tags": ("spark-nlp", {"tags"}),
    "spacy-tags": ("spacy", {"tags"}),
    "spacy-syntax": ("spacy", {"tags", "coarse_tags", "lemmas", "syntax"}),
}


def stock_pipeline(texts: DataFrame, tagger: Tagger) -> DataFrame:
    from sparknlp.annotator import PerceptronModel, SentenceDetector, Tokenizer
    from sparknlp.base import DocumentAssembler

    stages = [
        DocumentAssembler().setInputCol("text").setOutputCol("document"),
        SentenceDetector().setInputCols("document").setOutputCol("sentence"),
        Tokenizer().setInputCols("sentence").setOutputCol("token"),
        PerceptronModel.load(tagger.folder.spark_uri).setInputCols("sentence", "token").setOutputCol("tag"),
    ]
    annotated = Pipeline(stages=stages).fit(texts).transform(texts)
    return annotated.selectExpr("text", "token.result AS tokens", "tag.result AS tags")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("background")
    parser.add_argument("treebank")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--sample", type=float, default=1.0)
    given = parser.parse_args()
    background = {"path": given.background, "sample": given.sample}
    settings = Settings().changed(
        {"background": background, "annotate.treebank": given.treebank, "spark.min_seconds": 0}
    )
    runner = Runner(LazySession("benchmark", settings, given.work / "logs/speed.log"), settings.spark)
    cache = StageCache(Location.parse(given.work))
    texts = runner.spark.read.parquet((background_stage(settings, cache, runner).folder / "table").spark_glob)
    for case, (name, layers) in CASES.items():
        own = settings.changed({"annotate.annotator": name})
        annotator = prepare_annotator(own, cache, runner, frozenset(layers))
        with measured() as run:
            stage = annotated_background(own, cache, runner, annotator)
        tokens = sum(len(batch["tokens"].flatten().flatten()) for batch in stage.batches())
        print(f"{case}: {tokens:,} tokens, {run}, {tokens / run.seconds:,.0f} tokens a second", flush=True)
        if annotator.tagger:
            with tempfile.TemporaryDirectory() as scratch, measured() as stock:
                stock_pipeline(texts, annotator.tagger).write.parquet(f"file://{scratch}/table")
            print(f"{case}: {run.seconds / stock.seconds:.2f} of the stock pipeline's time", flush=True)


if __name__ == "__main__":
    main()
