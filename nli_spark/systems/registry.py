# MOVED
from nli_spark.systems.interface import SYSTEMS, classifier_class, system_class  # noqa: F401
