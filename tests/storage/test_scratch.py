import os
import shutil
import subprocess
import sys
from pathlib import Path

from nli_spark.storage.location import PACKAGE_FOLDER
from tests.processes import finished

NOBODY = 65534
HOLD_A_SCRATCH = """
from nli_spark.storage.scratch import scratch_folder
(scratch_folder() / "essay.txt").write_text("private")
print(scratch_folder(), flush=True)
input()
"""
FIND_THE_CACHE = """
import numba, nli_spark.features.sparse.counts as hashing
loops = [loop for loop in vars(hashing).values() if isinstance(loop, numba.core.dispatcher.Dispatcher)]
print(hashing.__file__, loops[0].stats.cache_path)
"""


def test_a_killed_runs_scratch_is_private_and_goes_with_the_next_run(tmp_path):
    def start():
        run = subprocess.Popen(
            [sys.executable, "-c", HOLD_A_SCRATCH],
            env={**os.environ, "TMPDIR": str(tmp_path)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return run, Path(run.stdout.readline().strip())

    (killed, left), (living, in_use) = start(), start()
    killed.kill()
    killed.communicate()
    assert (left / "essay.txt").exists() and left.stat().st_mode & 0o777 == 0o700
    later, _ = start()
    assert not left.exists() and (in_use / "essay.txt").exists()
    for run in living, later:
        run.communicate("\n")
    assert list(tmp_path.iterdir()) == []


def test_a_user_with_no_home_can_use_a_read_only_install(tmp_path):
    install, temporary = tmp_path / "install", tmp_path / "temporary"
    shutil.copytree(PACKAGE_FOLDER, install / "nli_spark", ignore=shutil.ignore_patterns("__pycache__"))
    temporary.mkdir()
    temporary.chmod(0o777)
    folders = [path for path in install.rglob("*") if path.is_dir()]
    for folder in folders:
        folder.chmod(0o555)
    # Root may write anywhere. Nobody may not, and keeps only the right to read root's Python.
    reading = [f"--{kind}-caps=+dac_read_search" for kind in ("inh", "ambient")]
    unprivileged = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *reading]
    variables = {"HOME": "/nonexistent", "TMPDIR": str(temporary), "PYTHONPATH": str(install)}
    try:
        command = [*(unprivileged if os.geteuid() == 0 else []), sys.executable, "-P", "-c", FIND_THE_CACHE]
        source, cache = finished(command, env={"PATH": os.environ["PATH"], **variables}).stdout.split()
    finally:
        for folder in folders:
            folder.chmod(0o755)
    assert source.startswith(str(install)) and cache.startswith(f"{temporary}/nli-spark-cache-")
