import functools

import numpy as np
import pytest

from nli_spark.annotate.corpus import load_corpus
from nli_spark.features.streams import Family
from nli_spark.systems.cross_entropy.system import CrossEntropySystem
from nli_spark.systems.interface import Split
from tests.invented import saved
from tests.systems.cross_entropy.rebuilt import awkward_essays, entropy, rebuilt_model

FAMILIES = [Family("characters", 6, True), Family("tokens", 3, True), Family("suffixes4", 3, True)]


def test_each_entropy_is_that_of_models_rebuilt_without_the_author_and_the_held_out_essays(
    settings, cache, runner, tmp_path
):
    changes = {"essays.path": str(saved(awkward_essays(), tmp_path)), "annotate.tagger": "none"}
    settings = settings.changed(changes)
    corpus = load_corpus(settings, cache, runner, frozenset({"tokens"}))
    texts = corpus.annotated["tokens"].to_pylist()
    rows = np.arange(24)
    # The second split divides authors, as a corpus's own folds may.
    splits = [Split("", rows[~held], rows[held]) for held in (rows % 8 >= 6, rows % 8 == 5)]
    writers = np.where(rows < 4, 0, rows // 2)

    @functools.cache
    def model(members, family):
        return rebuilt_model([texts[row] for row in members], family)

    def expected(row, split, family):
        others = [other for other in split.train if row in split.test or writers[other] != writers[row]]
        by_l1 = [tuple(other for other in others if other // 8 == l1) for l1 in range(3)]
        return [entropy(texts[row], model(members, family), family) for members in [*by_l1, tuple(others)]]

    found = CrossEntropySystem(settings, cache, runner, corpus).entropies(splits)
    for family in FAMILIES:
        for split, entropies in zip(splits, found[family], strict=True):
            wanted = [expected(row, split, family) for row in rows]
            assert entropies == pytest.approx(np.array(wanted), abs=1e-4)
