"""Wall time, CPU time and peak memory of a whole process tree: Python, the JVM and its workers."""

import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psutil

_SECONDS_BETWEEN_SAMPLES = 0.25


@dataclass
class Measurement:
    seconds: float = 0.0
    cpu_seconds: float = 0.0  # as last sampled, so it misses each process's last moments
    peak_bytes: int = 0  # resident memory summed over the tree; pages that processes share count in each
    root_peak_bytes: int = 0  # of the first process alone, which for a job is the Python driver

    @property
    def peak_gb(self) -> float:
        return self.peak_bytes / 1e9

    def __str__(self) -> str:
        memory = f"{self.peak_gb:.2f} GB, of which the first process {self.root_peak_bytes / 1e9:.2f}"
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} CPU s, {memory}"


@contextmanager
def measured(pid: int | None = None) -> Iterator[Measurement]:
    """Watch a process, by default this one, and its descendants. The figures are final after the block."""
    root, result, ended = psutil.Process(pid), Measurement(), threading.Event()
    cpu_before = {process: cpu for process, (cpu, _) in _sample(root).items()}
    cpu_now = dict(cpu_before)

    def record() -> None:
        sample = _sample(root)
        cpu_now.update({process: cpu for process, (cpu, _) in sample.items()})
        result.peak_bytes = max(result.peak_bytes, sum(memory for _, memory in sample.values()))
        result.root_peak_bytes = max(result.root_peak_bytes, sample.get(root.pid, (0, 0))[1])

    def watch() -> None:
        while not ended.wait(_SECONDS_BETWEEN_SAMPLES):
            record()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    started = time.perf_counter()
    try:
        yield result
    finally:
        result.seconds = time.perf_counter() - started
        ended.set()
        watcher.join()
        record()
        result.cpu_seconds = sum(cpu_now.values()) - sum(cpu_before.values())


def measure_command(command: Sequence[Any], **popen_options: Any) -> Measurement:
    """Run a command to its end. It must succeed."""
    with (
        subprocess.Popen(list(map(str, command)), **popen_options) as process,
        measured(process.pid) as result,
    ):
        process.wait()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return result


def _sample(root: psutil.Process) -> dict[int, tuple[float, int]]:
    """CPU seconds and resident bytes by process id."""
    found = {}
    with suppress(psutil.NoSuchProcess):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                found[process.pid] = (times.user + times.system, process.memory_info().rss)
    return found
