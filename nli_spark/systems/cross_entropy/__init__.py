"""The system of Kríž, Holub and Pecina (2015): an SVM on a few dozen language-model scores."""

from nli_spark.systems.cross_entropy.classifier import CrossEntropyClassifier
from nli_spark.systems.cross_entropy.system import CrossEntropySystem

__all__ = ["CrossEntropyClassifier", "CrossEntropySystem"]
