import gzip
import json
import lzma
from pathlib import Path

import kenlm
import pandas as pd
import pyarrow as pa
import pytest

from nli_spark.corpus.background import reading
from nli_spark.errors import InputError, ModelError
from nli_spark.storage.location import Location

MODEL = Path(__file__).parent / "lmplz/order-3.arpa.gz"
KNOWN = Location.parse("sample:sentences.txt").read_bytes().decode().splitlines()[:4]
LINES = [*KNOWN, "", "the zyx  of\tqwv", "<unk> Grüße"]
ON_SPARK = ("--set", "spark.min_seconds=0")
CUT = ("--set", "score_lm.whole_megabytes=0.001")


@pytest.fixture
def score(run, tmp_path):
    def scores_of(text, *flags, model=MODEL):
        run("score_lm", "--lm", model, "--text", text, "--out", tmp_path / "out", *flags)
        rows = pd.read_parquet(tmp_path / "out/scores").sort_values(["line", "id"]).set_index("id")
        return rows, json.loads((tmp_path / "out/summary.json").read_text())

    return scores_of


def by_kenlm(sentences, model=MODEL):
    """Log10 probability, tokens and unknown tokens."""
    loaded = kenlm.Model(str(model))
    words = [word for sentence in sentences for word in loaded.full_scores(sentence)]
    return sum(word[0] for word in words), len(words) - len(sentences), sum(word[2] for word in words)


def assert_agrees(row, sentences):
    log10, tokens, unknown = by_kenlm(sentences)
    assert (row["sentences"], row["tokens"], row["unknown_tokens"]) == (len(sentences), tokens, unknown)
    assert row["log10_probability"] == pytest.approx(log10, abs=1e-4)
    assert row["perplexity"] == pytest.approx(10 ** (-log10 / (tokens + len(sentences))), rel=1e-5)


@pytest.mark.parametrize("flags", [(), ON_SPARK, CUT], ids=["in process", "on Spark", "a large model"])
def test_each_line_has_its_number_and_kenlms_score(score, tmp_path, flags):
    (tmp_path / "text.txt").write_bytes("\r\n".join(LINES).encode("utf-8-sig"))
    rows, summary = score(tmp_path / "text.txt", "--keep-text", *flags)
    assert rows.index.tolist() == [f"text.txt:{number}" for number in range(1, len(LINES) + 1)]
    assert rows["text"].tolist() == LINES
    for (_, row), line in zip(rows.iterrows(), LINES, strict=True):
        assert_agrees(row, [line])
    assert_agrees(summary, LINES)


@pytest.mark.parametrize("flags", [(), ON_SPARK], ids=["in process", "on Spark"])
def test_lines_are_numbered_across_the_splits_of_each_file(score, tmp_path, monkeypatch, flags):
    monkeypatch.setattr(reading, "split_bytes", lambda total, cores: 100)
    monkeypatch.setattr(reading, "BLOCK_BYTES", 50)
    (tmp_path / "text/more").mkdir(parents=True)
    (tmp_path / "text/a.txt").write_text("".join(f"line {number}\n" for number in range(1, 41)))
    (tmp_path / "text/more/b.txt.gz").write_bytes(gzip.compress(b"line 1\nline 2\n"))
    rows, _ = score(tmp_path / "text", "--keep-text", *flags)
    assert len(rows) == 42 and rows["text"].tolist() == [f"line {number}" for number in rows["line"]]
    assert {"a.txt:40", "more/b.txt.gz:2"} <= set(rows.index)


@pytest.mark.parametrize("flags", [(), ON_SPARK], ids=["in process", "on Spark"])
def test_documents_keep_their_ids_in_every_format(score, tmp_path, flags):
    text, long = tmp_path / "text", KNOWN * 200
    text.mkdir()
    records = [{"id": 7, "text": "\n\n".join(long)}, {"id": "empty", "text": ""}]
    (text / "a.jsonl").write_text("\n".join([*map(json.dumps, records), "{broken"]))
    pd.DataFrame({"id": ["p1", "p2"], "text": [KNOWN[0], None]}).to_parquet(text / "b.parquet")
    (text / "wiki_00").write_text(f'<doc id="12" url="u" title="T">\nT\n\n{KNOWN[1]}\n</doc>\n')
    rows, summary = score(text, *flags)
    assert sorted(rows.index) == ["12", "7", "empty", "p1", "p2"] and "text" not in rows
    assert (rows["sentences"]["7"], rows["tokens"]["7"]) == (len(long), by_kenlm(long)[1])
    assert_agrees(rows.loc["p1"], KNOWN[:1])
    assert_agrees(rows.loc["12"], KNOWN[1:2])
    assert rows["perplexity"][["empty", "p2"]].isna().all()
    assert summary["texts"] == 5 and sum(summary["broken_records"].values()) == 1


