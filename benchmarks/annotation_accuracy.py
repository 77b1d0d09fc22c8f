"""Both annotators against a treebank's test set: splitting, tags, lemmas and dependencies.

python -m benchmarks.annotation_accuracy TRAIN.conllu TEST.conllu --work DIR [--parser-iterations 2]
"""

import argparse
import re
import tempfile
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from nli_spark.annotate.annotator import Annotator, prepare_annotator
from nli_spark.annotate.rules import plain_text
from nli_spark.annotate.spark_nlp import annotation, require_spark_nlp
from nli_spark.corpus.schema import Layer
from nli_spark.corpus.treebank import parse_conllu, read_treebank
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.spark.session import LazySession
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

Columns = dict[str, list[list[Any]]]  # for each column, a list for each sentence

# Relations whose head is the same word in UD and in spaCy's English scheme, with spaCy's name for each.
SHARED_RELATIONS = {
    **{name: name for name in ("det", "amod", "nummod", "compound", "nsubj", "aux")},
    **{"obj": "dobj", "nmod:poss": "poss", "compound:prt": "prt"},
}


def annotate(annotator: Annotator, texts: list[str], form: str) -> Columns:
    batch = pa.record_batch({"id": range(len(texts)), "text": texts, "form": [form] * len(texts)})
    columns = annotator.annotate(batch).to_pydict()
    return {name: list(chain(*rows)) for name, rows in columns.items() if isinstance(rows[0], list)}


def annotate_gold_tokens(annotator: Annotator, gold: Columns) -> Columns:
    lines = [" ".join(word.replace(" ", "_") for word in words) for words in gold["tokens"]]
    return annotate(annotator, ["\n".join(lines)], "tokenized")


def word_accuracies(gold: Columns, found: Columns) -> dict[str, float]:
    truth, guess = ({name: np.array(list(chain(*side[name]))) for name in side} for side in (gold, found))
    scores: dict[str, float] = {
        name: np.mean(truth[name] == guess[name])
        for name in ("tags", "coarse_tags", "lemmas")
        if name in guess
    }
    if "heads" in guess:
        attached, shared = truth["heads"] == guess["heads"], _in_shared_construction(gold)
        scores |= {"UAS": attached.mean(), "UAS, shared relations": attached[shared].mean()}
    if "relations" in guess:
        labelled = truth["relations"] == guess["relations"]
        renamed = np.array([SHARED_RELATIONS.get(name) for name in truth["relations"]]) == guess["relations"]
        scores |= {
            "LAS": np.mean(attached & labelled),
            "LAS, shared relations": (attached & (labelled | renamed))[shared].mean(),
        }
    return scores


def _in_shared_construction(gold: Columns) -> list[bool]:
    # The schemes differ on whether a copula or its predicate heads the subject and the auxiliaries.
    return [
        relation in SHARED_RELATIONS and (relation not in ("nsubj", "aux") or coarse_tags[head - 1] == "VERB")
        for relations, heads, coarse_tags in zip(
            gold["relations"], gold["heads"], gold["coarse_tags"], strict=True
        )
        for relation, head in zip(relations, heads, strict=True)
    ]


def span_f1(gold: list[str], found: list[str]) -> float:
    """Of two ways to cut up one text."""
    lengths = ([len("".join(part.split())) for part in parts] for parts in (gold, found))
    truth, guess = (set(zip(accumulate(side), side, strict=True)) for side in lengths)
    return 2 * len(truth & guess) / (len(truth) + len(guess))


def splitting(annotator: Annotator, test: Path) -> dict[str, float]:
    """From each paragraph's raw text. It needs a treebank whose words spell out its text, as EWT's do."""
    chunks = re.split(r"(?m)^# new(?:par|doc).*", test.read_text("utf-8"))
    paragraphs = [parse_conllu(plain_text(chunk), test.name) for chunk in chunks]
    gold = [sentence for paragraph in paragraphs for sentence in paragraph.columns["tokens"]]
    found = annotate(annotator, [each.text.replace("\n", " ") for each in paragraphs], "raw")["tokens"]
    return {
        "sentences, F1": span_f1(list(map("".join, gold)), list(map("".join, found))),
        "tokens, F1": span_f1(list(chain(*gold)), list(chain(*found))),
    }


def spark_nlp_syntax(spark: SparkSession, train: Path, tagged: Columns, iterations: int) -> Columns:
    """Train and run Spark NLP's unlabelled parser. The product does not use it, for what this measures."""
    from sparknlp.annotator import DependencyParserApproach

    require_spark_nlp(spark)
    sentences = pd.DataFrame({name: tagged[name] for name in ("tokens", "tags")}).reset_index()

    def spread(kind: str, column: str) -> Any:
        # The parser matches tags to tokens by their offsets.
        return F.transform(
            column, lambda value, at: annotation(kind, value).withField("begin", at).withField("end", at)
        )

    columns = {
        "document": F.array(annotation("document", F.lit("")).withField("end", F.size("tokens"))),
        "pos": spread("pos", "tags"),
        "token": spread("token", "tokens"),
    }
    table = spark.createDataFrame(sentences).select(
        "index", *(column.alias(kind, metadata={"annotatorType": kind}) for kind, column in columns.items())
    )
    with tempfile.TemporaryDirectory() as scratch:
        # Ranges and empty nodes break their training.
        words_only = Path(scratch) / "train.conllu"
        words_only.write_text(re.sub(r"(?m)^(#|\d+[-.]).*\n", "", train.read_text("utf-8")), "utf-8")
        approach = DependencyParserApproach().setInputCols("document", "pos", "token").setOutputCol("out")
        approach.setConllU(str(words_only)).setNumberOfIterations(iterations)
        parser = approach.fit(table)
    heads = F.transform("out", lambda each: each["metadata"]["head"].cast("int"))
    return {"heads": [row[1] for row in sorted(parser.transform(table).select("index", heads).collect())]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="keeps the trained tagger")
    parser.add_argument("--parser-iterations", type=int, default=0, help="of Spark NLP's parser; 0 omits it")
    arguments = parser.parse_args()
    spark = LazySession("benchmark", Settings(), arguments.work / "logs/annotation-accuracy.log")()
    cache, runner = StageCache(Location.parse(arguments.work)), Runner(lambda: spark, Settings().spark)
    gold = read_treebank(Location.parse(arguments.test)).columns
    results = {}
    for name in ("spark-nlp", "spacy"):
        settings = {"annotate": {"annotator": name, "treebank": str(arguments.train)}}
        annotator = prepare_annotator(Settings().changed(settings), cache, runner, frozenset(get_args(Layer)))
        found = annotate_gold_tokens(annotator, gold)
        if name == "spark-nlp" and arguments.parser_iterations:
            found |= spark_nlp_syntax(spark, arguments.train, found, arguments.parser_iterations)
        results[name] = splitting(annotator, arguments.test) | word_accuracies(gold, found)
    print(f"{sum(map(len, gold['tokens'])):,} words, per cent\n{100 * pd.DataFrame(results).round(3)}")


if __name__ == "__main__":
    main()
