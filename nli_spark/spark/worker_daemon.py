"""The process that Spark forks its Python workers from, in place of `pyspark.daemon`.

Spark puts its own jar and zip files on a worker's path. Python then compiles PySpark again in each worker,
and reads the archives' tables of contents again for each task, which is most of what a small task costs.
"""

import gc
import importlib
import importlib.machinery
import sys
from contextlib import suppress

# Imported once, before the fork, and not once in each worker.
_PRELOADED = ("pandas", "pyarrow", "pyarrow.compute", "numba", "pyspark.sql.pandas.serializers")


def needless_archives(path: list[str]) -> list[str]:
    """Spark's own archives, where pip has installed that very Spark as plain files too."""
    folders = [entry for entry in path if not entry.endswith((".zip", ".jar"))]
    installed = importlib.machinery.PathFinder.find_spec("pyspark", folders)
    homes = tuple(f"{home}/" for home in installed.submodule_search_locations or []) if installed else ()
    return [entry for entry in path if entry not in folders and entry.startswith(homes)]


def main() -> None:
    for archive in needless_archives(sys.path):
        sys.path.remove(archive)
        sys.path_importer_cache.pop(archive, None)
    for module in _PRELOADED:
        # Spark's modules move between its releases, and a worker does not depend on this.
        with suppress(ImportError):
            importlib.import_module(module)
    daemon = importlib.import_module("pyspark.daemon")
    # A worker collects garbage after each task, and need not walk these modules every time.
    gc.freeze()
    daemon.manager()


if __name__ == "__main__":
    main()
