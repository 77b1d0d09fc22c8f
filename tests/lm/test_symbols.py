import pyarrow as pa
from hypothesis import given, settings, strategies

from nli_spark.lm.loading import load_model, score
from nli_spark.lm.smoothing import ModelSpec
from nli_spark.lm.symbols import MARK, escape, unescape
from tests.lm.models import SENTENCES, estimate_arpa

AWKWARD = [
    "<s>",
    "</s>",
    "<unk>",
    "<UNK>",
    "",
    "a\0b",
    "\v",
    "\f",
    "a b",
    "\r",
    "\xa0",
    "😀",
    MARK,
    f"{MARK}20",
]
tokens = strategies.sampled_from(AWKWARD) | strategies.text(f"a20<s> \t\n\0{MARK}", max_size=4)


@settings(max_examples=200)
@given(strategies.lists(tokens))
def test_escaping_can_be_undone(given_tokens):
    symbols = escape(pa.array(given_tokens, pa.string())).to_pylist()
    assert list(map(unescape, symbols)) == given_tokens


def test_kenlm_knows_each_awkward_token_as_one_word_of_its_own():
    symbols = escape(pa.array(AWKWARD)).to_pylist()
    arpa = estimate_arpa(pa.array([symbols], SENTENCES), ModelSpec(2, "kneser-ney"))
    assert f"ngram 1={len(AWKWARD) + 3}\n".encode() in arpa
    scores = score([load_model(arpa, "the model")], pa.array([[[*symbols, "unseen"]]], pa.list_(SENTENCES)))
    assert scores.unknown[0].tolist() == [False] * len(AWKWARD) + [True, False]
