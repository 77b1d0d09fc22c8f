"""Objects that every Python worker needs, such as models: broadcast as content, loaded once in each."""

import pickle
import uuid
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from pyspark import cloudpickle
from pyspark.sql import SparkSession

from nli_spark.spark import jvm

Loaded = TypeVar("Loaded")

# One object for each role, so that a long-lived worker does not keep every model that it ever saw.
_loaded_by_role: dict[str, tuple[str, Any]] = {}


class _Pickled:
    """Spark Connect has no broadcast, so the content travels with each task, and is unpacked on demand."""

    def __init__(self, content: Any) -> None:
        self._bytes = cloudpickle.dumps(content)

    @property
    def value(self) -> Any:
        return pickle.loads(self._bytes)


class Shipped(Generic[Loaded]):
    """Capture it in a UDF and call `get` there. A later shipment in the same role unloads this one."""

    def __init__(self, spark: SparkSession, role: str, content: Any, load: Callable[[Any], Loaded]) -> None:
        self._role = role
        self._identity = uuid.uuid4().hex
        self._content = _Pickled(content) if jvm.is_connect(spark) else spark.sparkContext.broadcast(content)
        self._load = load

    def get(self) -> Loaded:
        if _loaded_by_role.get(self._role, (None,))[0] != self._identity:
            _loaded_by_role.pop(self._role, None)
            _loaded_by_role[self._role] = (self._identity, self._load(self._content.value))
        return _loaded_by_role[self._role][1]
