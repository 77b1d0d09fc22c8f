"""Which L1s are trained on, and under which names."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from nli_spark.corpus.essays.labels import (
    is_placeholder,
    label_key,
    shown,
    similar_labels,
    some_of,
    tidy_label,
    usual_spellings,
)
from nli_spark.errors import InputError
from nli_spark.settings.corpus import EssaySettings

_ALL_OTHERS = "*"
_MOST_L1S_SHOWN = 30
_MOST_PAIRS_SHOWN = 5


@dataclass(frozen=True)
class L1Choice:
    """By each label as it was read."""

    names: dict[str, str]  # of those that are kept
    reasons: dict[str | None, str]  # why the others are left out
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
    if not to_test and (absent := _absent(settings.keep_l1s, present)):
        raise InputError(
            f"essays.keep_l1s names {absent[0]!r}, which no essay of {settings.path} has. "
            f"Its L1s: {_with_sizes(counts, names)}."
        )
    allowed = {label: name for label, name in names.items() if _is_allowed(label, name, settings)}
    sizes, fewest = _sizes(counts, allowed), 1 if to_test else settings.min_essays
    kept = {label: name for label, name in allowed.items() if sizes[name] >= fewest}
    if allowed and not kept:
        raise InputError(
            f"No L1 of {settings.path} has {fewest} essays. Lower essays.min_essays. "
            f"Its L1s: {_with_sizes(counts, names)}."
        )
    reasons: dict[str | None, str] = {None: "they have no L1"}
    for label in names.keys() - allowed.keys():
        reasons[label] = "their L1 is left out by the settings"
    for label in allowed.keys() - kept.keys():
        reasons[label] = f"their L1 has fewer than {fewest} essays"
    warnings = list(_label_warnings(counts, kept, settings))
    if not to_test:
        warnings += _unused_names(settings, present)
    return L1Choice(kept, reasons, warnings)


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
    for setting in ("drop_l1s", "rename_l1s"):
        if absent := _absent(getattr(settings, setting), present | {None, _ALL_OTHERS}):
            yield f"essays.{setting} names {some_of(map(repr, absent))}, which no essay has."


def _absent(labels: Iterable[str], present: set[str | None]) -> list[str]:
    return [label for label in labels if label_key(label) not in present]


def _sizes(counts: Mapping[str, int], names: Mapping[str, str]) -> Counter[str]:
    sizes = Counter[str]()
    for label, name in names.items():
        sizes[name] += counts[label]
    return sizes


def _with_sizes(counts: Mapping[str, int], names: Mapping[str, str]) -> str:
    sizes = _sizes(counts, names).most_common()
    return some_of((f"{shown(name)} ({size:,})" for name, size in sizes), _MOST_L1S_SHOWN) or "none"
