"""Objects that every Python worker needs, such as models: broadcast once, and loaded once in each."""

import pickle
import re
import uuid
from collections.abc import Callable
from typing import Any, TypeVar

from pyspark import cloudpickle
from pyspark.sql import SparkSession

from nli_spark.errors import SetupError
from nli_spark.spark import jvm

Content = TypeVar("Content")

_CONNECT_LIMIT = "spark.connect.grpc.maxInboundMessageSize"
_BYTES_OF_UNIT = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}
# One object for each role, so that a long-lived worker does not keep every model that it ever saw.
_loaded_by_role: dict[str, tuple[str, Any]] = {}


def ship(spark: SparkSession, role: str, content: Content) -> Callable[[], Content]:
    """A function for a task to call, which gives it `content`. A later shipment in this role unloads it."""
    identity, pickled = uuid.uuid4().hex, cloudpickle.dumps(content)
    if jvm.is_connect(spark):
        _require_one_message(len(pickled), spark.conf.get(_CONNECT_LIMIT, None))
        return lambda: _loaded(role, identity, lambda: pickled)
    broadcast = spark.sparkContext.broadcast(pickled)
    return lambda: _loaded(role, identity, lambda: broadcast.value)


def _loaded(role: str, identity: str, pickled: Callable[[], bytes]) -> Any:
    if _loaded_by_role.get(role, (None,))[0] != identity:
        _loaded_by_role.pop(role, None)
        _loaded_by_role[role] = identity, pickle.loads(pickled())
    return _loaded_by_role[role][1]


def _require_one_message(size: int, server_limit: str | None) -> None:
    """Spark Connect has no broadcast, so the content travels inside the query."""
    number, unit = re.findall(r"(\d+)([kmg]?)", (server_limit or "128m").lower())[0]
    limit = int(number) * _BYTES_OF_UNIT[unit]
    if size > limit:
        raise SetupError(
            f"The model takes {size / 2**20:,.1f} MB, and a message to this Spark Connect server at most "
            f"{limit / 2**20:,.1f} MB. Use a classic Spark session, or the predict job."
        )
