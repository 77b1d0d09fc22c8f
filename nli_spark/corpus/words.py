"""What a word is: a run of letters, combining marks and digits.

Chinese, Japanese, Thai, Lao, Khmer and Burmese put no spaces between their words. To measure a text's length
and to find its copies, each of their characters counts as a word. For tokens and word n-grams, ICU's
dictionaries find the real words: see `unspaced_words`.
"""

import hashlib
import re
from collections.abc import Iterator

import regex

from nli_spark.errors import SetupError, python_command

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
SPACED_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
WORD = regex.compile(rf"{SPACED_LETTER}+|[{_UNSPACED}]", regex.VERSION1)
_ASCII_WORDS = "".join(letter.lower() if letter.isalnum() else " " for letter in map(chr, range(128)))
# Japanese marks long vowels with signs that Unicode gives to no one script.
_UNSPACED_LETTER = rf"[[{_UNSPACED}ーｰﾞﾟ]&&[\p{{L}}\p{{M}}\p{{Nl}}]]"
_UNSPACED_RUN = regex.compile(rf"{_UNSPACED_LETTER}[{_UNSPACED_LETTER}\p{{M}}]*", regex.VERSION1)
# All those scripts lie in these ranges, which are far quicker to look for.
_MAY_BE_UNSPACED = re.compile("[\u0e00-\u19ff\u2e80-\U0010ffff]")


def lower_case_words(text: str) -> list[str]:
    if text.isascii():  # several times faster
        return text.translate(_ASCII_WORDS).split()
    words: list[str] = WORD.findall(text.lower())
    return words


def unspaced_words(text: str) -> Iterator[tuple[int, int]]:
    """The start and the end of each word of the text that is in a script without spaces, in order."""
    if text.isascii() or not _MAY_BE_UNSPACED.search(text):
        return
    for run in _UNSPACED_RUN.finditer(text):
        start = run.start()
        for word in _segmented(run[0]):
            yield start, start + len(word)
            start += len(word)


def text_digest(text: str) -> str:
    """The same for texts with the same words, whatever their case, spacing and punctuation."""
    return digest_of_words(lower_case_words(text))


def digest_of_words(words: list[str]) -> str:
    return hashlib.sha1(" ".join(words).encode(), usedforsecurity=False).hexdigest()


def _segmented(run: str) -> Iterator[str]:
    try:
        from icu4py.breakers import WordBreaker  # ICU is large, and most corpora never need it.
    except ImportError:
        raise SetupError(
            "A text is in a script without spaces, and finding its words needs ICU, which is not installed. "
            f"On the driver and on every executor, run `{python_command('pip install icu4py')}`."
        ) from None
    # ICU chooses its dictionary by the script, whatever the locale.
    return iter(WordBreaker(run, "und"))
