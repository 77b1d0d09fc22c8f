"""Tokens as symbols that an ARPA file can hold, and that KenLM reads back unchanged.

KenLM splits on ASCII white space, stops at NUL, and gives four words a meaning of their own. Only tokens that
would meet one of these are changed, so any other can be looked up in a model as it is.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

UNKNOWN, START, END = "<unk>", "<s>", "</s>"
MARK = "\N{SYMBOL FOR ESCAPE}"

_RESERVED = (UNKNOWN, "<UNK>", START, END)
_SEPARATORS = "\0\t\n\v\f\r "
_CODES = str.maketrans({MARK: MARK * 2} | {char: f"{MARK}{ord(char):02x}" for char in _SEPARATORS})
_NEEDS_ESCAPE = f"[\\x00\\t-\\r {MARK}]|^({'|'.join(_RESERVED)}|)$"
_CODE = re.compile(f"{MARK}({MARK}|[0-9a-f]{{2}}|)")


def escape(tokens: pa.Array) -> pa.Array:
    """One symbol for each token of a flat string array. Different tokens give different symbols."""
    if _is_plain(tokens):
        return tokens
    encoded = tokens.dictionary_encode()
    odd = pc.match_substring_regex(encoded.dictionary, _NEEDS_ESCAPE)
    mended = pa.array(map(escape_token, encoded.dictionary.filter(odd).to_pylist()), tokens.type)
    return pc.replace_with_mask(encoded.dictionary, odd, mended).take(encoded.indices)


def escape_token(token: str) -> str:
    return MARK + token if token in _RESERVED or not token else token.translate(_CODES)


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
    return bool(np.frombuffer(content, np.uint8).min() > ord(" ")) and not any(
        word.encode() in content for word in (MARK, *_RESERVED)
    )
