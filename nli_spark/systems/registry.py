"""The systems by name. Each is imported only when it is asked for."""

import importlib
from typing import Any

from nli_spark.runtime.settings import SystemName
from nli_spark.systems.interface import Classifier, System

SYSTEMS: dict[SystemName, tuple[str, str, str]] = {
    "cross-entropy": ("cross_entropy", "CrossEntropySystem", "CrossEntropyClassifier"),
    "stacked": ("stacked", "StackedSystem", "StackedClassifier"),
    "tfidf": ("tfidf", "TfidfSystem", "TfidfClassifier"),
    "ensemble": ("ensemble", "EnsembleSystem", "EnsembleClassifier"),
}


def system_class(name: SystemName) -> type[System]:
    module, system, _ = SYSTEMS[name]
    return _imported(module, system)


def classifier_class(name: SystemName) -> type[Classifier]:
    module, _, classifier = SYSTEMS[name]
    return _imported(module, classifier)


def _imported(module: str, name: str) -> Any:
    return getattr(importlib.import_module(f"nli_spark.systems.{module}"), name)
