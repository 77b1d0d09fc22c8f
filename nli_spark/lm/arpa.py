"""The ARPA text format: writing a model's file, and reading one as any toolkit or editor leaves it."""

import gzip
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.corpus.compression import READ_ERRORS, open_unpacked
from nli_spark.errors import ModelError
from nli_spark.lm.symbols import END, START, UNKNOWN
from nli_spark.settings.lm import MAX_ORDER
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import writing_to

LOWEST_LOG10 = -99  # how the format writes the logarithm of 0
_COUNT = re.compile(rb"ngram\s+\d+\s*=\s*(\d+)")
_IRSTLM_FORMATS = (b"iARPA", b"qARPA", b"qiARPA")
_BLOCK_BYTES = 4 << 20
_GZIP_LEVEL = 4  # twice as fast as zlib's default, for a file a few percent larger
_REMEDY = "Copy or build it again."


@dataclass(frozen=True)
class Lines:
    """Some lines of one section."""

    order: int
    count: int
    text: bytes

    def packed_for(self, target: Location) -> "Lines":
        """Compressed, if the target is. A gzip file may be a run of members, so each task packs its own."""
        is_gzip = target.name.lower().endswith(".gz")
        return replace(self, text=gzip.compress(self.text, _GZIP_LEVEL, mtime=0)) if is_gzip else self


@dataclass(frozen=True)
class Ngrams:
    """Some parsed lines."""

    words: pa.Array  # a list of strings for each line; the strings need not be UTF-8
    log10: NDArray[np.float32]
    back_offs: NDArray[np.float32]  # 0 where a line has none


@dataclass(frozen=True)
class Section:
    """The n-grams of one order."""

    ids: NDArray[np.int32]  # n-grams x order, with the first word first
    log10: NDArray[np.float32]
    back_offs: NDArray[np.float32]


@dataclass(frozen=True)
class ArpaModel:
    symbols: list[str]  # by id; <unk>, <s> and </s> are 0, 1 and 2
    sections: list[Section]  # the unigrams come first


def arpa_text(blocks: Iterable[Lines], order: int) -> bytes:
    """A whole file, for a model that fits in memory."""
    by_order = sorted(blocks, key=lambda lines: lines.order)
    counts = [sum(lines.count for lines in by_order if lines.order == n) for n in range(1, order + 1)]
    return b"".join(_pieces(by_order, _headings(counts)))


def write_arpa(counts: Sequence[int], blocks: Iterable[Lines], target: Location) -> None:
    """Write a model with this many n-grams of each order. The blocks come by order, and are packed for it."""
    headings = [Lines(0, 0, heading).packed_for(target).text for heading in _headings(counts)]
    with writing_to(target), target.writing() as path, path.open("wb") as model:
        model.writelines(_pieces(blocks, headings))


def read_arpa(
    source: Path | bytes, name: str, longest: int = MAX_ORDER, most: int | None = None
) -> ArpaModel:
    """A file's n-grams up to the order `longest`, or only about the first `most`. `name` is for messages."""
    with _opened(source, name) as (counts, blocks):
        parts: list[list[Ngrams]] = [[] for _ in counts[:longest]]
        size = 0
        for order, ngrams in blocks:
            if order > longest or (most is not None and size >= most):
                break
            parts[order - 1].append(ngrams)
            size += len(ngrams.log10)
    special = pa.array([UNKNOWN, START, END], pa.large_string())
    words = pa.concat_arrays([special, *(ngrams.words.flatten() for own in parts for ngrams in own)])
    encoded = words.cast(pa.large_binary()).dictionary_encode()
    ids, sections, none = encoded.indices.to_numpy()[len(special) :], [], np.empty(0, np.float32)
    for order, own in enumerate(parts, 1):
        log10 = np.concatenate([none, *(ngrams.log10 for ngrams in own)])
        back_offs = np.concatenate([none, *(ngrams.back_offs for ngrams in own)])
        own_ids, ids = np.split(ids, [order * len(log10)])
        sections.append(Section(own_ids.reshape(-1, order), log10, back_offs))
    return ArpaModel([symbol.decode(errors="replace") for symbol in encoded.dictionary.to_pylist()], sections)


def repair_arpa(source: Path, target: Path, name: str) -> int:
    """Write the same model as KenLM wants it: with tabs and line feeds, unpacked. Returns its order."""
    with _opened(source, name) as (counts, blocks), target.open("wb") as repaired:
        lines = (_formatted(ngrams, order, order == len(counts)) for order, ngrams in blocks)
        repaired.writelines(_pieces(lines, _headings(counts)))
    return len(counts)


def parse_lines(lines: pa.Array, orders: NDArray[np.integer] | int) -> Ngrams:
    """Trimmed lines of these orders. A ValueError says that one is not a number, words, and a number."""
    spaced = pc.replace_substring(lines, "\t", " ")
    if b"  " in spaced.buffers()[2].to_pybytes():
        spaced = pc.replace_substring_regex(spaced, "  +", " ")
    by_line = pc.split_pattern(spaced, " ")
    fields, sizes = by_line.flatten(), pc.list_value_length(by_line).to_numpy()
    starts, has_back_off = np.cumsum(sizes) - sizes, sizes == orders + 2
    if not (has_back_off | (sizes == orders + 1)).all():
        raise ValueError("a line has too few or too many fields")
    last = (starts + sizes - 1)[has_back_off]
    log10, back_offs = fields.take(starts).cast(pa.float64()).to_numpy(), np.zeros(len(lines), np.float32)
    back_offs[has_back_off] = fields.take(last).cast(pa.float64()).to_numpy()
    if np.isnan(log10).any() or not (back_offs < np.inf).all():
        raise ValueError("a line has no usable number")
    is_word = np.ones(len(fields), bool)
    is_word[starts] = is_word[last] = False
    words = fields.take(np.flatnonzero(is_word))
    if (is_capital := pc.equal(words, "<UNK>")).true_count:  # KenLM takes both spellings.
        words = pc.if_else(is_capital, UNKNOWN, words)
    offsets = np.append(0, np.cumsum(sizes - 1 - has_back_off))
    # Rounding leaves IRSTLM with probabilities just over 1, and KenLM refuses those and a weight of 0.
    log10, back_offs = log10.clip(LOWEST_LOG10, 0).astype(np.float32), back_offs.clip(min=LOWEST_LOG10)
    return Ngrams(pa.LargeListArray.from_arrays(offsets, words), log10, back_offs)


