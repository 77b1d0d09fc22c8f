"""Labels as people type them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping

from nli_spark.runtime.errors import InputError
from nli_spark.runtime.settings.corpus import EssaySettings

# Columns whose values are one and the same in any letter case.
LABEL_COLUMNS = ("l1", "prompt", "proficiency", "fold")
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# How R, pandas, databases and spreadsheets write a missing value.
_MISSING = frozenset({"NA", "N/A", "n/a", "#N/A", "NaN", "NULL", "null", "\\N"})
_NO_WIDTH = re.compile("[\u200b\ufeff]")
_LONGEST_SHOWN = 40


def tidy(value: str | None) -> str | None:
    """Single spaces, composed accents, and None for nothing."""
    return " ".join(unicodedata.normalize("NFC", _NO_WIDTH.sub("", value)).split()) or None if value else None


def tidy_label(value: str | None) -> str | None:
    label = tidy(value)
    return None if label in _MISSING else label


def shown(label: str) -> str:
    """Short enough for a message, even where a column holds essays by mistake."""
    printable = "".join(character if character.isprintable() else "?" for character in label[:_LONGEST_SHOWN])
    return printable + "..." * (len(label) > _LONGEST_SHOWN)


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each label to its most frequent spelling. In a tie, German wins over GERMAN and german."""
    spellings = defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label.islower(), label.isupper(), label)):
        spellings[label.casefold()].append(label)
    return {label: spellings[label.casefold()][0] for label in counts}


def kept_l1s(counts: Counter[str], settings: EssaySettings) -> set[str]:
    """Those of the L1s that `keep_l1s` and `min_essays` allow."""
    by_key = {label.casefold(): label for label in counts}
    listed = {name: by_key.get((tidy(name) or "").casefold()) for name in settings.keep_l1s}
    present = ", ".join(f"{shown(label)} ({count})" for label, count in counts.most_common(30)) or "none"
    if absent := [name for name, label in listed.items() if label is None]:
        raise InputError(
            f"essays.keep_l1s names {absent[0]!r}, which no essay of {settings.path} has. Its L1s: {present}."
        )
    allowed = [label for label in listed.values() if label] or counts
    kept = {label for label in allowed if counts[label] >= settings.min_essays}
    if counts and not kept:
        raise InputError(
            f"No L1 of {settings.path} has {settings.min_essays} essays. "
            f"Lower essays.min_essays. Its L1s: {present}."
        )
    return kept
