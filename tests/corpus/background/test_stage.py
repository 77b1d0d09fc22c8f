import bz2
import gzip
import io
import json
import logging
import lzma
import random
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, strategies

from nli_spark.corpus.background import reading
from nli_spark.corpus.background.reading import background_stage
from nli_spark.corpus.background.records import MAX_TEXT_CHARACTERS
from nli_spark.errors import InputError

START = '<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/">\n<siteinfo></siteinfo>\n'
END = "</mediawiki>\n"


def page(number, text):
    return f"<page>\n<ns>0</ns><id>{number}</id>\n<revision><text>{text}</text></revision>\n</page>\n"


def long_texts(count):
    """They hardly compress, so that a small dump has many bzip2 blocks."""
    generator = random.Random(0)
    return [f"Page {generator.randbytes(500).hex()}" for _ in range(count)]


ON_BOTH = pytest.mark.parametrize("where", ["runner", "spark_runner"])


@pytest.fixture
def rows_of(request, settings, cache):
    def read(path, where="runner", **changes):
        own = settings.changed({"background.path": str(path), **changes})
        stage = background_stage(own, cache, request.getfixturevalue(where))
        return [row for batch in stage.batches() for row in batch.to_pylist()]

    return read


@pytest.fixture
def texts_of(rows_of):
    return lambda *arguments, **changes: sorted(row["text"] for row in rows_of(*arguments, **changes))


@ON_BOTH
def test_every_format_in_one_folder(tmp_path, texts_of, caplog, where):
    caplog.set_level(logging.INFO)
    files = {
        "wiki.xml-p1p9.bz2": bz2.compress((START + page(1, "'''Dump'''.") + page(2, "a < b") + END).encode()),
        "wiki-multistream-index.txt.bz2": bz2.compress(b"1:1:Title\n"),
        "AA/wiki_00": b'<doc id="3" url="u" title="T">\nT\n\nDoc.\n</doc>\n',
        "lines.jsonl.gz": gzip.compress(json.dumps({"text": "Json."}).encode()),
        "a [b] {c}.txt": b"\xef\xbb\xbfPlain.\r\n\r\nLatin \xe9.\r\n",
        "_odd:name.txt.xz": lzma.compress(b"Xz."),
        "more.zst": pa.compress(b"Zstd.", "zstd", asbytes=True),
        "picture.png": b"\x89PNG" + bytes(100),
        "empty.txt": b"",
        "SHA256SUMS": b"0a" * 32 + b"  wiki.xml-p1p9.bz2\n",
        "checks.txt": b"0a" * 16 + b" *wiki.xml-p1p9.bz2\n",
        "wiki-page.sql.gz": gzip.compress(b"-- MySQL dump"),
        "own.lm": b"\\data\\\nngram 1=3\n",
    }
    (tmp_path / "AA").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    pq.write_table(pa.table({"Text": ["Parquet.", None]}), tmp_path / "table.parquet")
    assert texts_of(tmp_path, where) == ["Doc.", "Dump.", "Json.", "Parquet.", "Plain.", "Xz.", "Zstd."]
    assert "skipped: 1 (not UTF-8), 1 (not well-formed XML)" in caplog.text
    assert "background text: SHA256SUMS, wiki-multistream-index.txt.bz2, checks.txt and 3 more" in caplog.text


