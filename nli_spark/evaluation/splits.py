"""Which essays are held out from which: the corpus's own folds or splits, new folds, or whole prompts."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from nli_spark.annotate.corpus import Corpus
from nli_spark.corpus.labels import some_of
from nli_spark.corpus.trainable import MIN_WRITERS_OF_AN_L1
from nli_spark.errors import InputError
from nli_spark.progress import log
from nli_spark.settings.jobs import Scheme
from nli_spark.systems.interface import Rows, Split, grouped_splits

NO_WORDS = "they have no words"
_TRAINING_SPLITS = {"test": ["train", "dev"], "dev": ["train"]}
_NOT_OF_NEW_PROMPTS = "These figures do not tell how the system does on new prompts."


@dataclass(frozen=True)
class Protocol:
    description: str
    splits: list[Split]
    left_out: dict[str, int] = field(default_factory=dict)  # essays neither trained on nor scored, by reason
    warnings: tuple[str, ...] = ()

    @property
    def tested(self) -> Rows:
        """Every held-out essay, split after split."""
        return np.concatenate([split.test for split in self.splits])

    @property
    def trained_on(self) -> Rows:
        """Every essay that some split learns from."""
        return np.unique(np.concatenate([split.train for split in self.splits]))

    @property
    def folds(self) -> Rows:
        """For each of `tested`, the position of the split that holds it out."""
        return np.repeat(np.arange(len(self.splits)), [len(split.test) for split in self.splits])

    def unused(self, corpus: Corpus) -> dict[str, int]:
        """The essays that were neither trained on nor scored, by reason, from reading onwards."""
        empty = {NO_WORDS: len(corpus.empty_ids)} if corpus.empty_ids else {}
        return corpus.left_out | empty | self.left_out

    def warned(self, *warnings: str) -> "Protocol":
        return replace(self, warnings=(*self.warnings, *warnings))


def choose_protocol(
    corpus: Corpus, scheme: Scheme, folds: int, seed: int, *, new_prompts: bool = False
) -> Protocol:
    essays = corpus.essays
    if scheme == "auto":
        scheme = _scheme_of_columns(essays)
    if scheme != "new-folds":
        protocol = _fixed_by_the_table(essays, scheme, new_prompts)
    elif new_prompts:
        protocol = _new_prompt_folds(corpus, folds, seed)
    else:
        protocol = new_folds(corpus, np.arange(len(essays)), folds, seed)
    protocol = protocol.warned(*_weaknesses(corpus, protocol.splits))
    for warning in protocol.warnings:
        log.warning(warning)
    return protocol


def check_columns(essays: pd.DataFrame, scheme: Scheme) -> None:
    """Raise what `choose_protocol` would raise for these `split` and `fold` columns."""
    scheme = _scheme_of_columns(essays) if scheme == "auto" else scheme
    if scheme != "new-folds":
        _fixed_by_the_table(essays, scheme, new_prompts=False)


def new_folds(corpus: Corpus, rows: Rows, folds: int, seed: int) -> Protocol:
    splits = grouped_splits(rows, corpus.targets, corpus.groups, folds, seed)
    has_author = corpus.essays["author"].iloc[rows].notna()
    description = f"{len(splits)} folds drawn essay by essay"
    if has_author.any():
        whose = "author's" if has_author.all() else "known author's"
        description = f"{len(splits)} folds that keep each {whose} essays together"
    return Protocol(description, splits)


def prompt_folds(corpus: Corpus, most_sets: int, seed: int) -> Protocol | None:
    """Hold out one set of prompts at a time, and its authors with it. None where there are not two prompts.

    Essays with no prompt count as one more prompt.
    """
    if corpus.essays["prompt"].nunique() < 2:
        return None
    prompts, names = pd.factorize(corpus.essays["prompt"], use_na_sentinel=False)
    rows = np.arange(len(prompts))
    by_prompt = grouped_splits(rows, np.zeros_like(rows), prompts, min(len(names), most_sets), seed)
    halves = [half.test for half in grouped_splits(rows, corpus.targets, corpus.groups, 2, seed)]
    splits = []
    for split in by_prompt:
        parts = [split.test]
        if len(_by_other_writers(corpus, split.train, split.test)) < len(split.train) / 2:
            # Most authors wrote on this prompt too, so half of them are held out at a time.
            parts = [part for half in halves if len(part := np.intersect1d(split.test, half))]
        splits += [Split(split.name, _by_other_writers(corpus, split.train, part), part) for part in parts]
    authors = " and their authors" if corpus.essays["author"].notna().any() else ""
    return Protocol(f"{len(by_prompt)} folds that hold out whole prompts{authors}", splits)


def with_fewer_writers(corpus: Corpus, protocol: Protocol, share: float, seed: int) -> Protocol:
    """Train on a share of each L1's writers, and at least three. A larger share holds a smaller one's."""
    turn_of_group = np.random.default_rng(seed).permutation(corpus.groups.max() + 1)

    def kept(rows: Rows) -> Rows:
        turns = pd.Series(turn_of_group[corpus.groups[rows]]).groupby(corpus.targets[rows])
        allowed = np.maximum(np.ceil(share * turns.transform("nunique")), MIN_WRITERS_OF_AN_L1)
        return rows[(turns.rank(method="dense") <= allowed).to_numpy()]

    return replace(protocol, splits=[replace(split, train=kept(split.train)) for split in protocol.splits])


def essays_on_seen_prompts(essays: pd.DataFrame, protocol: Protocol) -> int:
    """How many held-out essays have a prompt that their training essays have too."""
    prompts = essays["prompt"]
    return sum(
        int(prompts.iloc[split.test].dropna().isin(prompts.iloc[split.train]).sum())
        for split in protocol.splits
    )


def outside_the_splits(split: pd.Series, used: list[str]) -> dict[str, int]:
    """Count the essays whose `split` is none of those used, by reason."""
    others = split[~split.isin(used)].fillna("")
    return {
        f"they are in the {name} split" if name else "they have no split": count
        for name, count in others.value_counts().items()
    }


def _scheme_of_columns(essays: pd.DataFrame) -> Scheme:
    """What the `split` and `fold` columns ask for. It is an error if they ask for different things."""
    split, has_fold = essays["split"], essays["fold"].notna()
    if not has_fold.any():
        if (split == "test").any():
            return "test"
        return "dev" if (split == "dev").any() else "new-folds"
    # Folds agree with a split if they divide its training essays, as TOEFL11's do.
    conflicts = []
    if unfolded := ((split == "train") & ~has_fold).sum():
        conflicts.append(f"{unfolded:,} essays of the train split have no fold")
    if (folded := ((split == "test") & has_fold).sum()) and (split != "test").any():
        conflicts.append(f"{folded:,} essays of the test split have a fold")
    if conflicts:
        held_out = "dev" if (split == "dev").any() and not (split == "test").any() else "test"
        raise InputError(
            f"The `split` and `fold` columns conflict: {', and '.join(conflicts)}. Say which one counts, "
            f"with --set evaluate.scheme={held_out} or --set evaluate.scheme=given-folds, "
            "or ignore both with --set evaluate.scheme=new-folds."
        )
    return "given-folds"


def _fixed_by_the_table(essays: pd.DataFrame, scheme: Scheme, new_prompts: bool) -> Protocol:
    protocol = _given_folds(essays) if scheme == "given-folds" else _given_split(essays, scheme)
    column = "fold" if scheme == "given-folds" else "split"
    if unplaced := essays[column].isna().sum():
        protocol = protocol.warned(
            f"{unplaced:,} of {len(essays):,} essays have no {column}, and are neither trained on nor scored."
        )
    if new_prompts and (seen := essays_on_seen_prompts(essays, protocol)):
        protocol = protocol.warned(
            f"The table fixes what is held out, and {seen:,} held-out essays have a prompt that their "
            "training essays have too. To hold out whole prompts, add --set evaluate.scheme=new-folds."
        )
    elif new_prompts and essays["prompt"].isna().all():
        protocol = protocol.warned(f"The essays have no prompt. {_NOT_OF_NEW_PROMPTS}")
    return _without_copies(essays, protocol)


def _new_prompt_folds(corpus: Corpus, folds: int, seed: int) -> Protocol:
    prompts = corpus.essays["prompt"]
    protocol = prompt_folds(corpus, folds, seed)
    if protocol is None:
        return new_folds(corpus, np.arange(len(prompts)), folds, seed).warned(
            f"The essays have {'one' if prompts.notna().any() else 'no'} prompt, which is too few to hold "
            f"any out. {_NOT_OF_NEW_PROMPTS}"
        )
    if len(protocol.splits) > folds + 1:
        # Sets that are held out half at a time take two fits, so there are half as many.
        protocol = prompt_folds(corpus, max(2, (folds + 1) // 2), seed) or protocol
    if prompts.nunique() < folds:
        protocol = protocol.warned(
            f"The essays have {prompts.nunique()} prompts, which is too few for {folds} folds. "
            "Each fit learns from few prompts and fewer essays, so these figures are rough, and may be low."
        )
    if without := prompts.isna().sum():
        protocol = protocol.warned(
            f"{without:,} essays have no prompt, and are held out as if they shared one."
        )
    return protocol


def _given_folds(essays: pd.DataFrame) -> Protocol:
    fold = essays["fold"]
    names = sorted(fold.dropna().unique(), key=lambda name: (len(name), name))
    if len(names) < 2:
        raise InputError(
            f"The `fold` column has {len(names)} different values, and cross-validation needs two. "
            "Correct it, or use --set evaluate.scheme=new-folds."
        )
    splits = [
        Split(name, np.flatnonzero(fold.notna() & (fold != name)), np.flatnonzero(fold == name))
        for name in names
    ]
    left_out = {"they have no fold": int(fold.isna().sum())} if fold.isna().any() else {}
    return Protocol(f"the corpus's own {len(splits)} folds", splits, left_out)


def _given_split(essays: pd.DataFrame, held_out: str) -> Protocol:
    training = _TRAINING_SPLITS[held_out]
    train, test = np.flatnonzero(essays["split"].isin(training)), np.flatnonzero(essays["split"] == held_out)
    if not (len(train) and len(test)):
        raise InputError(
            f"No essay's `split` is {held_out if len(train) else 'train'!r}. "
            "Correct the column, or use --set evaluate.scheme=new-folds."
        )
    left_out = outside_the_splits(essays["split"], [*training, held_out])
    return Protocol(f"the corpus's own {held_out} split", [Split(held_out, train, test)], left_out)


def _without_copies(essays: pd.DataFrame, protocol: Protocol) -> Protocol:
    """A training copy of a held-out text would be that essay in the model."""
    digests = essays["digest"]
    splits = []
    for split in protocol.splits:
        is_copy = digests.iloc[split.train].isin(digests.iloc[split.test]).to_numpy()
        splits.append(Split(split.name, split.train[~is_copy], split.test))
    cleaned = replace(protocol, splits=splits)
    unused = len(np.setdiff1d(protocol.trained_on, np.union1d(cleaned.trained_on, cleaned.tested)))
    copies = {"they are training copies of held-out texts": unused} if unused else {}
    return replace(cleaned, left_out=protocol.left_out | copies)


def _weaknesses(corpus: Corpus, splits: list[Split]) -> list[str]:
    warnings, shared = [], 0
    for split in splits:
        shared += np.isin(corpus.groups[split.test], corpus.groups[split.train]).sum()
        if len(unseen := np.setdiff1d(corpus.targets[split.test], corpus.targets[split.train])):
            names = some_of(corpus.labels[target] for target in unseen)
            part = f"fold {split.name}" if len(splits) > 1 else split.name
            warnings.append(
                f"With {part} held out, no training essay has the L1 "
                f"{names}. Its held-out essays count as mistakes."
            )
    if shared:
        warnings.append(
            f"{shared:,} held-out essays have an author who is in their training data too, which flatters "
            "the score. --set evaluate.scheme=new-folds keeps authors together."
        )
    return list(dict.fromkeys(warnings))


def _by_other_writers(corpus: Corpus, rows: Rows, held_out: Rows) -> Rows:
    return rows[~np.isin(corpus.groups[rows], corpus.groups[held_out])]
