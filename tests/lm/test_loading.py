import bz2
import gzip
import re
from pathlib import Path

import pytest

from nli_spark.errors import ModelError
from nli_spark.lm.loading import load_file, load_model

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


def scores(model):
    return [score for sentence in SENTENCES for score, _, _ in model.full_scores(sentence)]


@pytest.mark.parametrize("how", AS_SAVED)
def test_a_model_scores_the_same_however_it_was_saved(how):
    assert AS_SAVED[how] != ARPA
    assert scores(load_model(AS_SAVED[how], how)) == scores(load_model(ARPA, "clean"))


def test_a_file_may_be_compressed_as_its_name_says(tmp_path):
    (tmp_path / "own.arpa.bz2").write_bytes(bz2.compress(ARPA))
    assert scores(load_file(tmp_path / "own.arpa.bz2", "own")) == scores(load_model(ARPA, "clean"))


def test_unigrams_alone_and_a_probability_just_over_one_are_loaded():
    arpa = b"\\data\\\nngram 1=4\n\n\\1-grams:\n-2\t<unk>\n1e-7\t<s>\n-0.5\t</s>\n-0.25\towl\n\n\\end\\\n"
    assert load_model(arpa, "own").score("owl fox") == -0.25 - 2 - 0.5


def test_a_back_off_of_minus_infinity_is_the_formats_zero():
    written = (re.sub(rb"\towl\t\S+", b"\towl\t" + number, ARPA) for number in (b"-inf", b"-99"))
    infinite, finite = (load_model(content, "own").score("owl the") for content in written)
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
def test_a_damaged_model_is_refused_with_the_cause_and_none_of_its_words(content, cause):
    with pytest.raises(ModelError, match=f"^own.*{cause}") as refusal:
        load_model(content, "own")
    assert "owl" not in str(refusal.value)
