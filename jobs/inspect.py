"""spark-submit jobs/inspect.py --help"""

import importlib
import sys
from pathlib import Path

# Python looks in a script's folder first, so for every job this file hides the standard library's `inspect`.
sys.path[:] = [folder for folder in sys.path if Path(folder).resolve() != Path(__file__).resolve().parent]

if __name__ == "inspect":
    del sys.modules["inspect"]
    importlib.import_module("inspect")
elif __name__ == "__main__":
    from nli_spark.cli import run_job

    run_job("inspect")
