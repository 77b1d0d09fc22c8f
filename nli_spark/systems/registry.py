"""The systems by name. Each is imported only when it is asked for.

A system is registered by its name in `SystemName`. Its package has that name, with `SYSTEM` in system.py
and `CLASSIFIER` in classifier.py.
"""

import importlib
from typing import Any, get_args

from nli_spark.settings import SystemName
from nli_spark.systems.interface import Classifier, System

SYSTEMS: tuple[SystemName, ...] = get_args(SystemName)


def system_class(name: SystemName) -> type[System]:
    return _module(name, "system").SYSTEM


def classifier_class(name: SystemName) -> type[Classifier]:
    return _module(name, "classifier").CLASSIFIER


def _module(name: SystemName, part: str) -> Any:
    return importlib.import_module(f"nli_spark.systems.{name.replace('-', '_')}.{part}")
