"""Where a sentence ends, and what a token is. The rules follow Universal Dependencies, in linear time.

Spark NLP's stock rules need a JVM, stall on some texts, end a sentence at every semicolon, and leave "don't"
whole, which no treebank does.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import chain, pairwise

import regex

from nli_spark.corpus.schema import normalised
from nli_spark.corpus.words import unspaced_words

# A model keeps the version of the rules that it was trained with.
# 2: a full stop parts two words of a script without capitals, and no characters are reserved for Spark NLP.
# 3: typography is made plain, and ICU finds the words of scripts without spaces.
RULES_VERSION = 3
MAX_PASSAGE_CHARACTERS = 5_000
_RESERVED_IN_VERSION_1 = regex.compile("[╔╞╟╤╥╦\uf050-\uf057]")
_REMEMBERED_CHUNKS = 150_000

# What the writer typed, and what a word processor may have put in its place.
_TYPED = {
    "'": "‘’‚‛‹›",
    '"': "“”„‟«»",
    " ": "\u00a0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f",
    "-": "\u2010\u2011–",
    "--": "—",
    "...": "…",
    "": "\u00ad\u2060",  # a soft hyphen and a word joiner
    **{letters: chr(0xFB00 + number) for number, letters in enumerate(["ff", "fi", "fl", "ffi", "ffl"])},
}
_TYPED_FOR = {variant: typed for typed, variants in _TYPED.items() for variant in variants}
_TYPOGRAPHY = re.compile(f"[{''.join(_TYPED_FOR)}]")
# Control characters and spaces of no width part words, as every other space does.
_INVISIBLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u200b\ufeff]")

# Words whose full stop ends no sentence.
_ABBREVIATIONS = {
    "en": "Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|Gen|Gov|Sen|Rev|Col|Lt|Capt|Fig|Vol|vol|vs|cf|ca|al|pp|p|v|c",
    "de": "Dr|Prof|Hr|Fr|Nr|Str|St|Tel|bzw|ca|evtl|ggf|inkl|vgl|sog|z|d|u",
    "es": "Sr|Sra|Srta|Dr|Dra|Prof|Ud|Uds|EE|pág|p",
    "fr": "Mme|Mlle|MM|Dr|St|cf|p",
    "it": "Sig|sig|Dott|dott|Prof|prof|Egr|Gent|Spett|Dr|pag|es",
}
_COMMON_ABBREVIATIONS = "Dr|Prof"
_ELIDING_LANGUAGES = {"ca", "fr", "it"}
_LANGUAGES_WITH_DOTTED_ORDINALS = {"cs", "da", "de", "fi", "hr", "hu", "nb", "no", "pl", "sk", "sl", "tr"}

# Soft hyphens and joiners stay inside a word. Kana and Han characters that ICU has not joined stand alone.
_LETTER = r"[\p{L}\p{M}\p{N}\u00AD\u200C\u200D&&[^\u3040-\u30FF\u3400-\u9FFF]]"
_APOSTROPHE = "['’´`]"
_CLOSERS = r"""["'”’»“)\]]{0,3}"""
_CLITIC = rf"{_APOSTROPHE}(?:[sSmMdD]|[lL][lL]|[rRvV][eE])(?!{_LETTER})"
_NEGATION = rf"[nN]{_APOSTROPHE}[tT](?!{_LETTER})"
_SYMBOL = r"(?:[\U0001F1E6-\U0001F1FF]{2}|\S)(?:[\p{M}\U0001F3FB-\U0001F3FF]|\u200D\p{So}){0,12}"


def plain_text(text: str, version: int = RULES_VERSION) -> str:
    """The text in NFC, with LF for a line's end, and with plain quotes, dashes and spaces."""
    if version >= 3:
        text = _TYPOGRAPHY.sub(lambda variant: _TYPED_FOR[variant[0]], text)
    return normalised(text)


def split_lines(text: str) -> list[list[str]]:
    """Each line's words between spaces. An empty line has none."""
    return [line.split() for line in _INVISIBLE.sub(" ", text).split("\n")]


def passages(text: str) -> list[str]:
    """Stretches that no sentence crosses, with single spaces between their words.

    A line break ends one, unless the next line goes on in lower case, as wrapped text does.
    """
    paragraphs: list[list[str]] = [[]]
    for words in split_lines(text):
        if not words or not words[0][0].islower():
            paragraphs.append([])
        paragraphs[-1] += words
    return [passage for words in paragraphs if words for passage in _bounded(" ".join(words))]


def _bounded(paragraph: str) -> Iterator[str]:
    start = 0
    while len(paragraph) - start > MAX_PASSAGE_CHARACTERS:
        window = paragraph[start : start + MAX_PASSAGE_CHARACTERS]
        length = window.rfind(". ") + 1 or window.rfind(" ") + 1 or len(window)
        yield window[:length].rstrip()
        start += length
        start += paragraph[start] == " "
    yield paragraph[start:]


def tokenize(text: str, language: str, version: int = RULES_VERSION) -> list[list[str]]:
    """The tokens of each sentence of a plain text."""
    if version == 1:
        text = _RESERVED_IN_VERSION_1.sub("\ufffd", text)
    tokens_of, sentences = _chunk_tokenizer(language, version), []
    for passage in passages(text):
        ends = [match.end() for match in _sentence_end(language, version).finditer(passage)]
        for start, end in pairwise([0, *ends, len(passage)]):
            if chunks := passage[start:end].split():
                final = tokens_of(chunks.pop(), following="")
                sentences.append([*chain.from_iterable(map(tokens_of, chunks)), *final])
    return sentences


@cache
def _chunk_tokenizer(language: str, version: int) -> Callable[..., list[str]]:
    """A function from a chunk between spaces to its tokens. No token holds a space, and most chunks recur."""
    token = regex.compile(_token(language), regex.VERSION1)

    @lru_cache(_REMEMBERED_CHUNKS)
    def tokens_of(chunk: str, following: str = " ") -> list[str]:
        """Nothing follows a sentence's last chunk, and there an abbreviation's full stop is a token."""
        # A word that ICU finds is a token, and the rules divide what lies between such words.
        tokens, start = [], 0
        for word_start, word_end in unspaced_words(chunk) if version >= 3 else ():
            tokens += [*token.findall(chunk[start:word_start]), chunk[word_start:word_end]]
            start = word_end
        return tokens + token.findall(chunk[start:] + following)

    return tokens_of


@cache
def _sentence_end(language: str, version: int) -> regex.Pattern[str]:
    """Matches a sentence's last marks. It starts with the mark, so that other characters cost one test."""
    ordinal = r"|[0-9]{1,2}" if language in _LANGUAGES_WITH_DOTTED_ORDINALS else ""
    no_abbreviation = rf"(?<!(?:^|[ (])(?:{_abbreviations(language)}{ordinal})\.)"
    after_mark = [
        rf"(?<![.!?…].)[.!?…]*+{_CLOSERS}(?= ++[^\p{{Ll}},;:]){no_abbreviation}",
        # Learners also go on in lower case, or with no space.
        rf"(?<=[\p{{L}} ]{{2}}[.!?])(?= ++\p{{Ll}})(?<!etc\.){no_abbreviation}",
        rf"(?<=\p{{Ll}}{{2}}[.!?])(?=\p{{Lu}}\p{{Ll}}){no_abbreviation}",
        r"(?<=[。！？।؟])[。！？」』”]*+",
    ]
    if version > 1:
        # The same with no space, in a script that has no capitals.
        uncased = r"[\p{Lo}\p{M}]"
        after_mark.append(rf"(?<={uncased}{{2}}[.!?])(?=\p{{Lo}}{uncased}){no_abbreviation}")
    return regex.compile(f"[.!?…。！？।؟](?:{'|'.join(after_mark)})", regex.VERSION1)


def _token(language: str) -> str:
    """Matches each token of a sentence. Every character but the space is in one."""
    inner_mark = rf"(?:[.@_]|(?!{_CLITIC}){_APOSTROPHE}|(?<=[0-9])[,:/](?=[0-9]))"
    word = rf"{_LETTER}++(?:{inner_mark}{_LETTER}++){{0,12}}+"
    particular = []
    if language == "en":
        particular = [rf"[a-zA-Z]{{1,6}}(?={_NEGATION})", _NEGATION]
    if language in _ELIDING_LANGUAGES:
        particular = [rf"\p{{L}}{{1,7}}{_APOSTROPHE}(?=\p{{L}})"]
    return "|".join(
        [
            r"[a-zA-Z]{2,}+(?=[ ,]|$)",  # most tokens, found at once
            r"""https?://[^ ]*[^ .,;:!?"')\]>]""",
            rf"(?:{_abbreviations(language)})\.(?= )",
            *particular,
            word,
            f"(?={_CLITIC})(?<={_LETTER}){_CLITIC}",
            r"[.!?]++|-++|\*++|_++|=++",
            _SYMBOL,
        ]
    )


def _abbreviations(language: str) -> str:
    """The listed ones, an initial but "I", and such as "e.g" and "U.S.A", without the last full stop."""
    listed = _ABBREVIATIONS.get(language, _COMMON_ABBREVIATIONS)
    return rf"{listed}|[\p{{Lu}}&&[^I]]|\p{{L}}\.\p{{L}}|\p{{L}}\.\p{{L}}\.\p{{L}}"
