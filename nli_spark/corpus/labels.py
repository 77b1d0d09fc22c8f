"""Labels as people type them, and as messages show them."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import combinations

from nli_spark.corpus.schema import composed

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# How R, pandas, databases and spreadsheets write a missing value.
_MISSING = frozenset(
    {"NA", "N/A", "n/a", "NaN", "NULL", "null", "\\N", "#N/A", "#REF!", "#VALUE!", "#DIV/0!"}
)
_PLACEHOLDER = re.compile(
    r"others?( .*)?|un(known|reported|specified|disclosed|clear)|no (answer|data|response)|prefer not.*"
    r"|not (reported|given|specified|stated|known|listed|provided|available|applicable)"
    r"|none|missing|misc|various|multiple|tbd|unk|n[./]?a|nan|x+|-?99+|-1|\W+"
    r"|andere|sonstige|unbekannt|keine angabe|altr[oae]|otr[oa]s?|autres?"
)
_NO_WIDTH = re.compile("[\u200b\ufeff]")
# Pandas saves 5 as 5.0 where its column has a gap.
_WHOLE_NUMBER = re.compile(r"(\d+)\.0")
_LONGEST_SHOWN = 40
_SIMILAR_RATIO = 0.82
_SHORTEST_ABBREVIATION = 3
_MOST_LABELS_COMPARED = 300


def tidy(value: str | None) -> str | None:
    """Single spaces, composed accents, and None for nothing."""
    if not value:
        return None
    return " ".join(composed(_NO_WIDTH.sub("", value)).split()) or None


@lru_cache(maxsize=1024)
def tidy_label(value: str | None) -> str | None:
    """As `tidy`, with None for a missing value too, and full-width letters as plain ones."""
    label = value and tidy(composed(value, "NFKC"))
    if not label or label in _MISSING:
        return None
    whole = _WHOLE_NUMBER.fullmatch(label)
    return whole[1] if whole else label


def label_key(value: str | None) -> str | None:
    """What all spellings of a label share: "My town." and "my town" have one key, as have 5.0 and 5."""
    label = tidy_label(value)
    return label and _key(label)


@lru_cache(maxsize=1024)
def tidy_fold(fold: str) -> str:
    """1, 01 and 1.0 are one fold."""
    with suppress(ValueError):
        if float(fold).is_integer() and "_" not in fold:
            return str(int(float(fold)))
    return fold


def shown(label: str) -> str:
    """Short enough for a message, even where a column holds essays by mistake."""
    printable = "".join(character if character.isprintable() else "?" for character in label[:_LONGEST_SHOWN])
    return printable + "..." * (len(label) > _LONGEST_SHOWN)


def some_of(names: Iterable[str], most: int = 10) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each label to its most frequent spelling. In a tie, German wins over GERMAN and german."""
    spellings = defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label.islower(), label.isupper(), label)):
        spellings[_key(label)].append(label)
    return {label: spellings[_key(label)][0] for label in counts}


def is_placeholder(label: str) -> bool:
    """Whether a label stands for no one language."""
    return _PLACEHOLDER.fullmatch(_key(label).replace("_", " ").strip("()[]<>")) is not None


def similar_labels(labels: Iterable[str]) -> list[list[str]]:
    """Pairs that may be one label mistyped or shortened. Labels whose numbers differ are not."""
    commonest = sorted(label for label, _ in Counter(labels).most_common(_MOST_LABELS_COMPARED))
    keys = {
        label: re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", label[:100].casefold()))
        for label in commonest
    }
    return [[one, other] for one, other in combinations(commonest, 2) if _are_similar(keys[one], keys[other])]


def _key(label: str) -> str:
    return label.casefold().rstrip(".") or label


def _are_similar(one: str, other: str) -> bool:
    if re.sub(r"\D", "", one) != re.sub(r"\D", "", other):
        return False
    short, long = sorted((one, other), key=len)
    if len(short) >= _SHORTEST_ABBREVIATION and long.startswith(short):
        return True
    return difflib.SequenceMatcher(None, one, other).ratio() >= _SIMILAR_RATIO
