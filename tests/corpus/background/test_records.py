import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nli_spark.corpus.background import records
from nli_spark.corpus.background.records import Cleaner, Tally, pieces


def page(text, inner="<ns>0</ns>"):
    return f"<page><title>T</title>{inner}<id>7</id><revision><id>1</id>{text}</revision>".encode()


def cleaned(form, *some_records, **options):
    tally, batch = Tally(), pa.record_batch({"record": some_records, "file": ["file"] * len(some_records)})
    texts = Cleaner(**options).clean(batch, form, frozenset(), tally)
    return [(row["id"], row["text"]) for row in texts.to_pylist()], tally


@pytest.mark.parametrize(
    "record",
    [
        page("<text>Talk.</text>", "<ns>1</ns>"),
        page("<text>#WEITERLEITUNG [[B]] x</text>", '<ns>0</ns><redirect title="B" />'),
        page("<text>#redirect [[B]]\nWords.</text>"),
        page('<text bytes="0" />'),
        b"\n</mediawiki>\n",
    ],
)
def test_what_is_no_article_is_neither_kept_nor_broken(record):
    texts, tally = cleaned("dump", record)
    assert (texts, tally.articles, tally.broken) == ([], 0, {})


def test_the_last_revision_is_read():
    texts, _ = cleaned("dump", page("<text>Old.</text></revision><revision><text>New &amp;amp; true.</text>"))
    assert texts == [("7-0", "New & true.")]


def test_broken_pages_are_counted_by_cause(monkeypatch):
    monkeypatch.setattr(records, "MAX_PAGE_BYTES", 2**20)
    texts, tally = cleaned(
        "dump",
        page("<text>a < b</text>"),
        b'<!DOCTYPE x [<!ENTITY e "boom">]>' + page("<text>&e;</text>"),
        page(f"<text>{'a' * 2**20}</text>"),
        page(f"<text>{'&lt;b {{a|[[' * 50_000}</text>"),
        page("<text>Lost its end.</text>") + page("<text>Whole.</text>"),
    )
    assert texts == [("7-0", "Whole.")]
    assert tally.broken == {
        "not well-formed XML": 2,
        "larger than 1 MiB": 1,
        "too many unclosed brackets": 1,
        "no closing tag": 1,
    }


def test_wikiextractors_two_outputs_give_the_same_text():
    doc = b'\r\n<doc id="7" url="u" title="AT&amp;T">\r\nAT&amp;T\r\n\r\nOne &amp; two.<br>\r\n'
    line = b'{"id": "7", "url": "u", "title": "AT&T", "text": "One &amp; two."}'
    assert cleaned("doc", doc)[0] == cleaned("json", line)[0] == [("7-0", "One & two.")]


@pytest.mark.parametrize(
    "line", [b'{"text": "cut', b'{"body": "a"}', b'{"text": 5}', b"[1]", b'{"text": "\\ud800"}']
)
def test_a_bad_json_line_is_counted(line):
    texts, tally = cleaned("json", line)
    assert (texts, tally.broken.total()) == ([], 1)


def test_a_sample_follows_its_seed_and_share_but_not_the_order():
    lines = [f"Line {number}.".encode() for number in range(2000)]

    def sample(some, share, seed):
        return set(cleaned("plain", *some, share=share, seed=seed)[0])

    quarter = sample(lines, 0.25, 1)
    assert 430 < len(quarter) < 570
    assert quarter == sample(reversed(lines), 0.25, 1) != sample(lines, 0.25, 2)
    assert quarter < sample(lines, 0.5, 1)


@given(st.text("ab. \n。"), st.integers(1, 12))
def test_pieces_are_bounded_and_lose_nothing(text, most):
    parts = list(pieces(text, most))
    assert all(0 < len(part) <= most for part in parts)
    assert "".join("".join(parts).split()) == "".join(text.split())


def test_pieces_end_at_the_best_break():
    assert list(pieces("A b.\nC d. E f g h i j k", 10)) == ["A b.", "C d.", "E f g h i", "j k"]
