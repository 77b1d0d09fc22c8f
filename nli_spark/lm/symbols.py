"""From tokens to symbols that an ARPA file can hold, their integer ids, and their scores.

KenLM splits on ASCII white space, stops at NUL, and gives four words a meaning of their own. Only tokens that
would meet one of these are escaped, so any other can be looked up in a model as it is.
"""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

UNKNOWN, START, END = "<unk>", "<s>", "</s>"
MARK = "\N{SYMBOL FOR ESCAPE}"
# The ids that every vocabulary starts with. NOTHING_ID fills the place of a word before a sentence's start.
NOTHING_ID, UNKNOWN_ID, START_ID, END_ID, FIRST_WORD_ID = range(5)

SPECIAL_WORDS = (UNKNOWN, "<UNK>", START, END)
_SEPARATORS = "\0\t\n\v\f\r "
_CODES = str.maketrans({MARK: MARK * 2} | {char: f"{MARK}{ord(char):02x}" for char in _SEPARATORS})
_NEEDS_ESCAPE = f"[\\x00\\t-\\r {MARK}]|^({'|'.join(SPECIAL_WORDS)}|)$"
_CODE = re.compile(f"{MARK}({MARK}|[0-9a-f]{{2}}|)")


def escape(tokens: pa.Array) -> pa.Array:
    """One symbol for each token of a flat string array. Different tokens give different symbols."""
    if _is_plain(tokens):
        return tokens
    encoded = tokens.dictionary_encode()
    odd = pc.match_substring_regex(encoded.dictionary, _NEEDS_ESCAPE)
    escaped = pa.array(map(escape_token, encoded.dictionary.filter(odd).to_pylist()), tokens.type)
    return pc.replace_with_mask(encoded.dictionary, odd, escaped).take(encoded.indices)


def escape_token(token: str) -> str:
    return MARK + token if token in SPECIAL_WORDS or not token else token.translate(_CODES)


def unescape(symbol: str) -> str:
    """The token that a symbol stands for."""
    return _CODE.sub(lambda code: chr(int(code[1], 16)) if len(code[1]) == 2 else code[1], symbol)


def _is_plain(tokens: pa.Array) -> bool:
    """A scan of the bytes, many times faster than a look at each token. It errs towards False."""
    if len(tokens) == 0:
        return True
    if pc.min(pc.binary_length(tokens)).as_py() == 0:
        return False
    content = tokens.buffers()[2].to_pybytes()
    has_separator = np.frombuffer(content, np.uint8).min() <= ord(" ")
    return not has_separator and not any(word.encode() in content for word in (MARK, *SPECIAL_WORDS))


@dataclass(frozen=True)
class Sentences:
    """Sentences with their own dictionary."""

    symbols: pa.Array  # distinct
    indices: NDArray[np.integer]  # into `symbols`, for all the sentences end to end
    lengths: NDArray[np.integer]  # of each sentence

    @staticmethod
    def encode(sentences: pa.Array | pa.ChunkedArray) -> "Sentences":
        """From a list<string> array."""
        encoded = pc.list_flatten(sentences).dictionary_encode()
        if isinstance(encoded, pa.ChunkedArray):
            encoded = encoded.combine_chunks()
        lengths = pc.list_value_length(sentences).fill_null(0).to_numpy()
        return Sentences(encoded.dictionary.cast(pa.large_string()), encoded.indices.to_numpy(), lengths)

    def decode(self) -> pa.Array:
        offsets = np.append(0, np.cumsum(self.lengths))
        return pa.LargeListArray.from_arrays(offsets, self.symbols.take(self.indices))

    @property
    def positions(self) -> int:
        """How many symbols a model predicts in them, with each sentence's </s>."""
        return len(self.indices) + len(self.lengths)

    def by_position(self, of_symbols: NDArray, of_end: int) -> NDArray:
        """A value for each position, given one for each of `symbols` and one for </s>."""
        return np.insert(of_symbols.take(self.indices), np.cumsum(self.lengths), of_end)


class Vocabulary:
    """The `symbols` of a model by their ids: the special ones, and from FIRST_WORD_ID on its words."""

    def __init__(self, words: pa.Array) -> None:
        self.symbols = pa.concat_arrays([pa.array(["", UNKNOWN, START, END], pa.large_string()), words])

    def __len__(self) -> int:
        return len(self.symbols)

    def ids(self, distinct: pa.Array) -> NDArray[np.unsignedinteger]:
        """The ids of some distinct symbols, in the narrowest type that holds every id."""
        # This way round, the hash table is built over the few and not over the many.
        found = pc.index_in(self.symbols, value_set=distinct).fill_null(-1).to_numpy()
        ids = np.full(len(distinct), UNKNOWN_ID, np.min_scalar_type(len(self)))
        known = np.flatnonzero(found >= 0)
        ids[found[known]] = known
        return ids


@dataclass(frozen=True)
class TokenScores:
    """Some texts under some models. A position is a symbol, or the </s> that ends each sentence."""

    log10: NDArray[np.floating]  # models x positions; an unknown symbol has the probability of <unk>
    unknown: NDArray[np.bool_]  # models x positions
    offsets: NDArray[np.integer]  # text i has the positions from offsets[i] up to offsets[i + 1]


def position_offsets(texts: pa.Array | pa.ChunkedArray) -> NDArray[np.int64]:
    """The `offsets` of a list<list<string>> array."""
    starts = list_offsets(pc.list_flatten(texts))  # of the sentences, before each gets its </s>
    return (starts + np.arange(len(starts)))[list_offsets(texts)]


def list_offsets(lists: pa.Array | pa.ChunkedArray) -> NDArray[np.int64]:
    """Offsets into the flattened array, also where `lists` is a slice or has nulls."""
    return np.append(0, np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy(), dtype=np.int64))
