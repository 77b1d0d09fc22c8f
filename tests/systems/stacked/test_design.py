import logging
from typing import get_args

import pytest

from nli_spark.corpus.schema import Layer
from nli_spark.errors import SettingsError
from nli_spark.features.sparse.sentences import FeatureSet
from nli_spark.progress import log
from nli_spark.settings import Settings, with_config
from nli_spark.settings.systems import StackedSettings
from nli_spark.systems.stacked.system import StackedSystem, usable_features

TOKENS = frozenset({"tokens"})
# The paper's Table 1.
STACKED_1 = {
    "characters": 8,
    "words": 4,
    "lemmas": 4,
    "coarse-tags": 4,
    "tag-lemmas": 4,
    "function-words": 3,
    "linear-dependencies": 4,
    "hierarchical-dependencies": 4,
    "head-dependents": 1,
}
SECOND = {"function-words", "head-dependents"}


def features_of(config):
    return usable_features(with_config(Settings(), config).stacked, frozenset(get_args(Layer)))


@pytest.mark.parametrize(
    ("config", "architecture", "left_out"),
    [
        ("stacked1", "stacked", set()),
        ("stacked2", "stacked", SECOND),
        ("not-stacked1", "not-stacked", set()),
        ("not-stacked2", "not-stacked", SECOND),
        ("no-lexical", "stacked", {"characters", "words"}),
        ("no-syntax", "stacked", {"linear-dependencies", "hierarchical-dependencies", "head-dependents"}),
        ("average", "average", set()),
        ("vote", "vote", set()),
    ],
)
def test_the_configurations_are_the_papers(config, architecture, left_out):
    features = features_of(f"cimino-{config}")
    orders = {name: order for name, order in STACKED_1.items() if name not in left_out}
    assert with_config(Settings(), f"cimino-{config}").stacked.architecture == architecture
    assert features.of_sentences == FeatureSet(orders, ["lengths"])
    if architecture in ("stacked", "not-stacked"):
        assert features == FeatureSet(orders | {"prompt": 1}, ["lengths", "type-token-ratios"])


def test_the_unigram_baseline_has_single_words_and_needs_no_tagger():
    assert features_of("unigram") == FeatureSet({"words": 1}, [])
    assert StackedSystem.layers(with_config(Settings(), "unigram")) == TOKENS


def test_features_without_their_layers_are_left_out_with_a_notice(caplog, monkeypatch):
    monkeypatch.setattr(log, "handlers", [caplog.handler])
    with caplog.at_level(logging.INFO, log.name):
        features = usable_features(StackedSettings(), TOKENS | {"lemmas"})
    assert list(features.orders) == ["characters", "words", "lemmas"]
    assert "coarse-tags, hierarchical-dependencies, linear-dependencies, tag-lemmas" in caplog.text


@pytest.mark.parametrize("features", [["lemmas"], ["prompt"]])
def test_a_classifier_with_nothing_to_learn_from_is_refused(features):
    with pytest.raises(SettingsError, match="none is left for the stacked architecture"):
        usable_features(StackedSettings(features=features), TOKENS)
