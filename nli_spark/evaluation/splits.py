"""Which essays are held out from which: the corpus's own folds or splits, new folds, or whole prompts."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from nli_spark.annotate.corpus import Corpus
from nli_spark.corpus.labels import some_of
from nli_spark.corpus.trainable import MIN_WRITERS_OF_AN_L1
from nli_spark.errors import InputError
from nli_spark.progress import log
from nli_spark.settings import Scheme, Settings
from nli_spark.systems.interface import Rows, Split, grouped_splits

NO_WORDS = "they have no words"
_NOT_OF_NEW_PROMPTS = "These figures do not tell how the system does on new prompts."


@dataclass
class Protocol:
    description: str
    splits: list[Split]
    left_out: dict[str, int] = field(default_factory=dict)  # essays neither trained on nor scored, by reason
    warnings: list[str] = field(default_factory=list)

    @property
    def trained_on(self) -> Rows:
        """Every essay that some split learns from."""
        return np.unique(np.concatenate([split.train for split in self.splits]))

    def held_out(self, corpus: Corpus) -> pd.DataFrame:
        """The tested essays by number, with a `writer` and their split's name (`fold`) and `position`."""
        essays = corpus.essays.assign(writer=corpus.groups)
        return pd.concat(
            essays.iloc[split.test].assign(fold=split.name, position=position)
            for position, split in enumerate(self.splits)
        )

    def unused(self, corpus: Corpus) -> dict[str, int]:
        """The essays that were neither trained on nor scored, by reason, from reading onwards."""
        reasons = corpus.left_out | {NO_WORDS: len(corpus.empty_ids)} | self.left_out
        return {reason: count for reason, count in reasons.items() if count}

    def essays_sharing(self, values: pd.Series) -> int:
        """How many held-out essays have a value, such as a prompt, that their training essays have too."""
        return sum(int(values[split.test].dropna().isin(values[split.train]).sum()) for split in self.splits)

    def with_fewer_writers(self, corpus: Corpus, share: float, seed: int) -> "Protocol":
        """Train on a share of each L1's writers, and at least three. A larger share holds a smaller one's."""
        turn_of_group = np.random.default_rng(seed).permutation(corpus.groups.max() + 1)

        def kept(rows: Rows) -> Rows:
            turns = pd.Series(turn_of_group[corpus.groups[rows]]).groupby(corpus.targets[rows])
            allowed = np.maximum(np.ceil(share * turns.transform("nunique")), MIN_WRITERS_OF_AN_L1)
            return rows[(turns.rank(method="dense") <= allowed).to_numpy()]

        return replace(self, splits=[replace(split, train=kept(split.train)) for split in self.splits])


def choose_protocol(corpus: Corpus, settings: Settings) -> Protocol:
    """What `evaluate` holds out. Its warnings are logged."""
    folds, seed = settings.evaluate.folds, settings.seed
    if protocol := given_protocol(corpus.essays, settings.evaluate.scheme):
        if settings.new_prompts and (seen := protocol.essays_sharing(corpus.essays["prompt"])):
            protocol.warnings.append(
                f"The table fixes what is held out, and {seen:,} held-out essays have a prompt that their "
                "training essays have too. To hold out whole prompts, add --set evaluate.scheme=new-folds."
            )
        elif settings.new_prompts and corpus.essays["prompt"].isna().all():
            protocol.warnings.append(f"The essays have no prompt. {_NOT_OF_NEW_PROMPTS}")
    elif settings.new_prompts:
        protocol = _new_prompt_folds(corpus, folds, seed)
    else:
        protocol = new_folds(corpus, folds, seed)
    protocol.warnings.extend(dict.fromkeys(_weaknesses(corpus, protocol)))
    for warning in protocol.warnings:
        log.warning(warning)
    return protocol


def given_protocol(essays: pd.DataFrame, scheme: Scheme) -> Protocol | None:
    """What the `split` or the `fold` column holds out, or None where new folds are to be drawn."""
    if scheme == "auto":
        scheme = _scheme_of_columns(essays)
    if scheme == "new-folds":
        return None
    if scheme == "given-folds":
        column, needs = essays["fold"], "cross-validation needs two values"
        used = sorted(column.dropna().unique(), key=lambda name: (len(name), name))
        description = f"the corpus's own {len(used)} folds"
        tested = used
    else:
        column, needs = essays["split"], f"testing needs 'train' and {scheme!r}"
        used = ["train", "dev", scheme]
        description = f"the corpus's own {scheme} split"
        tested = [scheme]
    rows = np.arange(len(essays))
    splits = [Split(name, rows[column.isin(set(used) - {name})], rows[column == name]) for name in tested]
    if not splits or not all(len(split.train) and len(split.test) for split in splits):
        raise InputError(
            f"The `{column.name}` column has {some_of(map(repr, column.dropna().unique())) or 'no values'}, "
            f"and {needs}. Correct it, or use --set evaluate.scheme=new-folds."
        )
    protocol = Protocol(description, splits, outside(column, used))
    if unplaced := column.isna().sum():
        protocol.warnings.append(
            f"{unplaced:,} of {len(essays):,} essays have no {column.name}, "
            "and are neither trained on nor scored."
        )
    # A training copy of a held-out text would be that essay in the model.
    texts = pd.factorize(essays["digest"])[0]
    with_copies = protocol.trained_on
    protocol.splits = [_apart(texts, split) for split in protocol.splits]
    kept = np.concatenate([protocol.trained_on, *(split.test for split in protocol.splits)])
    protocol.left_out["they are training copies of held-out texts"] = len(np.setdiff1d(with_copies, kept))
    return protocol


