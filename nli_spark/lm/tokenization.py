"""From a user's lines or documents to sentences of symbols, in one way for `build_lm` and for `score_lm`."""

import re
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.annotate.rules import plain_text, tokenize
from nli_spark.corpus.background.reading import Reader
from nli_spark.corpus.background.records import Cleaner
from nli_spark.corpus.background.sources import is_arpa
from nli_spark.corpus.compression import KENLM_BINARY_START, READ_ERRORS, damaged, open_unpacked
from nli_spark.errors import InputError
from nli_spark.lm.arpa import read_arpa
from nli_spark.lm.symbols import SPECIAL_WORDS, Sentences, escape, escape_token
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location

Integers = NDArray[np.int64]

# About how much text one machine builds a model from, or scores, without Spark.
_BYTES_A_SECOND, _RAW_BYTES_A_SECOND = 40_000_000, 5_000_000
_SEPARATORS = b"\0\t\n\r "  # at which lmplz parts words
_WRAPPED_LINE = r"(?m)^[ \t]*<s>([ \t].*)?[ \t]</s>[ \t\r]*$"
_NUMBERED_WORD = re.compile(r"([^ \t]+)[ \t]+\d+")


@dataclass(frozen=True)
class Tokenization:
    language: str | None = None  # whose rules split the texts; with None they are tokenized already
    lowercase: bool = False

    def open(self, runner: Runner, text: Location) -> Reader:
        """The reader of --text, whose size decides whether the job goes to Spark."""
        reader = Reader(runner, text, "--text", Cleaner(whole=True), wants_tokens=not self.language)
        runner.choose(reader.text_bytes, _RAW_BYTES_A_SECOND if self.language else _BYTES_A_SECOND)
        return reader

    def sentences(self, texts: pa.RecordBatch) -> tuple[Sentences, Integers]:
        """The escaped sentences of a batch of `text` and `line`, and the row that each is from.

        A line is a sentence even if it is blank. A document, whose `line` is null, has one for each of its
        lines that is not blank. A line that starts with <s> and ends with </s> loses both.
        """
        content = texts["text"]
        if b"</s>" in content.buffers()[2].to_pybytes():
            content = pc.replace_substring_regex(content, _WRAPPED_LINE, r"\1")
        if self.language:
            content = pa.array([_tokenized(text, self.language) for text in content.to_pylist()], pa.string())
        if self.lowercase:
            content = pc.utf8_lower(content)
        tokens, lengths, rows = _split(content)
        encoded = tokens.dictionary_encode()
        kept = (lengths > 0) | texts["line"].is_valid().to_numpy(zero_copy_only=False)[rows]
        return Sentences(escape(encoded.dictionary), encoded.indices.to_numpy(), lengths[kept]), rows[kept]

    def vocabulary(self, source: Location) -> tuple[str, ...]:
        """The distinct symbols of an ARPA model, or of a list of words, each of which may have a number."""
        name = str(source)
        if not source.exists():
            raise InputError(f"{name} does not exist. Check the path of --vocabulary-from.")
        try:
            with source.reading() as path, open_unpacked(path) as file:
                start = file.read(4096)
                if is_arpa(start):
                    return tuple(sorted(set(read_arpa(path, name, longest=1).symbols) - {*SPECIAL_WORDS}))
                if start.startswith(KENLM_BINARY_START):
                    raise InputError(f"{name} is a binary model. Give --vocabulary-from its ARPA file.")
                text = (start + file.read()).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{name} is not text in UTF-8. Convert it, for instance with iconv.") from None
        except READ_ERRORS as error:
            raise damaged(name, error) from error
        lines = [line.strip(" \t") for line in re.split(r"[\r\n]", text) if line.strip(" \t")]
        if all(map(_NUMBERED_WORD.fullmatch, lines)):
            lines = [_NUMBERED_WORD.sub(r"\1", line) for line in lines]
        words = set(re.findall(r"[^\0\t ]+", " ".join(lines))) - {*SPECIAL_WORDS}
        if not words:
            raise InputError(f"{name} holds no words. Give --vocabulary-from a file with one on each line.")
        cased = pc.utf8_lower(pa.array(words)).to_pylist() if self.lowercase else words
        return tuple(sorted(set(map(escape_token, cased))))


def _tokenized(text: str, language: str) -> str:
    return "\n".join(map(" ".join, tokenize(plain_text(text), language)))


def _split(texts: pa.Array) -> tuple[pa.Array, Integers, Integers]:
    """All the tokens, and each line's number of tokens and row. No Python object is made for either."""
    _, offsets, data = pc.binary_join_element_wise(texts, "", "\n").buffers()  # Now each row ends a line.
    row_ends = np.frombuffer(offsets, np.int32, len(texts) + 1)[1:]
    content = np.frombuffer(data, np.uint8, row_ends.max(initial=0))
    is_gap = reduce(np.logical_or, (content == byte for byte in _SEPARATORS))
    # Where each token and each gap starts in turn, and where the last gap ends.
    edges = np.flatnonzero(np.diff(is_gap, prepend=True, append=False))
    tokens_and_gaps = pa.LargeStringArray.from_buffers(len(edges) - 1, pa.py_buffer(edges), data)
    line_ends = np.flatnonzero(content == ord("\n"))
    lengths = np.diff(np.searchsorted(edges, line_ends, "right") // 2, prepend=0)
    tokens = tokens_and_gaps.take(np.arange(0, len(tokens_and_gaps), 2))
    return tokens, lengths, np.searchsorted(row_ends, line_ends, "right")
