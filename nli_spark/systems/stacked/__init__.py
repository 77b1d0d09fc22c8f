"""The stacked sentence-document classifier of Cimino and Dell'Orletta (2017)."""

from nli_spark.systems.stacked.classifier import StackedClassifier
from nli_spark.systems.stacked.system import StackedSystem

__all__ = ["StackedClassifier", "StackedSystem"]
