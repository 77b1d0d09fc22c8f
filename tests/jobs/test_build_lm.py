"""The files in lmplz/ were made from the sample's sentences.txt by KenLM 0.3.0, and gzipped:

lmplz --discount_fallback --order 3
lmplz --discount_fallback --order 5 --prune 0 0 1
"""

import bz2
import gzip
import json
import lzma
import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nli_spark.corpus.compression import zstd
from nli_spark.errors import InputError, OutputError, SettingsError
from nli_spark.lm.smoothing import ModelSpec
from nli_spark.lm.symbols import escape_token
from tests.lm.models import largest_difference, local_model, read_arpa

DEFAULTS = ModelSpec(3, "modified-kneser-ney")
SENTENCES = [["Grüße", "an", "dich"], [], ["an", "dich", "!"]]
ON_SPARK = ("--set", "spark.min_seconds=0")
TEXT = "Grüße an dich\n\nan dich !\n"


def with_long_window(content):
    """As `zstd --long=31` packs a stream."""
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return packer.compress(content) + packer.flush()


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


AS_SAVED = {
    "windows.txt": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "spaced.txt": TEXT.replace(" ", " \t ").replace("\n", " \n").rstrip("\n").encode(),
    "converted twice.txt": TEXT.replace("\n", "\r\r\n").encode(),
    "stray return.txt": TEXT.replace("an dich", "an\rdich").encode(),
    "old mac.txt": TEXT.replace("\n", "\r").encode(),
    "wrapped.txt": "<s> Grüße an dich </s>\n<s> </s>\r\n  <s>\tan dich ! </s> \n".encode(),
    "text.txt.bz2": bz2.compress(TEXT.replace("an dich", "an\rdich").encode("utf-8-sig")),
    "text.txt.xz": lzma.compress(TEXT.encode()),
    "text.txt.zst": with_long_window(TEXT.encode()),
    "text [1] 100%.txt.gz": gzip.compress(TEXT.encode()),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_a_text_as_it_is_saved_gives_the_clean_model(build, tmp_path, name):
    (tmp_path / name).write_bytes(AS_SAVED[name])
    assert build(tmp_path / name) == local_model(SENTENCES, DEFAULTS)


def test_spark_reads_them_all_alike(build, tmp_path):
    (tmp_path / "text").mkdir()
    for name, content in AS_SAVED.items():
        (tmp_path / "text" / name).write_bytes(content)
    assert build(tmp_path / "text", *ON_SPARK) == local_model(SENTENCES * len(AS_SAVED), DEFAULTS)


@pytest.mark.parametrize("name", ["documents.jsonl", "wiki_00", "texts.parquet", "annotated.parquet"])
def test_documents_give_the_model_of_their_lines(build, tmp_path, name):
    (tmp_path / "documents.jsonl").write_text(json.dumps({"id": 1, "text": TEXT}))
    (tmp_path / "wiki_00").write_text(f'<doc id="1" url="u" title="Gruß">\nGruß\n\n{TEXT}</doc>\n', "utf-8")
    pq.write_table(pa.table({"text": [TEXT]}), tmp_path / "texts.parquet")
    annotated = {"text": ["Grüße an dich an dich!"], "tokens": [SENTENCES[::2]]}
    pq.write_table(pa.table(annotated), tmp_path / "annotated.parquet")
    assert build(tmp_path / name) == local_model(SENTENCES[::2], DEFAULTS)


def test_the_output_of_annotate_gives_the_model_of_its_tokenized_text(run, build, tmp_path):
    run("annotate", "--background", "sample:background.txt", "--out", tmp_path / "annotated")
    raw = build(tmp_path / "annotated", "--tokenize", "--lowercase")
    assert build(tmp_path / "annotated", "--lowercase") == raw
    assert (".", "</s>") in raw and ("The",) not in raw


def test_a_table_and_an_archive_are_refused_by_their_kinds(build, tmp_path):
    (tmp_path / "texts.csv").write_text("id,text\n1,an dich\n")
    with tarfile.open(tmp_path / "corpus", "w") as archive:
        archive.add(tmp_path / "texts.csv", "texts.txt")
    with pytest.raises(InputError, match=r"is a table.*annotate"):
        build(tmp_path / "texts.csv")
    with pytest.raises(InputError, match="is an archive"):
        build(tmp_path / "corpus")


@pytest.mark.parametrize("listed", ["an\r\ndich\r\nEule\r\n<unk>\r\n", "an 7\ndich\t3\nEule 1\n", "model"])
def test_a_given_vocabulary_is_exactly_the_models(build, tmp_path, listed):
    (tmp_path / "text.txt").write_text(TEXT, "utf-8")
    (tmp_path / "words").write_text("an dich Eule" if listed == "model" else listed)
    if listed == "model":
        build(tmp_path / "words", out="first.arpa")
    source = tmp_path / ("first.arpa" if listed == "model" else "words")
    model = build(tmp_path / "text.txt", "--vocabulary-from", source, "--prune", 0)
    unigrams = {ngram[0]: 10 ** numbers[0] for ngram, numbers in model.items() if len(ngram) == 1}
    assert unigrams.keys() == {"<unk>", "<s>", "</s>", "an", "dich", "Eule"}
    assert sum(unigrams.values()) - unigrams["<s>"] == pytest.approx(1) and ("<unk>", "an", "dich") in model


def test_reserved_words_and_odd_characters_stay_words(build, tmp_path):
    words = ["<s>", "<unk>", "</s>", "a\vb", "no\xa0break", "😀"]
    (tmp_path / "text.txt").write_text(" ".join(words), "utf-8")
    model = build(tmp_path / "text.txt", out="model.arpa.gz")
    assert model == local_model([list(map(escape_token, words))], DEFAULTS)


def test_one_enormous_line_is_counted_in_shards(build, tmp_path):
    words = list("abcdefg") * 100_000
    (tmp_path / "line.txt").write_text(" ".join(words))
    assert build(tmp_path / "line.txt") == local_model([words], DEFAULTS)


def test_blank_lines_alone_are_empty_sentences(build, tmp_path):
    (tmp_path / "blank.txt").write_text("\n\n")
    assert build(tmp_path / "blank.txt", "--lowercase") == local_model([[], []], DEFAULTS)


def test_a_text_in_another_encoding_is_named(build, tmp_path):
    (tmp_path / "latin.txt").write_bytes(TEXT.encode("cp1252"))
    with pytest.raises(InputError, match=r"latin\.txt is not text in UTF-8"):
        build(tmp_path / "latin.txt")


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
