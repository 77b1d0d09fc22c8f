"""Cross-entropy the slow way: a model built from just the wanted essays, and a plain loop over KenLM."""

import math

import pyarrow as pa

from nli_spark.lm.loading import load_model
from nli_spark.lm.smoothing import ModelSpec
from nli_spark.lm.symbols import escape_token
from tests.invented import invented_essays
from tests.lm.models import estimate_arpa

ODD_ENDINGS = [" <s> </s> <unk>", " a\0b", " a\vb", " a\u00a0b", " 😀 Ü", " <UNK>"]


def awkward_essays():
    """Two essays an author, odd symbols in every L1, a copy that ties two authors, and an empty essay."""
    essays = invented_essays(8, favoured_share=0.2)
    essays["author"] = [f"author {row // 2}" for row in essays.index]
    essays["text"] += ODD_ENDINGS * 4
    essays.loc[2, "text"] = essays.loc[0, "text"]
    essays.loc[24] = ["empty", "Beta", "", "nobody"]
    return essays


def symbols(sentences, family):
    lower = [[token.lower() for token in sentence] for sentence in sentences]
    read = {
        "tokens": lambda sentence: sentence,
        "suffixes4": lambda sentence: [token[-4:] for token in sentence],
        "characters": " ".join,
    }[family.kind]
    return [[escape_token(symbol) for symbol in read(sentence)] for sentence in lower]


def rebuilt_model(texts, family):
    sentences = [sentence for text in texts for sentence in symbols(text, family)]
    return load_model(estimate_arpa(pa.array(sentences), ModelSpec(family.order, "kneser-ney")), "rebuilt")


def entropy(text, model, family):
    scores = [score for line in symbols(text, family) for score in model.full_scores(" ".join(line))]
    known = [log10 for log10, _, unknown in scores if not unknown]
    return -sum(known) / len(known) / math.log10(2)
