"""From a user's lines or documents to sentences of symbols, in one way for `build_lm` and for `score_lm`."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit
from numpy.typing import NDArray

from nli_spark.annotate.rules import plain_text, tokenize
from nli_spark.corpus.background.sources import is_arpa
from nli_spark.corpus.compression import KENLM_BINARY_START, READ_ERRORS, damaged, open_unpacked
from nli_spark.errors import InputError
from nli_spark.lm.arpa import read_arpa
from nli_spark.lm.symbols import SPECIAL_WORDS, Sentences, escape, escape_token
from nli_spark.storage.location import Location

Ints = NDArray[np.int32]

_IS_LETTER = ~np.isin(np.arange(256), list(b"\0\t\n\r "))  # by byte; lmplz parts words at the others
_LINE_END = ord("\n")
_WRAPPED_LINE = r"(?m)^[ \t]*<s>([ \t].*)?[ \t]</s>[ \t\r]*$"
_NUMBERED_WORD = re.compile(r"([^ \t]+)[ \t]+\d+")


@dataclass(frozen=True)
class Tokenization:
    language: str | None = None  # whose rules split the texts; with None they are tokenized already
    lowercase: bool = False

    @property
    def bytes_a_second(self) -> int:
        """About how much text one machine builds a model from, or scores, without Spark."""
        return 5_000_000 if self.language else 40_000_000

    def sentences(self, texts: pa.RecordBatch) -> tuple[Sentences, Ints]:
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
        _, bounds, data = content.buffers()
        bounds = np.frombuffer(bounds, np.int32, len(content) + 1, 4 * content.offset)
        letters, offsets, ends, rows = _split(np.frombuffer(data, np.uint8), bounds, _IS_LETTER)
        tokens = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(letters))
        encoded, lengths = tokens.dictionary_encode(), np.diff(ends, prepend=0)
        kept = (lengths > 0) | texts["line"].is_valid().to_numpy(zero_copy_only=False)[rows]
        symbols = escape(encoded.dictionary.cast(pa.large_string()))
        return Sentences(symbols, encoded.indices.to_numpy(), lengths[kept]), rows[kept]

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


@njit(cache=True, nogil=True)
def _split(
    content: NDArray[np.uint8], bounds: Ints, is_letter: NDArray[np.bool_]
) -> tuple[NDArray[np.uint8], Ints, Ints, Ints]:
    """The tokens end to end and where each starts; and for each line, the tokens up to its end and its row.

    Row i is content[bounds[i] : bounds[i + 1]]. No Python object is made for a line or a token.
    """
    most = bounds[-1] - bounds[0] + len(bounds) + 1
    letters, offsets = np.empty(most, np.uint8), np.empty(most // 2 + 2, np.int32)
    ends, rows = np.empty(most, np.int32), np.empty(most, np.int32)
    size = tokens = lines = offsets[0] = 0
    for row in range(len(bounds) - 1):
        in_token = False
        for byte in content[bounds[row] : bounds[row + 1]]:
            letters[np.uint64(size)], offsets[np.uint64(tokens + 1)] = byte, size
            tokens += in_token & ~is_letter[byte]
            in_token = is_letter[byte]
            size += in_token
            if byte == _LINE_END:
                ends[lines], rows[lines], lines = tokens, row, lines + 1
        offsets[tokens + 1] = size
        tokens += in_token
        ends[lines], rows[lines], lines = tokens, row, lines + 1
    return letters[:size], offsets[: tokens + 1], ends[:lines], rows[:lines]
