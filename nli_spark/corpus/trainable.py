"""Whether essays are enough to learn from, and not too many. `inspect` foresees what stops training."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from nli_spark.corpus.labels import shown, some_of
from nli_spark.corpus.schema import UNDETERMINED
from nli_spark.errors import InputError
from nli_spark.spark.runner import machine_memory

# One to hold out, one to leave out in training, and one to learn from.
MIN_WRITERS_OF_AN_L1 = 3
_MOST_L1S_OF_A_TINY_CORPUS = 10


def obstacles(described: pd.DataFrame) -> Iterator[str]:
    """Why essays with `l1`, `author`, `words` and `digest` cannot be trained on, as in "has ..."."""
    essays = described[described["words"] > 0].reset_index(drop=True)
    names = sorted(set(described["l1"]))
    if len(names) < 2:
        yield f"has essays of {some_of(map(shown, names)) or 'no L1'} alone. Give two L1s or more."
        return
    if UNDETERMINED in names:
        yield (
            f"has the L1 {UNDETERMINED!r}, which is our word for no answer. "
            "Rename it with --rename-l1s, or leave it out with --drop-l1s."
        )
    if len(names) > max(len(essays) / 2, _MOST_L1S_OF_A_TINY_CORPUS):
        # These may be essays, which stay out of messages.
        yield f"has {len(names):,} L1s in {len(essays):,} essays. Check its l1 column."
        return
    writers = pd.Series(writer_groups(essays)).groupby(essays["l1"]).nunique().reindex(names, fill_value=0)
    if len(few := writers[writers < MIN_WRITERS_OF_AN_L1]):
        listed = some_of(f"{shown(str(name))} ({count})" for name, count in few.items())
        yield (
            f"has too few essays for {listed}. "
            f"An L1 needs {MIN_WRITERS_OF_AN_L1} different texts by different authors. Add essays, or leave "
            "it out with --drop-l1s NAME or --min-essays 10."
        )


def writer_groups(essays: pd.DataFrame) -> NDArray[np.int64]:
    """Number the sets of essays that a shared author or a shared text ties together."""
    count = len(essays)
    texts, _ = pd.factorize(essays["digest"])
    authors, _ = pd.factorize(essays["author"])
    known = np.flatnonzero(authors >= 0)
    # A graph of texts, then authors, with an edge for each essay whose author is known.
    edges = coo_array((np.ones(len(known)), (texts[known], count + authors[known])), shape=(2 * count,) * 2)
    _, component = connected_components(edges, directed=False)
    return pd.factorize(component[texts])[0].astype(np.int64)


def require_memory(needed_bytes: float, work: str, remedy: str) -> None:
    """Refuse work that the kernel would kill. `remedy` is a sentence that names the setting to change."""
    if needed_bytes > (memory := machine_memory()):
        raise InputError(
            f"{work} would take about {needed_bytes / 1e9:,.1f} GB of memory, and this machine has "
            f"{memory / 1e9:,.1f} GB. {remedy}"
        )