@pytest.mark.parametrize("name", ["wiki.xml", "wiki.xml.bz2", "multistream.xml.bz2", "wiki.xml.gz"])
def test_a_dump_is_split_across_tasks_and_each_page_is_read_once(
    tmp_path, spark, texts_of, monkeypatch, name
):
    monkeypatch.setattr(reading, "split_bytes", lambda total, cores: total // 3)
    # Short pages, so that bzip2's blocks often end within a </page>.
    texts = [text[: 12 + number % 7] for number, text in enumerate(long_texts(3000))]
    pages = [page(*numbered) for numbered in enumerate(texts)]
    whole = "".join([START, *pages, END]).encode()
    content = {
        "wiki.xml": whole,
        "wiki.xml.bz2": bz2.compress(whole, 1),
        "multistream.xml.bz2": b"".join(
            bz2.compress(whole[at : at + 5001]) for at in range(0, len(whole), 5001)
        ),
        "wiki.xml.gz": gzip.compress(whole),
    }
    (tmp_path / name).write_bytes(content[name])
    assert texts_of(tmp_path / name, "spark_runner") == sorted(texts)
    assert spark.conf.get("spark.sql.files.maxPartitionBytes", None) is None


def test_each_line_of_a_bzip2_file_is_read_once_however_often_it_repeats(tmp_path, texts_of, monkeypatch):
    monkeypatch.setattr(reading, "split_bytes", lambda total, cores: total // 7)
    lines = [f"Line {number % 900}" for number in range(3000)]
    whole = "\r\n".join(lines).encode()
    streams = (bz2.compress(whole[at : at + 501]) for at in range(0, len(whole), 501))
    (tmp_path / "lines.txt.bz2").write_bytes(b"".join(streams))
    assert texts_of(tmp_path, "spark_runner") == sorted(lines)


@given(
    records=strategies.lists(strategies.text("aé<\n/", min_size=1, max_size=9), min_size=1, max_size=9),
    size=strategies.integers(1, 20),
    last_end=strategies.sampled_from(["", "</doc>"]),
)
def test_each_record_is_read_once_wherever_a_block_ends(records, size, last_end):
    content = io.BytesIO(("</doc>".join(records) + last_end).encode())
    with mock.patch.object(reading, "BLOCK_BYTES", size):
        rows = [row for batch in reading._cut_records(content, b"</doc>", None) for row in batch.to_pylist()]
    assert [(row["line"], row["record"].decode()) for row in rows] == list(enumerate(records, 1))


@ON_BOTH
@pytest.mark.parametrize(
    "cut", ["between pages", "in a page", "in a block", "between streams", "plain bz2", "plain gz", "parquet"]
)
def test_a_truncated_file_is_an_error(tmp_path, texts_of, cut, where):
    dump = (START + "".join(page(*numbered) for numbered in enumerate(long_texts(300)))).encode()
    lines = "\n".join(long_texts(300)).encode()
    name, content = {
        "between pages": ("cut one.xml", dump),
        "in a page": ("cut one.xml", dump[:-100]),
        "in a block": ("cut one.xml.bz2", bz2.compress(dump + END.encode(), 1)[:-20_000]),
        "between streams": ("cut one.xml.bz2", bz2.compress(dump)),
        "plain bz2": ("cut one.txt.bz2", bz2.compress(lines, 1)[:-20_000]),
        "plain gz": ("cut one.txt.gz", gzip.compress(lines)[:-20_000]),
        "parquet": ("cut one.parquet", b"PAR1\x15" + lines[:1000]),
    }[cut]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} is cut short"):
        texts_of(tmp_path, where)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_cirrus_dump_gives_its_articles_with_their_ids(tmp_path, rows_of, caplog, line_end):
    rows = [
        {"index": {"_type": "_doc", "_id": "12"}},
        {"namespace": 0, "title": "Owl", "text": "Owls hunt.  ^ A note."},
        {"index": {"_id": 13}},
        {"namespace": 1, "title": "Owl", "text": "Talk about owls."},
        {"index": {"_type": "namespace", "_id": "4"}},
        {"name": ["project"]},
        {"index": {"_id": 14}},
        {"namespace": 0, "text": 'It says {"index": 1}.'},
    ]
    lines = "".join(json.dumps(row) + line_end for row in rows)
    (tmp_path / "wiki_content-00000.json.bz2").write_bytes(bz2.compress(lines.encode()))
    found = {row["id"]: row["text"] for row in rows_of(tmp_path)}
    assert found == {"12-0": "Owls hunt.", "14-0": 'It says {"index": 1}.'}
    assert "Broken" not in caplog.text


def test_an_enormous_line_is_cut_into_bounded_texts(tmp_path, texts_of):
    (tmp_path / "line.txt").write_text("word " * 1_000_000)
    texts = texts_of(tmp_path)
    assert max(map(len, texts)) <= MAX_TEXT_CHARACTERS
    assert sum(text.count("word") for text in texts) == 1_000_000


def test_a_sample_is_part_of_the_whole_and_is_its_own_stage(texts_of):
    whole = texts_of("sample:background.txt")
    half = texts_of("sample:background.txt", **{"background.sample": 0.5})
    assert set() < set(half) < set(whole)
    with pytest.raises(InputError, match="keeps none of the 22 articles"):
        texts_of("sample:background.txt", **{"background.sample": 1e-9})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "Grüße\nÄrger\n".encode("cp1252"), r"Most records .* 2 \(not UTF-8\)"),
        ("a.txt", "Some words in UTF-16".encode("utf-16"), "no background text.*UTF-8"),
        ("a.csv", b"id,text\n1,words\n", "no background text"),
        ("a.arpa", b"\r\n\\data\\\r\nngram 1=3\r\n", "language model.*--background-models"),
        ("a.bin", b"mmap lm http://kheafield.com/code format version 5\n\0", "--background-models"),
        ("a.xml", (START + END).encode(), "no article"),
    ],
    ids=range(6),
)
def test_what_is_no_background_is_refused(tmp_path, texts_of, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        texts_of(tmp_path / name)


def test_parquet_needs_a_text_column(tmp_path, texts_of):
    pq.write_table(pa.table({"body": ["Words."]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="no `text` column of strings, only body"):
        texts_of(tmp_path)


@pytest.mark.real_data
def test_real_dumps_give_prose_without_markup(real_data, texts_of, caplog):
    text = "\n".join(texts_of(real_data / "wikipedia/dumps"))
    assert "Anarchism is a political philosophy that advocates self-governed societies" in text
    assert len(text.split()) > 400_000
    for markup in ("{{", "[[", "<ref", "'''", "&nbsp;", "#REDIRECT", "Category:", "thumb|", "colspan", "{|"):
        assert text.count(markup) == 0, markup
    assert "Broken" not in caplog.text
