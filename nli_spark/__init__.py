"""Native language identification on Spark. docs/api.md describes these names."""

import importlib
from typing import TYPE_CHECKING, Any

from nli_spark.runtime.errors import NliSparkError

if TYPE_CHECKING:
    from nli_spark.api import NliModel, load, train

__version__ = "0.1.0"
__all__ = ["NliModel", "NliSparkError", "__version__", "load", "train"]


def __getattr__(name: str) -> Any:
    # Every Spark worker imports this package, and none of them needs the API.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("nli_spark.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