def new_folds(corpus: Corpus, folds: int, seed: int, rows: Rows | None = None) -> Protocol:
    """Of these essays, or of all."""
    rows = np.arange(len(corpus.essays)) if rows is None else rows
    splits = grouped_splits(rows, corpus.targets, corpus.groups, folds, seed)
    has_author = corpus.essays["author"].iloc[rows].notna()
    if not has_author.any():
        return Protocol(f"{len(splits)} folds drawn essay by essay", splits)
    whose = "author's" if has_author.all() else "known author's"
    return Protocol(f"{len(splits)} folds that keep each {whose} essays together", splits)


def prompt_folds(corpus: Corpus, most_sets: int, seed: int) -> Protocol:
    """Hold out one set of prompts at a time, and its authors with it. There must be two prompts.

    Essays with no prompt count as one more prompt.
    """
    prompts, names = pd.factorize(corpus.essays["prompt"], use_na_sentinel=False)
    rows = np.arange(len(prompts))
    by_prompt = grouped_splits(rows, np.zeros_like(rows), prompts, min(len(names), most_sets), seed)
    halves = new_folds(corpus, 2, seed).splits
    splits = []
    for split in by_prompt:
        parts = [split.test]
        if len(_apart(corpus.groups, split).train) < len(split.train) / 2:
            # Most authors wrote on this prompt too, so half of them are held out at a time.
            parts = [np.intersect1d(split.test, half.test) for half in halves]
        splits += [_apart(corpus.groups, replace(split, test=part)) for part in parts if len(part)]
    authors = " and their authors" if corpus.essays["author"].notna().any() else ""
    return Protocol(f"{len(by_prompt)} folds that hold out whole prompts{authors}", splits)


def outside(column: pd.Series, used: list[str]) -> dict[str, int]:
    """Count the essays whose value in the `split` or `fold` column is none of those used, by reason."""
    reasons = "they are in the " + column[~column.isin(used)] + f" {column.name}"
    return reasons.fillna(f"they have no {column.name}").value_counts().to_dict()


def _scheme_of_columns(essays: pd.DataFrame) -> Scheme:
    """What the `split` and `fold` columns ask for. It is an error if they ask for different things."""
    split = essays["split"]
    has_fold = essays["fold"].notna()
    of_split: Scheme = "test" if (split == "test").any() else "dev" if (split == "dev").any() else "new-folds"
    if not has_fold.any():
        return of_split
    # Folds agree with a split if they divide its training essays, as TOEFL11's do.
    unfolded = ((split == "train") & ~has_fold).sum()
    folded = ((split == "test") & has_fold).sum() if (split != "test").any() else 0
    if unfolded or folded:
        raise InputError(
            f"The `split` and `fold` columns conflict: {unfolded:,} essays of the train split have no fold, "
            f"and {folded:,} essays of the test split have a fold. Say which one counts, "
            f"with --set evaluate.scheme={'dev' if of_split == 'dev' else 'test'} or "
            "--set evaluate.scheme=given-folds, or ignore both with --set evaluate.scheme=new-folds."
        )
    return "given-folds"


def _new_prompt_folds(corpus: Corpus, folds: int, seed: int) -> Protocol:
    prompts = corpus.essays["prompt"].nunique()
    if prompts < 2:
        warning = f"The essays have {'one' if prompts else 'no'} prompt, which is too few to hold any out."
        return replace(new_folds(corpus, folds, seed), warnings=[f"{warning} {_NOT_OF_NEW_PROMPTS}"])
    protocol = prompt_folds(corpus, folds, seed)
    if len(protocol.splits) > folds + 1:
        # Sets that are held out half at a time take two fits, so there are half as many.
        protocol = prompt_folds(corpus, max(2, (folds + 1) // 2), seed)
    if prompts < folds:
        protocol.warnings.append(
            f"The essays have {prompts} prompts, which is too few for {folds} folds. "
            "Each fit learns from few prompts and fewer essays, so these figures are rough, and may be low."
        )
    if without := corpus.essays["prompt"].isna().sum():
        protocol.warnings.append(
            f"{without:,} essays have no prompt, and are held out as if they shared one."
        )
    return protocol


def _apart(kinds: Rows, split: Split) -> Split:
    """Without the training essays of the same kind, such as the same writer, as a held-out one."""
    return replace(split, train=split.train[~np.isin(kinds[split.train], kinds[split.test])])


def _weaknesses(corpus: Corpus, protocol: Protocol) -> Iterator[str]:
    for split in protocol.splits:
        if len(unseen := np.setdiff1d(corpus.targets[split.test], corpus.targets[split.train])):
            part = f"fold {split.name}" if len(protocol.splits) > 1 else split.name
            names = some_of(corpus.labels[target] for target in unseen)
            yield (
                f"With {part} held out, no training essay has the L1 {names}. "
                "Its held-out essays count as mistakes."
            )
    if shared := protocol.essays_sharing(pd.Series(corpus.groups)):
        yield (
            f"{shared:,} held-out essays have an author who is in their training data too, which flatters "
            "the score. --set evaluate.scheme=new-folds keeps authors together."
        )
