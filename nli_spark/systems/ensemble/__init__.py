"""The default system: kernel ridge on characters and on words, and language models, combined out of fold."""

from nli_spark.systems.ensemble.classifier import EnsembleClassifier
from nli_spark.systems.ensemble.system import EnsembleSystem

__all__ = ["EnsembleClassifier", "EnsembleSystem"]
