"""KenLM in one process: loading models, and scoring texts with them."""

from __future__ import annotations

import os
import re
import tempfile
import threading
from collections.abc import Mapping, Sequence
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.model_files import is_binary_file
from nli_spark.errors import ModelError, SetupError, python_command
from nli_spark.lm.arpa import headings
from nli_spark.lm.mending import mend_arpa
from nli_spark.lm.symbols import END
from nli_spark.lm.token_scores import TokenScores
from nli_spark.lm.vocabulary import Sentences
from nli_spark.storage.location import Location

if TYPE_CHECKING:
    import kenlm

_INSTALL = python_command("nli_spark.install_kenlm")
_ORDER_TOO_HIGH = re.compile(r"has order (\d+) but KenLM was compiled to support up to (\d+)")


class KenlmModels:
    """KenLM's models by their files, each loaded on first use.

    On the driver they are read from those files. A worker is given their `contents`, since a pickled
    model holds only its path, or for large binary ones the names of the files that were `added` to Spark.
    """

    def __init__(
        self, contents: Mapping[Location, bytes] | None = None, added: Mapping[Location, str] | None = None
    ) -> None:
        self._contents = dict(contents or {})
        self._added = dict(added or {})
        self._loaded: dict[Location, kenlm.Model] = {}
        self._loading = threading.Lock()

    def __getitem__(self, file: Location) -> kenlm.Model:
        with self._loading:
            if file not in self._loaded:
                self._loaded[file] = self._load(file)
        return self._loaded[file]

    def _load(self, file: Location) -> kenlm.Model:
        if file in self._contents:
            return load_model(self._contents[file], str(file))
        if file in self._added:
            from pyspark import SparkFiles

            return load_file(Path(SparkFiles.get(self._added[file])), str(file))
        with file.reading() as path:
            return load_file(path, str(file))

    def __reduce__(self) -> tuple[type, tuple[dict[Location, bytes], dict[Location, str]]]:
        return KenlmModels, (self._contents, self._added)


def require_loadable(order: int) -> None:
    """Refuse an order that the installed KenLM cannot load. Call it before any counting."""
    first, *others = headings([3] + [0] * (order - 1))
    load_model(first + b"0\t<s>\n-1\t</s>\n-1\t<unk>\n" + b"".join(others), "A trial model")


def load_model(content: bytes, name: str) -> kenlm.Model:
    """As `load_file`, from a file's content."""
    with tempfile.NamedTemporaryFile(prefix="nli-spark-", suffix=".arpa") as file:
        file.write(content)
        file.flush()
        return load_file(Path(file.name), name)


def load_file(path: Path, name: str) -> kenlm.Model:
    """Map a binary model of KenLM's, or read an ARPA file, which may be compressed. `name` is for errors."""
    if model := _try_loading(path):
        return model
    if is_binary_file(path):
        raise ModelError(
            f"{name} is a binary model that this KenLM cannot load: it is cut short, or from another version "
            "or kind of machine. Copy it again, or give its ARPA file."
        )
    # Only now, since mending takes longer than loading.
    with tempfile.NamedTemporaryFile(prefix="nli-spark-", suffix=".arpa") as mended:
        mend_arpa(path, Path(mended.name), name)
        if model := _try_loading(Path(mended.name)):
            return model
    raise ModelError(
        f"{name} is no ARPA model that KenLM can load: it needs <s> and </s>, and each n-gram's words and "
        "context among its shorter n-grams. Build it again."
    )


def _try_loading(path: Path) -> kenlm.Model | None:
    """None if KenLM refuses the file. Its own message quotes the model's words, which may be an essay's."""
    try:
        import kenlm
    except ImportError:  # pip alone cannot build it on Python 3.13
        raise SetupError(f"This step needs KenLM, which is not installed. Run `{_INSTALL}`.") from None

    config = kenlm.Config()
    config.show_progress = False
    config.arpa_complain = kenlm.ARPALoadComplain.NONE
    try:
        return kenlm.Model(os.fsencode(path), config)
    # A message that quotes bytes which are not UTF-8 comes as a UnicodeError.
    except (OSError, UnicodeError) as error:
        if too_high := _ORDER_TOO_HIGH.search(str(error)):
            raise SetupError(
                f"A model of order {too_high[1]} is needed, and the installed KenLM loads orders up to "
                f"{too_high[2]}. Use a lower order, or rebuild it with `{_INSTALL}`."
            ) from None
        return None


def score(models: Sequence[kenlm.Model], texts: pa.Array) -> TokenScores:
    """Score a list<list<string>> array of escaped symbols under each model."""
    sentences = texts.flatten()
    encoded = Sentences.encode(sentences)
    lines = pc.binary_join(sentences, pa.scalar(" ", sentences.type.value_type)).cast(pa.large_binary())
    lines, symbols = lines.to_pylist(), encoded.symbols.cast(pa.large_binary()).to_pylist()
    sentence_ends = np.cumsum(encoded.lengths + 1, dtype=np.int64)
    symbols.append(END.encode())
    symbol_at = np.insert(encoded.indices.astype(np.intp), np.cumsum(encoded.lengths), len(symbols) - 1)
    log10 = np.empty((len(models), encoded.positions), np.float32)
    unknown = np.empty(log10.shape, bool)
    for row, model in enumerate(models):
        # `full_scores`, because `score` gives only a sum, and that in single precision.
        scores = map(itemgetter(0), chain.from_iterable(map(model.full_scores, lines)))
        log10[row] = np.fromiter(scores, np.float64, encoded.positions)
        is_known = np.fromiter(map(model.__contains__, symbols), bool, len(symbols))
        unknown[row] = (~is_known)[symbol_at]
    text_ends = np.cumsum(pc.list_value_length(texts).fill_null(0).to_numpy(), dtype=np.int64)
    return TokenScores(log10, unknown, np.append(0, sentence_ends)[np.append(0, text_ends)])
