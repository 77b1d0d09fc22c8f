"""The files in lmplz/ were made from the sample's sentences.txt by KenLM 0.3.0, and gzipped:

lmplz --discount_fallback --order 3
lmplz --discount_fallback --order 5 --prune 0 0 1
"""

import bz2
import gzip
import lzma
from pathlib import Path

import pyarrow as pa
import pytest

from nli_spark.errors import InputError, OutputError, SettingsError
from nli_spark.lm.spec import ModelSpec
from nli_spark.lm.symbols import escape_token
from tests.lm.models import largest_difference, local_model, read_arpa

DEFAULTS = ModelSpec(3, "modified-kneser-ney")
SENTENCES = [["Grüße", "an", "dich"], [], ["an", "dich", "!"]]
ON_SPARK = ("--set", "spark.min_seconds=0")
TEXT = "Grüße an dich\n\nan dich !\n"


@pytest.fixture
def build(run, tmp_path):
    def model_of(text, *flags, out="model.arpa"):
        run("build_lm", "--text", text, "--out", tmp_path / out, *flags)
        return read_arpa((tmp_path / out).read_bytes())

    return model_of


@pytest.mark.parametrize(
    ("name", "flags"), [("order-3", []), ("order-5-pruned", ["--order", 5, "--prune", 0, 0, 1])]
)
def test_a_model_agrees_with_lmplz(build, name, flags):
    theirs = read_arpa((Path(__file__).parent / f"lmplz/{name}.arpa.gz").read_bytes())
    assert largest_difference(build("sample:sentences.txt", *flags), theirs) < 1e-4


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("windows.txt", TEXT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("spaced.txt", TEXT.replace(" ", " \t ").replace("\n", " \n").rstrip("\n").encode()),
        ("converted twice.txt", TEXT.replace("\n", "\r\r\n").encode()),
        ("stray return.txt", TEXT.replace("an dich", "an\rdich").encode()),
        ("text.txt.bz2", bz2.compress(TEXT.replace("an dich", "an\rdich").encode("utf-8-sig"))),
        ("text.txt.xz", lzma.compress(TEXT.encode())),
        ("text.txt.zst", pa.compress(TEXT.encode(), "zstd", asbytes=True)),
        ("text [1].txt.gz", gzip.compress(TEXT.encode())),
    ],
    ids=range(8),
)
@pytest.mark.parametrize("flags", [(), ON_SPARK], ids=["in process", "on Spark"])
def test_a_text_as_it_is_saved_gives_the_clean_model(build, tmp_path, name, content, flags):
    (tmp_path / name).write_bytes(content)
    assert build(tmp_path / name, *flags) == local_model(SENTENCES, DEFAULTS)


def test_reserved_words_and_odd_characters_stay_words(build, tmp_path):
    words = ["<s>", "<unk>", "</s>", "a\vb", "no\xa0break", "😀"]
    (tmp_path / "text.txt").write_text(" ".join(words), "utf-8")
    model = build(tmp_path / "text.txt", out="model.arpa.gz")
    assert model == local_model([list(map(escape_token, words))], DEFAULTS)


def test_one_enormous_line_is_counted_in_shards(build, tmp_path):
    words = list("abcdefg") * 300_000
    (tmp_path / "line.txt").write_text(" ".join(words))
    assert build(tmp_path / "line.txt", *ON_SPARK) == local_model([words], DEFAULTS)


def test_a_text_in_another_encoding_is_named(build, tmp_path):
    (tmp_path / "latin.txt").write_bytes(TEXT.encode("cp1252"))
    with pytest.raises(InputError, match=r"latin\.txt is not text in UTF-8"):
        build(tmp_path / "latin.txt")


def test_lines_that_end_as_on_old_macs_are_refused(build, tmp_path):
    (tmp_path / "mac.txt").write_bytes(TEXT.replace("\n", "\r").encode())
    with pytest.raises(InputError, match="carriage returns alone"):
        build(tmp_path / "mac.txt")


def test_mistakes_are_refused_and_nothing_is_overwritten(build, tmp_path):
    (tmp_path / "empty.txt").touch()
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds no text"):
        build(tmp_path / "empty.txt")
    with pytest.raises(OutputError, match="is no ARPA model"):
        build("sample:sentences.txt", out="notes.txt")
    with pytest.raises(OutputError, match="lies within the text"):
        build(tmp_path)
    with pytest.raises(SettingsError, match="thresholds '0 2 1' fall"):
        build("sample:sentences.txt", "--prune", 0, 2, 1)
    assert (tmp_path / "notes.txt").read_text() == "mine"
