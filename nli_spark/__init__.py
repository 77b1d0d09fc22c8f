"""Native language identification on Spark. docs/api.md describes these names."""

import importlib
from typing import TYPE_CHECKING, Any

from nli_spark.errors import NliSparkError
from nli_spark.storage.scratch import give_libraries_a_cache

if TYPE_CHECKING:
    from nli_spark.api.classifier import NliClassifier
    from nli_spark.api.spark_model import NliModel, load, train

__version__ = "0.3.0"
__all__ = ["NliClassifier", "NliModel", "NliSparkError", "__version__", "load", "train"]

give_libraries_a_cache()


def __getattr__(name: str) -> Any:
    # Every command and every Spark worker imports this package, and none of them needs the API.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "classifier" if name == "NliClassifier" else "spark_model"
    return getattr(importlib.import_module(f"nli_spark.api.{module}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
