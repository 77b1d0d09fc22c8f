from types import SimpleNamespace
from typing import get_args

import pyarrow as pa
import pytest

from nli_spark.annotate.annotator import prepare_annotator
from nli_spark.corpus.schema import Layer

# A range, an empty node, a word with no XPOS and one with no lemma.
_CONLLU = """\
# text = We don't know Anna.
1	We	we	PRON	PRP	_	4	nsubj	_	_
2-3	don't	_	_	_	_	_	_	_	_
2	do	do	AUX	VBP	_	4	aux	_	_
3	n't	not	PART	RB	_	4	advmod	_	_
4	know	_	VERB	VB	_	0	root	_	_
4.1	know	know	VERB	VB	_	_	_	4:conj	_
5	Anna	anna	PROPN	_	_	4	obj	_	SpaceAfter=No
6	.	.	PUNCT	.	_	4	punct	_	_

1	Yes	yes	INTJ	UH	_	0	root	_	_
"""


@pytest.fixture(scope="session")
def conllu_text():
    return _CONLLU


@pytest.fixture(scope="session")
def annotator(settings, cache, runner):
    """The annotator of some layers, by default all, under some of the `annotate` settings."""

    def prepare(*layers, **changes):
        wanted = frozenset(layers or get_args(Layer))
        return prepare_annotator(settings.changed({"annotate": changes}), cache, runner, wanted)

    return prepare


@pytest.fixture(scope="session")
def annotated():
    """Annotate texts, each a string or (text, form), and give their rows in order."""

    def annotate(annotator, *texts):
        pairs = [text if isinstance(text, tuple) else (text, "raw") for text in texts]
        rows = [
            {"id": f"{number:03}", "text": text, "form": form} for number, (text, form) in enumerate(pairs)
        ]
        return [
            SimpleNamespace(**row) for row in annotator.annotate(pa.RecordBatch.from_pylist(rows)).to_pylist()
        ]

    return annotate


@pytest.fixture(scope="session")
def tagging(annotator):
    """Spark NLP with every layer that the sample's treebank gives."""
    return annotator(annotator="spark-nlp", treebank="sample:treebank.conllu")
