"""Whether texts plainly are not English, so that no English model is made of them by default."""

import re
from collections import Counter

_WORD = re.compile(r"[^\W\d_]+")
_CHARACTERS_SAMPLED = 500
_ENGLISH = "the and of to is that it you for with have are was this not but they my be we"
# Frequent words that have no accent. Languages that are not listed are told by their letters.
_OTHER_LANGUAGES = {
    "Spanish": "de la que el en y los las del se por una es su con pero muy mi",
    "Portuguese": "os uma com mais eu em da",
    "French": "le les des et est je un une du pour pas nous vous qui dans",
    "Italian": "di che il e sono per della ho ti ci ma",
    "German": "und der die das ich ist nicht zu ein eine mit sie wir",
    "Dutch": "het een ik van niet dat zijn op",
    "Scandinavian": "och og att jag jeg det er ikke som av har",
    "Slavic": "nie na jest od za ze",
    "Finnish, Hungarian and Turkish": "ja ei oli az egy hogy nem bir ve bu",
    "Indonesian": "yang ini itu dengan tidak untuk saya",
    "Swahili and Tagalog": "ya wa kwa ang ng sa mga",
}
_LEAST_FOREIGN_SHARE = 0.1
_FEWEST_FOREIGN_WORDS = 5


def first_words(text: str) -> list[str]:
    """Enough of a text to tell its language."""
    return _WORD.findall(text[:_CHARACTERS_SAMPLED].lower())


def is_foreign(words: Counter[str]) -> bool:
    """Whether many words are of another language, and twice as many as are English function words.

    A mere lack of English words is not enough, as a learner's short answers may have none.
    """
    listed = set(" ".join(_OTHER_LANGUAGES.values()).split())
    foreign = [count for word, count in words.items() if word in listed or not word.isascii()]
    english = sum(words[word] for word in _ENGLISH.split())
    least = max(_LEAST_FOREIGN_SHARE * words.total(), 2 * english)
    return len(foreign) >= _FEWEST_FOREIGN_WORDS and sum(foreign) > least
