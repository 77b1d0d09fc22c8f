"""Steps that run side by side on the driver."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, as_completed
from typing import Any, TypeVar

First = TypeVar("First")
Second = TypeVar("Second")


def run_together(first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    """The results of both steps. A failure of either is raised at once, with no wait for the other."""
    futures = _started(first), _started(second)
    for future in as_completed(futures):
        future.result()
    return futures[0].result(), futures[1].result()


def _started(step: Callable[[], Any]) -> "Future[Any]":
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(step())
        except BaseException as error:
            future.set_exception(error)

    # Not a ThreadPoolExecutor, whose threads a failed or interrupted job would wait for at its exit.
    threading.Thread(target=run, daemon=True).start()
    return future
