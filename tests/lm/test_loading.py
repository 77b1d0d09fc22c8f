import bz2
import gzip
import re
from pathlib import Path

import pandas as pd
import pytest

from nli_spark.errors import ModelError

OWN = Path(__file__).parent.parent / "fixtures/own-models"
ARPA = (OWN / "tokens.arpa").read_bytes()
SENTENCES = ["the owl saw a mouse", "a mouse hid", "the fox saw the owl hunt"]
AS_SAVED = {
    "CRLF": ARPA.replace(b"\n", b"\r\n"),
    "BOM": b"\xef\xbb\xbf" + ARPA,
    "back-off at the top order": re.sub(rb"(?m)^(\S+\t\S+ \S+ \S+)$", rb"\1\t-0.25", ARPA),
    "spaces": ARPA.replace(b"\t", b"  "),
    "preamble": b"Made by a toolkit.\n\n" + ARPA.replace(b"=", b"=   "),
    "no last line end": ARPA.rstrip(),
    "gzip": gzip.compress(ARPA),
    "binary": (OWN / "tokens.bin").read_bytes(),
    "gzipped binary": gzip.compress((OWN / "tokens.bin").read_bytes()),
}


@pytest.fixture
def scores(run, tmp_path):
    def under(model, sentences=SENTENCES, name="own"):
        (tmp_path / name).write_bytes(model)
        (tmp_path / "text.txt").write_text("\n".join(sentences))
        run("score_lm", "--lm", tmp_path / name, "--text", tmp_path / "text.txt", "--out", tmp_path / "out")
        return pd.read_parquet(tmp_path / "out/scores")["log10_probability"].tolist()

    return under


@pytest.mark.parametrize("how", AS_SAVED)
def test_a_model_scores_the_same_however_it_was_saved(scores, how):
    assert AS_SAVED[how] != ARPA
    assert scores(AS_SAVED[how]) == scores(ARPA)


def test_a_file_may_be_compressed_as_its_name_says(scores):
    assert scores(bz2.compress(ARPA), name="own.arpa.bz2") == scores(ARPA)


def test_unigrams_alone_and_a_probability_just_over_one_are_loaded(scores):
    arpa = b"\\data\\\nngram 1=4\n\n\\1-grams:\n-2\t<unk>\n1e-7\t<s>\n-0.5\t</s>\n-0.25\towl\n\n\\end\\\n"
    assert scores(arpa, ["owl fox"]) == [-0.25 - 2 - 0.5]


def test_a_back_off_of_minus_infinity_is_the_formats_zero(scores):
    written = (re.sub(rb"\towl\t\S+", b"\towl\t" + number, ARPA) for number in (b"-inf", b"-99"))
    [infinite], [finite] = (scores(content, ["owl the"]) for content in written)
    assert infinite == finite < -99


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"The owl saw a mouse.\n", "is no ARPA model"),
        (b"\xff\xfe" + ARPA.decode().encode("utf-16-le"), "is no ARPA model"),
        (ARPA[: ARPA.index(b"\n\\3-grams")], "ends among its 2-grams"),
        (b"iARPA\n\n" + ARPA, "IRSTLM's `compile-lm"),
        (AS_SAVED["gzipped binary"][:-30], "cut short"),
        (AS_SAVED["gzipped binary"][:-8] + bytes(8), "cannot be unpacked"),
        (gzip.compress(ARPA)[:-30], "cut short"),
        (AS_SAVED["binary"][:-100], "binary model .* cut short"),
        (re.sub(rb"ngram 2=\d+", b"ngram 2=1", ARPA), "declares 1 2-grams, and has"),
        (ARPA.replace(b"\towl\t", b"\towl owl\t"), r"line \d+: this is no 1-gram"),
        (ARPA.replace(b"\towl\t", b"\thawk\t"), "each n-gram's words"),
    ],
    ids=range(11),
)
def test_a_damaged_model_is_refused_with_the_cause_and_none_of_its_words(scores, content, cause):
    with pytest.raises(ModelError, match=f"/own.*{cause}") as refusal:
        scores(content)
    assert "owl" not in str(refusal.value)
