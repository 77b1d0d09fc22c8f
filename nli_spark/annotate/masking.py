"""Names of people and places, found with no tagger: by their capitals, a list of places, and the user's list.

A text is masked from its own words alone, so it is masked the same in training and in scoring.
"""

import codecs
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import regex

from nli_spark.annotate.rules import plain_text, split_lines
from nli_spark.corpus.schema import Annotation
from nli_spark.corpus.words import SPACED_LETTER
from nli_spark.errors import InputError
from nli_spark.settings.corpus import AnnotateSettings
from nli_spark.storage.location import Location

PLACEHOLDER = "Xxx"
_PLACES_NAME = "places.json"
_OWN_WORDS_NAME = "mask.json"

# Vowel signs, as in Devanagari, are no word characters to Python.
_MARKS = "".join(mark for mark in map(chr, range(0x300, 0x1100)) if unicodedata.category(mark)[0] == "M")
_WORD = re.compile(rf"(?:[^\W\d_]|[{_MARKS}])+")
_SENTENCE = re.compile(r"[^.!?…:¿¡\"“„«\n]+")
_TITLE = re.compile(r"\b(Mr|Mrs|Ms|Dr|Prof|St|Hr|Fr|Sr|Sra|Srta|Sig|Dott|Mme)\.")
NOUN_CAPITALISING_LANGUAGES = {"de", "lb"}
# German capitalises every noun. A name is one that follows these words with no article between.
_GERMAN_NAME = re.compile(
    r"\b(?:Herrn?|Frau|Hr|Fr|Dr|Prof|Familie|[Ll]iebe[r]?|Hallo|Hi|hei(?:ß|ss)(?:e|t)|namens|Name ist"
    r"|[Ii]n|[Aa]us|[Nn]ach|Gr[uü](?:ß|ss)e?,?|Deine?|Eure|Euer)\s+((?:[A-ZÄÖÜ]\w*[ -]?){1,2})"
)
# Or one that follows another noun, as in "die Stadt Köln" and "mit Anna Meier".
_GERMAN_APPOSITION = re.compile(
    r"(?<=[a-zäöüß,] )(?!Sie |Ih[rn]|Du |Dein|Dir |Eu[rc])[A-ZÄÖÜ]\w+((?: [A-ZÄÖÜ]\w+){1,3})"
)
_GERMAN_NOUN = re.compile(r".+(?:ung|heit|keit|schaft|tion|tät|nis)(?:en)?")
_NOT_NAMES = {
    "en": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday January February March April May June "
    "July August September October November December Mr Mrs Ms Dr Prof OK TV",
    "de": "Sie Ihnen Ihr Ihre Ihrem Ihren Ihrer Du Dir Dich Dein Deine Deinem Deiner Euch Ich Wie Herr Herrn "
    "Frau Dr Prof Familie Freund Freundin Freunde Hause Haus Urlaub Zukunft Ruhe Grüße Gruße Gruß "
    "Grüsse Gruss Viele Liebe Herzliche Freundliche Schöne Beste Danke Tschüss Hochachtungsvoll",
    "it": "Lei La Le Suo Sua Suoi Sue Voi Vi Vostro Vostra Vostri Vostre Signore Signora Signori Sig Dott",
    "es": "Usted Ustedes Ud Uds Sr Sra Srta Dr",
}
_ALSO_WORDS = {"001", "RE", "co"}  # the codes of "world", "reunión" and "corso"
_MIN_LETTERS_OF_LOWER_CASE_PLACE = 5
_MAX_WORDS_OF_SIGNATURE = 3
# Korean has spaces, but joins particles to a name.
_JOINING_LETTER = rf"[{SPACED_LETTER}--\p{{Hangul}}]"
_WORD_BOUNDARY = rf"(?:(?<!{_JOINING_LETTER})|(?!{_JOINING_LETTER}))"
# Ordinary prose has two to five capitals in a hundred letters.
_LEAST_SHARE_OF_CAPITALS = 0.005


