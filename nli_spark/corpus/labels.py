"""Labels as people type them, and the choice of the L1s that are trained on."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from nli_spark.corpus.schema import composed
from nli_spark.errors import InputError
from nli_spark.settings.corpus import EssaySettings

# Columns whose values are one and the same in any letter case.
LABEL_COLUMNS = ("l1", "author", "prompt", "proficiency", "fold")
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
_MOST_L1S_SHOWN = 30
_MOST_PAIRS_SHOWN = 5
_ALL_OTHERS = "*"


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


class L1Choice(NamedTuple):
    names: dict[str, str]  # of the L1s that are kept, by each label as it was read
    left_out: Counter[str]  # the other essays, by the reason
    warnings: list[str]


def l1_names(counts: Mapping[str, int], settings: EssaySettings) -> dict[str, str]:
    """Each label's new name, or else its usual spelling."""
    renames = {label_key(old): tidy_label(new) or new for old, new in settings.rename_l1s.items()}
    # With Spanish=Romance, an essay that is "romance" already joins those, and is not one of "all others".
    renames = {label_key(new): new for new in renames.values()} | renames
    usual = usual_spellings(counts)
    return {
        label: renames.get(label_key(label)) or renames.get(_ALL_OTHERS) or usual[label] for label in counts
    }


def choose_l1s(counts: Mapping[str, int], settings: EssaySettings, *, to_test: bool = False) -> L1Choice:
    """Rename, keep or drop by the old name or the new, and then apply `min_essays`.

    Essays `to_test` on may lack L1s that the settings name, and have few of the others.
    """
    names = l1_names(counts, settings)
    present = set(map(label_key, [*names, *names.values()]))
    absent = [label for label in settings.keep_l1s if label_key(label) not in present]
    if absent and not to_test:
        raise InputError(
            f"essays.keep_l1s names {absent[0]!r}, which no essay of {settings.name} has. "
            f"Its L1s: {_with_sizes(counts, names)}."
        )
    allowed = {label: name for label, name in names.items() if _is_allowed(label, name, settings)}
    sizes, fewest = _sizes(counts, allowed), 1 if to_test else settings.min_essays
    kept = {label: name for label, name in allowed.items() if sizes[name] >= fewest}
    if allowed and not kept:
        raise InputError(
            f"No L1 of {settings.name} has {fewest} essays. Lower essays.min_essays. "
            f"Its L1s: {_with_sizes(counts, names)}."
        )
    too_few, left_out = f"their L1 has fewer than {fewest} essays", Counter[str]()
    for label in sorted(names.keys() - kept.keys()):
        left_out[too_few if label in allowed else "their L1 is left out by the settings"] += counts[label]
    warnings = list(_label_warnings(counts, kept, settings))
    if not to_test:
        warnings += _unused_names(settings, present)
    return L1Choice(kept, left_out, warnings)


def allows_no_l1(settings: EssaySettings) -> bool:
    """Whether an essay without an L1 is left out, where otherwise it stops training."""
    return bool(settings.keep_l1s) or None in map(label_key, settings.drop_l1s)


def _is_allowed(label: str, new_name: str, settings: EssaySettings) -> bool:
    keys = {label_key(label), label_key(new_name)}
    if keys.intersection(map(label_key, settings.drop_l1s)):
        return False
    return not settings.keep_l1s or bool(keys.intersection(map(label_key, settings.keep_l1s)))


def _label_warnings(
    counts: Mapping[str, int], kept: Mapping[str, str], settings: EssaySettings
) -> Iterator[str]:
    """Of labels that the settings do not name, since those are meant."""
    named, usual = set(map(label_key, (*settings.keep_l1s, *settings.rename_l1s))), usual_spellings(counts)
    placeholders = {
        label: usual[label] for label in kept if is_placeholder(label) and label_key(label) not in named
    }
    if placeholders:
        yield (
            "These labels look like placeholders, and are taken as L1s: "
            f"{_with_sizes(counts, placeholders)}. Leave them out with --drop-l1s."
        )
    alike = similar_labels(set(kept.values()) - set(settings.rename_l1s.values()))
    for one, other in alike[:_MOST_PAIRS_SHOWN]:
        yield (
            f"The L1s {shown(one)!r} and {shown(other)!r} look alike, and are kept apart. "
            "--rename-l1s can merge them."
        )


def _unused_names(settings: EssaySettings, present: set[str | None]) -> Iterator[str]:
    known = present | {None, _ALL_OTHERS}
    for setting in ("drop_l1s", "rename_l1s"):
        if absent := [label for label in getattr(settings, setting) if label_key(label) not in known]:
            yield f"essays.{setting} names {some_of(map(repr, absent))}, which no essay has."


def _sizes(counts: Mapping[str, int], names: Mapping[str, str]) -> Counter[str]:
    sizes = Counter[str]()
    for label, name in names.items():
        sizes[name] += counts[label]
    return sizes


def _with_sizes(counts: Mapping[str, int], names: Mapping[str, str]) -> str:
    sizes = _sizes(counts, names).most_common()
    return some_of((f"{shown(name)} ({size:,})" for name, size in sizes), _MOST_L1S_SHOWN) or "none"