def _headings(counts: Sequence[int]) -> list[bytes]:
    """What stands before each order's lines, and then what ends the file."""
    # KenLM loads a unigram model only if it has an empty section of bigrams.
    declared = [*counts, 0] if len(counts) == 1 else counts
    header = "".join(f"ngram {order}={count}\n" for order, count in enumerate(declared, 1))
    titles = [f"\n\\{order}-grams:\n" for order in range(1, len(declared) + 1)]
    titles[0] = f"\\data\\\n{header}{titles[0]}"
    closing = "".join(titles[len(counts) :]) + "\n\\end\\\n"
    return [heading.encode() for heading in [*titles[: len(counts)], closing]]


def _pieces(blocks: Iterable[Lines], headings: list[bytes]) -> Iterator[bytes]:
    begun = 0
    for lines in blocks:
        yield from headings[begun : lines.order]
        yield lines.text
        begun = lines.order
    yield from headings[begun:]


@contextmanager
def _opened(source: Path | bytes, name: str) -> Iterator[tuple[list[int], Iterator[tuple[int, Ngrams]]]]:
    """A file's declared counts, and its blocks with their orders. No message quotes its words."""
    try:
        with open_unpacked(source) as content:
            counts, header_lines = _read_counts(content, name)
            yield counts, _read_sections(content, header_lines, counts, name)
    except READ_ERRORS as error:
        # Only the system's own errors have a number, and a full disk is no fault of the file.
        if getattr(error, "errno", None):
            raise
        raise ModelError(f"{name} is cut short or cannot be unpacked. {_REMEDY}") from error


def _read_counts(content: BinaryIO, name: str) -> tuple[list[int], int]:
    """The declared counts, and the number of the line after which the unigrams start."""
    counts: list[int] = []
    for number, line in enumerate(map(bytes.strip, content), start=1):
        if line.removeprefix(b"\xef\xbb\xbf") in _IRSTLM_FORMATS:
            raise ModelError(
                f"{name} is in IRSTLM's own format, whose numbers are not yet the model's probabilities. "
                "Make an ARPA file of it with IRSTLM's `compile-lm --text=yes`."
            )
        if counts and line == b"\\1-grams:":
            return counts, number
        if declared := _COUNT.fullmatch(line):
            counts.append(int(declared[1]))
    raise ModelError(
        f"{name} is no ARPA model, and no binary one of KenLM's. build_lm makes one from text, "
        "and --background takes text itself."
    )


def _read_sections(
    content: BinaryIO, seen: int, counts: list[int], name: str
) -> Iterator[tuple[int, Ngrams]]:
    order, found = 1, 0
    while block := (content.read(_BLOCK_BYTES) + content.readline()).removesuffix(b"\n"):
        whole = pa.array([block], pa.large_binary()).view(pa.large_string())
        lines = pc.ascii_trim(pc.split_pattern(whole, "\n").flatten(), " \t\r")
        filled = np.flatnonzero(pc.binary_length(lines).to_numpy())
        lines, numbers, seen = lines.take(filled), filled + seen + 1, seen + len(lines)
        titles = pc.indices_nonzero(pc.starts_with(lines, "\\")).to_pylist()
        for before, end in pairwise([-1, *titles, len(lines)]):
            if own := lines[before + 1 : end]:
                yield order, _parsed(own, numbers[before + 1 :], order, name)
                found += len(own)
            if end == len(lines):
                break
            if found != (declared := counts[order - 1]):
                raise ModelError(f"{name} declares {declared:,} {order}-grams, and has {found:,}. {_REMEDY}")
            if order == len(counts):
                return
            order, found = order + 1, 0
    raise ModelError(f"{name} is cut short: it ends among its {order}-grams. {_REMEDY}")


def _parsed(lines: pa.Array, line_numbers: NDArray[np.integer], order: int, name: str) -> Ngrams:
    def attempt(last: int) -> Ngrams | None:
        try:
            return parse_lines(lines[: last + 1], order)
        except ValueError:
            return None

    if ngrams := attempt(len(lines)):
        return ngrams
    first_bad = bisect_left(range(len(lines)), True, key=lambda last: attempt(last) is None)
    raise ModelError(f"{name}, line {line_numbers[first_bad]:,}: this is no {order}-gram. {_REMEDY}")


def _formatted(ngrams: Ngrams, order: int, is_top: bool) -> Lines:
    space, tab, line_end = (pa.scalar(mark, pa.large_string()) for mark in " \t\n")
    log10, back_offs = (pa.array(own).cast(pa.large_string()) for own in (ngrams.log10, ngrams.back_offs))
    # The top order is no context, so its back-off would never be used.
    fields = [log10, pc.binary_join(ngrams.words, space), *([] if is_top else [back_offs])]
    lines = pa.LargeListArray.from_arrays([0, len(log10)], pc.binary_join_element_wise(*fields, tab))
    return Lines(order, len(log10), pc.binary_join(lines, line_end)[0].as_buffer().to_pybytes() + b"\n")