@pytest.mark.parametrize("shares_disk", [True, False], ids=["on this machine", "as on a cluster"])
def test_a_binary_model_of_any_size_scores_on_spark(score, monkeypatch, shares_disk):
    model = Path(__file__).parent.parent / "fixtures/own-models/tokens.bin"
    for module in ("lm.text_scoring", "lm.scoring"):
        monkeypatch.setattr(f"nli_spark.{module}.tasks_share_disk", lambda spark: shares_disk)
    _, summary = score(
        "sample:sentences.txt", *ON_SPARK, "--set", "score_lm.whole_megabytes=1e-5", model=model
    )
    sentences = Location.parse("sample:sentences.txt").read_bytes().decode().splitlines()
    assert summary["log10_probability"] == pytest.approx(by_kenlm(sentences, model)[0])


def test_an_unpacked_copy_keeps_its_name_and_a_stray_file_stops_nothing(score, tmp_path):
    (tmp_path / "text").mkdir()
    (tmp_path / "text/a.txt.xz").write_bytes(lzma.compress("\n".join(KNOWN).encode()))
    (tmp_path / "text/info.json").write_text('{"name": "no text"}')
    pd.DataFrame({"text": [""]}).to_parquet(tmp_path / "text/no ids.parquet")
    rows, summary = score(tmp_path / "text")
    assert rows.index[:4].tolist() == [f"a.txt.xz:{line}" for line in range(1, 5)]
    assert (summary["texts"], sum(summary["broken_records"].values())) == (5, 1)


@pytest.mark.parametrize("flags", [(), CUT], ids=["whole", "cut"])
def test_a_model_in_zstd_with_another_spelling_of_unknown_words(score, tmp_path, flags):
    content = gzip.decompress(MODEL.read_bytes()).replace(b"<unk>", b"<UNK>")
    (tmp_path / "model.arpa.zst").write_bytes(pa.compress(content, "zstd", asbytes=True))
    (tmp_path / "text.txt").write_text("the zyx of qwv\n")
    _, summary = score(tmp_path / "text.txt", *flags, model=tmp_path / "model.arpa.zst")
    assert_agrees(summary, ["the zyx of qwv"])


def test_raw_text_is_tokenized_on_request(score, tmp_path):
    (tmp_path / "raw.txt").write_text("The town isn't big. It is old!\n")
    rows, _ = score(tmp_path / "raw.txt", "--tokenize", "--lowercase")
    assert_agrees(rows.iloc[0], ["the town is n't big .", "it is old !"])


def test_a_model_knows_the_special_words_of_its_own_text(run, score, tmp_path):
    (tmp_path / "text.txt").write_text("the <unk> sat <s> on </s> a\vmat\n" * 20)
    run("build_lm", "--text", tmp_path / "text.txt", "--out", tmp_path / "own.arpa")
    _, summary = score(tmp_path / "text.txt", model=tmp_path / "own.arpa")
    assert (summary["tokens"], summary["unknown_tokens"]) == (7 * 20, 0) and summary["perplexity"] < 1.1


def test_lines_that_are_wrapped_in_markers_score_as_plain_ones(score, tmp_path):
    (tmp_path / "text.txt").write_text("".join(f"<s> {line} </s>\n" for line in KNOWN))
    assert_agrees(score(tmp_path / "text.txt")[1], KNOWN)


def test_every_model_that_is_given_scores_every_text(score, tmp_path):
    other = MODEL.with_name("order-5-pruned.arpa.gz")
    (tmp_path / "text.txt").write_text("\n".join(KNOWN))
    rows, summary = score(tmp_path / "text.txt", "--lm", other)
    for model, found in zip((MODEL, other), summary["models"], strict=True):
        own = rows[rows["model"] == found["model"]]["log10_probability"]
        assert found["model"] == str(model.resolve()) and len(own) == len(KNOWN)
        assert own.sum() == pytest.approx(by_kenlm(KNOWN, model)[0]) == found["log10_probability"]


def test_a_probability_of_zero_counts_as_the_format_writes_it(score, tmp_path):
    (tmp_path / "own.arpa").write_text(
        "\\data\\\nngram 1=3\nngram 2=0\n\n\\1-grams:\n-inf\t<unk>\n0\t<s>\n-1\t</s>\n\n\\2-grams:\n"
        "\n\\end\\\n"
    )
    (tmp_path / "text.txt").write_text("owl\n")
    assert score(tmp_path / "text.txt", model=tmp_path / "own.arpa")[1]["log10_probability"] == -100


def test_mistakes_are_named(score, tmp_path):
    (tmp_path / "text.txt").write_bytes("Grüße\n".encode("cp1252"))
    with pytest.raises(InputError, match="not text in UTF-8"):
        score(tmp_path / "text.txt")
    (tmp_path / "empty.txt.gz").write_bytes(gzip.compress(b""))
    with pytest.raises(InputError, match="holds no text"):
        score(tmp_path / "empty.txt.gz")
    with pytest.raises(ModelError, match="is no file"):
        score("sample:sentences.txt", model=tmp_path / "missing.arpa")
    with pytest.raises(ModelError, match="no ARPA"):
        score("sample:sentences.txt", model="sample:sentences.txt")
    with pytest.raises(InputError, match="is a language model"):
        score(MODEL)
