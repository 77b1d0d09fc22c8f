"""A job under a bare spark-submit, whose JVM has started Python and has passed it the flags."""

import os
import signal
import threading
import time
from collections.abc import Sequence

from nli_spark.errors import SetupError

_SECONDS_BETWEEN_LOOKS = 0.5
# What Java makes of a character's bytes, where its locale has only ASCII.
_GARBLED = ("??", "\ufffd")


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def end_with_spark_submit() -> None:
    """A signal to spark-submit ends only its JVM, and a driver that lived on would keep its locks."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def check_locale(arguments: Sequence[str], paths: Sequence[str]) -> None:
    """Refuse flags that the JVM has garbled, and paths that it would."""
    garbled = [word for word in arguments if any(mark in word for mark in _GARBLED)]
    if not (doubtful := [*garbled, *(path for path in paths if not path.isascii())]):
        return
    from nli_spark.spark import jvm

    if jvm.connect().java.lang.System.getProperty("sun.jnu.encoding") in ("ANSI_X3.4-1968", "US-ASCII"):
        raise SetupError(
            f"spark-submit runs in a locale that has only ASCII, and cannot handle {doubtful[0]}. "
            "Put LC_ALL=C.UTF-8 before the command."
        )
