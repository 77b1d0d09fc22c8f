"""KenLM in one process: loading models, and scoring texts with them."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.corpus.compression import KENLM_BINARY_START, READ_ERRORS, open_unpacked
from nli_spark.errors import ModelError, SetupError, python_command
from nli_spark.lm.arpa import LOWEST_LOG10, Lines, arpa_text, open_model, repair_arpa
from nli_spark.lm.symbols import Sentences, TokenScores, position_offsets
from nli_spark.storage.fingerprints import checksum
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

if TYPE_CHECKING:
    import kenlm

Work = Callable[["KenlmModels", pa.RecordBatch], pa.RecordBatch]  # a step that needs the models
_INSTALL = python_command("nli_spark.install_kenlm")
_ORDER_TOO_HIGH = re.compile(r"has order (\d+) but KenLM was compiled to support up to (\d+)")


class KenlmModels:
    """KenLM's models by their files, each loaded on first use.

    On the driver they are read from those files. A pickled model holds only its path, so a worker is
    `shipped` each file's content, or for a large binary one its name among the files that Spark hands out.
    """

    def __init__(self, shipped: Mapping[Location, bytes | str] | None = None) -> None:
        self._shipped = dict(shipped or {})
        self._loaded: dict[Location, kenlm.Model] = {}
        self._loading = threading.Lock()

    def __getitem__(self, file: Location) -> kenlm.Model:
        with self._loading:
            if file not in self._loaded:
                self._loaded[file] = self._load(file)
        return self._loaded[file]

    def _load(self, file: Location) -> kenlm.Model:
        shipped = self._shipped.get(file)
        if isinstance(shipped, bytes):
            return load_model(shipped, str(file))
        if shipped:
            from pyspark import SparkFiles

            return load_file(Path(SparkFiles.get(shipped)), str(file))
        with file.reading() as path:
            return load_file(path, str(file))

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return KenlmModels, (self._shipped,)


def require_loadable(order: int) -> None:
    """Refuse an order that the installed KenLM cannot load. Call it before any counting."""
    load_model(arpa_text([Lines(1, 3, b"0\t<s>\n-1\t</s>\n-1\t<unk>\n")], order), "A trial model")


def load_model(content: bytes, name: str) -> kenlm.Model:
    """As `load_file`, from a file's content."""
    with tempfile.NamedTemporaryFile(prefix="nli-spark-", suffix=".arpa") as file:
        file.write(content)
        file.flush()
        return load_file(Path(file.name), name)


def load_file(path: Path, name: str) -> kenlm.Model:
    """Map a binary model of KenLM's, or read an ARPA file. Either may be compressed. `name` is for errors."""
    if model := _try_loading(path):
        return model
    # Only now, since a repair takes longer than loading.
    with tempfile.NamedTemporaryFile(prefix="nli-spark-") as copy:
        _write_loadable(path, Path(copy.name), name)
        if model := _try_loading(Path(copy.name)):
            return model
    if is_binary_file(path):
        raise ModelError(
            f"{name} is a binary model that this KenLM cannot load: it is cut short, or from another version "
            "or kind of machine. Copy it again, or give its ARPA file."
        )
    raise ModelError(
        f"{name} is no ARPA model that KenLM can load: it needs <s> and </s>, and each n-gram's words and "
        "context among its shorter n-grams. Build it again."
    )


def checked_model(cache: StageCache, file: Location) -> Location:
    """A user's model in the form that ours have: the file itself if it is plain binary, or a cached copy."""

    def check(folder: Location) -> str | None:
        with file.reading() as source:
            is_binary = is_binary_file(source)
            if is_binary and _try_loading(source):
                return None
            name = "background.binary" if is_binary else "background.arpa"
            with (folder / name).writing() as copy:
                _write_loadable(source, copy, str(file))
                if is_binary:
                    load_file(copy, str(file))
        return name

    stage = cache.stage("Checking a language model", checksum(file), check)
    return stage.folder / stage.details if stage.details else file


def is_binary_file(path: Path) -> bool:
    """Whether it is a binary model of KenLM's, compressed or not."""
    try:
        with open_unpacked(path) as content:
            return content.read(len(KENLM_BINARY_START)) == KENLM_BINARY_START
    except READ_ERRORS:  # The reader of ARPA files names the cause.
        return False


def score(models: Sequence[kenlm.Model], texts: pa.Array) -> TokenScores:
    """Score a list<list<string>> array of escaped symbols under each model."""
    sentences = Sentences.encode(pc.list_flatten(texts))
    lines = as_lines(sentences)
    log10 = np.empty((len(models), sentences.positions), np.float32)
    unknown = np.empty(log10.shape, bool)
    for row, model in enumerate(models):
        scores = map(itemgetter(0), chain.from_iterable(map(model.full_scores, lines)))
        log10[row] = np.fromiter(scores, np.float64, sentences.positions)
        unknown[row] = sentences.by_position(are_unknown(model, sentences.symbols), False)
    return TokenScores(log10, unknown, position_offsets(texts))


def line_scores(model: kenlm.Model, lines: list[bytes]) -> NDArray[np.float64]:
    """Each line's log10 by KenLM's own sum, in half the time of `score` (benchmarks/lm_scorers.py)."""
    # A loop of Python's own lets other threads run, as KenLM never gives up Python's lock.
    scores = np.array([model.score(line) for line in lines], np.float64)
    for impossible in np.flatnonzero(np.isinf(scores)):
        scores[impossible] = sum(max(word[0], LOWEST_LOG10) for word in model.full_scores(lines[impossible]))
    return scores


def as_lines(sentences: Sentences) -> list[bytes]:
    """The sentences as KenLM takes them."""
    lines = pc.binary_join(sentences.decode(), pa.scalar(" ", pa.large_string()))
    return lines.cast(pa.large_binary()).to_pylist()


def are_unknown(model: kenlm.Model, symbols: pa.Array) -> NDArray[np.bool_]:
    return np.array([symbol not in model for symbol in symbols.cast(pa.large_binary()).to_pylist()], bool)


def _write_loadable(source: Path, target: Path, name: str) -> None:
    """Unpack a binary model, or repair an ARPA file."""
    if is_binary_file(source):
        with open_model(source, name) as content, target.open("wb") as unpacked:
            shutil.copyfileobj(content, unpacked)
    else:
        require_loadable(repair_arpa(source, target, name))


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