@dataclass(frozen=True)
class Masker:
    language: str
    places: frozenset[str]  # in lower case
    own_words: frozenset[str] = frozenset()  # the user's words and phrases, masked in any case

    def mask(self, text: str, names: frozenset[str] | None = None) -> str:
        """The text with PLACEHOLDER for each word of a name. For part of a text, give the whole's `names`."""
        names = self.names_in(text) if names is None else names
        if self.own_words:
            text = self._own.sub(lambda found: re.sub(r"\S+", PLACEHOLDER, found[0]), text)
        return _WORD.sub(lambda word: PLACEHOLDER if word[0] in names else word[0], text)

    def mask_annotation(self, given: Annotation) -> Annotation:
        """A CoNLL-U text, with its tokens masked as its text is. A masked token is its own lemma."""
        names = self.names_in(given["text"])
        tokens = [self.mask("\t".join(sentence), names).split("\t") for sentence in given["tokens"]]
        masked = given | {"text": self.mask(given["text"], names), "tokens": tokens}
        if "lemmas" in given:
            masked["lemmas"] = [
                [lemma if new == old else new for old, new, lemma in zip(*sentence, strict=True)]
                for sentence in zip(given["tokens"], tokens, given["lemmas"], strict=True)
            ]
        return masked

    def names_in(self, text: str) -> frozenset[str]:
        """The words that this text uses as names, as it spells them."""
        words = set(_WORD.findall(text))
        capitalised = {word for word in self._candidates(_TITLE.sub(r"\1", text)) if word[0].isupper()}
        # A word that the text also has in lower case is an ordinary one, in a heading or by a slip.
        names = {word for word in capitalised if len(word) > 1 and word.lower() not in words}
        places = {word for word in words if word.lower() in self.places}
        places -= {word for word in places if word.islower() and len(word) < _MIN_LETTERS_OF_LOWER_CASE_PLACE}
        return frozenset(names.difference(_NOT_NAMES.get(self.language, "").split()) | places)

    def own_words_in(self, text: str) -> set[str]:
        """Those of the user's words and phrases that this text has."""
        found = {" ".join(match.casefold().split()) for match in self._own.findall(text)}
        return {entry for entry in self.own_words if entry.casefold() in found}

    def save(self, folder: Location) -> None:
        (folder / _PLACES_NAME).write_json(sorted(self.places))
        if self.own_words:
            (folder / _OWN_WORDS_NAME).write_json(sorted(self.own_words))

    @classmethod
    def load(cls, folder: Location, language: str) -> Self:
        own_words = (folder / _OWN_WORDS_NAME).read_json() if (folder / _OWN_WORDS_NAME).exists() else []
        return cls(language, frozenset((folder / _PLACES_NAME).read_json()), frozenset(own_words))

    @cached_property
    def _own(self) -> regex.Pattern[str]:
        """The longest of the user's words or phrases that starts at a place. Any blanks may part a phrase."""
        phrases = sorted(self.own_words, key=len, reverse=True)
        choices = "|".join(r"\s+".join(map(regex.escape, phrase.split())) for phrase in phrases)
        return regex.compile(
            f"{_WORD_BOUNDARY}(?:{choices}){_WORD_BOUNDARY}", regex.VERSION1 | regex.IGNORECASE
        )

    def _candidates(self, text: str) -> list[str]:
        if self.language in NOUN_CAPITALISING_LANGUAGES:
            words = _WORD.findall(" ".join(_GERMAN_NAME.findall(text) + _GERMAN_APPOSITION.findall(text)))
            return [word for word in words if not _GERMAN_NOUN.fullmatch(word)] + _signature(text)
        sentences = [sentence for sentence in _SENTENCE.findall(text) if not sentence.isupper()]
        return [word for sentence in sentences for word in _WORD.findall(sentence)[1:]] + _signature(text)


def masker_for(settings: AnnotateSettings) -> Masker | None:
    if not (settings.mask_names or settings.mask):
        return None
    own_words = _read_words(Location.parse(settings.mask)) if settings.mask else frozenset()
    return Masker(settings.language, known_places(settings.language), own_words)


def capitals_show_names(texts: Iterable[str]) -> bool:
    """Whether names can be found in these texts: not in a script without capitals, nor all in one case."""
    text = "".join(texts)
    letters, upper, lower = (sum(map(test, text)) for test in (str.isalpha, str.isupper, str.islower))
    return lower > letters / 2 and upper > letters * _LEAST_SHARE_OF_CAPITALS


def known_places(language: str) -> frozenset[str]:
    """The countries, continents and languages that Unicode's locale data names with one word."""
    from babel import Locale, localedata  # Only training needs it, and it is slow to import.

    locale = Locale(language if localedata.exists(language) else "en")
    names = [name for code, name in locale.territories.items() if code not in _ALSO_WORDS]
    names += [name for code, name in locale.languages.items() if code not in _ALSO_WORDS and len(code) == 2]
    return frozenset(name.lower() for name in names if _WORD.fullmatch(name))


def _read_words(file: Location) -> frozenset[str]:
    remedy = "Give a text file in UTF-8, with a word or a phrase on each line."
    try:
        content = file.read_bytes()
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = content.decode("utf-16" if is_utf16 else "utf-8")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"--mask {file} cannot be read: {error}. {remedy}") from error
    words = frozenset(" ".join(line) for line in split_lines(plain_text(text)) if line)
    if not words or "\0" in text:
        raise InputError(f"--mask {file} is no list of words. {remedy}")
    return words


def _signature(text: str) -> list[str]:
    """The words of a short last line in which each has a capital, and no sentence ends."""
    before, _, line = text.strip().rpartition("\n")
    words = _WORD.findall(line)
    is_signature = before and len(words) <= _MAX_WORDS_OF_SIGNATURE and line.istitle() and line[-1].isalpha()
    return words if is_signature else []
