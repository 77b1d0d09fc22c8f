"""How probable a user's lines or documents are under some models, counted as KenLM's `query` counts it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.corpus.background.sources import first_bytes, unpacked_bytes
from nli_spark.corpus.compression import KENLM_BINARY_START
from nli_spark.errors import ModelError
from nli_spark.lm.loading import KenlmModels, are_unknown, as_lines, checked_model, line_scores
from nli_spark.lm.shuffle import resized, tasks_share_disk
from nli_spark.lm.tokenization import Tokenization
from nli_spark.progress import progress
from nli_spark.settings import ScoreLmSettings
from nli_spark.spark.runner import Runner, machine_memory
from nli_spark.storage.location import Location
from nli_spark.storage.parts import write_parts
from nli_spark.storage.stages import StageCache

Floats = NDArray[np.float64]

_COUNTS = ("sentences", "tokens", "unknown_tokens")
_BATCH_BYTES = 4 << 20  # Each distinct word of a batch is looked up once, and a larger one leaves the cache.
_WHOLE_BYTES_ON_A_CLUSTER = 256 << 20


@dataclass(frozen=True)
class PerplexityScorer:
    tokenization: Tokenization
    files: dict[str, Location]  # by the name that the user gave
    keep_text: bool

    @property
    def schema(self) -> pa.Schema:
        texts = {"id": pa.string(), "line": pa.int64()} | ({"text": pa.string()} if self.keep_text else {})
        figures = dict.fromkeys(("log10_probability", "perplexity"), pa.float64())
        return pa.schema(texts | dict.fromkeys(_COUNTS, pa.int64()) | figures | {"model": pa.string()})

    def score(self, models: KenlmModels, texts: pa.RecordBatch) -> pa.RecordBatch:
        """A row of `schema` for each model and each row of id, line and text."""
        encoded, rows = self.tokenization.sentences(texts)
        lines, size = as_lines(encoded), len(texts)
        sentences = np.bincount(rows, minlength=size)
        tokens = np.bincount(rows, encoded.lengths, size).astype(np.int64)
        kept = [texts[name] for name in ("id", "line", "text") if name in self.schema.names]
        by_model = []
        for name, file in self.files.items():
            model = models[file]
            log10 = np.bincount(rows, line_scores(model, lines), size).astype(np.float64)
            unknown_places = np.flatnonzero(are_unknown(model, encoded.symbols).take(encoded.indices))
            unknown = np.diff(np.searchsorted(unknown_places, np.cumsum(tokens)), prepend=0)
            with np.errstate(over="ignore"):
                perplexity = pa.array(10 ** (-log10 / (tokens + sentences).clip(min=1)), mask=sentences == 0)
            scores = [sentences, tokens, unknown, log10, perplexity, pa.repeat(name, size)]
            by_model.append(pa.record_batch([*kept, *scores], schema=self.schema))
        return pa.concat_batches(by_model)

    def sums(self, scores: pa.RecordBatch) -> Floats:
        """Models x figures: the number of texts, _COUNTS and the log-probability of some rows of scores."""
        model = pc.index_in(scores["model"], pa.array(self.files)).to_numpy()
        terms = [None, *(scores[name].to_numpy() for name in (*_COUNTS, "log10_probability"))]
        return np.column_stack([np.bincount(model, own, len(self.files)) for own in terms])

    def summaries(self, sums: Iterable[Floats]) -> list[dict[str, Any]]:
        """Each model's figures in all. Unknown words and each </s> count towards the perplexity."""
        found = []
        for name, (*counts, log10) in zip(self.files, np.sum(list(sums), axis=0).tolist(), strict=True):
            totals = dict(zip(("texts", *_COUNTS), map(int, counts), strict=True))
            predicted = totals["tokens"] + totals["sentences"]
            perplexity = 10 ** (-log10 / predicted) if predicted else None
            found.append({"model": name, **totals, "log10_probability": log10, "perplexity": perplexity})
        return found

    def streams(self, texts: pa.RecordBatch) -> dict[str, pa.Array]:
        """All the sentences as one text, for cutting a model down to them."""
        sentences = self.tokenization.sentences(texts)[0].decode()
        return {"text": pa.ListArray.from_arrays([0, len(sentences)], sentences)}


def score_files(
    runner: Runner, cache: StageCache, tokenization: Tokenization, settings: ScoreLmSettings, out: Location
) -> tuple[list[dict[str, Any]], Counter[str]]:
    """Write a row for each text and model. Returns each model's summary, and the broken records by cause."""
    files = {str(file): file for file in map(Location.parse, settings.model)}
    arpa_bytes = sum(map(_arpa_bytes, files.values()))
    runner.on_spark |= arpa_bytes > _whole_bytes(settings, workers=1)
    reader = tokenization.open(runner, Location.parse(str(settings.text)))
    scorer = PerplexityScorer(tokenization, files, settings.keep_text)
    step, sums = partial(scorer.score, KenlmModels()), []

    def added_up(scores: pa.RecordBatch) -> pa.RecordBatch:
        sums.append(scorer.sums(scores))  # on their way to the disk, which spares a second reading
        return scores

    if not runner.on_spark:
        with progress("Scoring"):
            scored = runner.map_batches(step, resized(reader.batches(), _BATCH_BYTES))
            write_parts(map(added_up, scored), out)
        return scorer.summaries(sums), reader.tally.broken

    from nli_spark.lm.scoring import map_frame  # These import PySpark.
    from nli_spark.spark.jvm import from_arrow_schema

    workers = runner.cores if tasks_share_disk(runner.spark) else None
    whole_bytes = _whole_bytes(settings, workers)
    with cache.scratch() as scratch, progress("Scoring"):
        texts = reader.write(scratch / "texts")
        if workers and arpa_bytes <= whole_bytes and all(file.is_local for file in files.values()):
            runner.map_table(step, texts, out, scorer.schema)
        else:
            scorer = replace(scorer, files={name: checked_model(cache, own) for name, own in files.items()})
            table, models = runner.spark.read.parquet(texts.spark_glob), {"text": list(scorer.files.values())}
            schema, of_each = from_arrow_schema(scorer.schema), whole_bytes // len(files)
            scores = map_frame(table, scorer.score, schema, scorer.streams, models, of_each)
            scores.write.parquet(out.spark_uri)
    return scorer.summaries(runner.map_batches(scorer.sums, out)), reader.tally.broken


def _arpa_bytes(model: Location) -> int:
    """About how much memory a model takes. A binary one takes none, as the system pages it in and out."""
    entry = model.stat()
    if entry is None or entry.is_dir:
        raise ModelError(f"{model} is no file. Give --lm an ARPA file, or a binary model of KenLM's.")
    return 0 if first_bytes(model).startswith(KENLM_BINARY_START) else unpacked_bytes([entry])


def _whole_bytes(settings: ScoreLmSettings, workers: int | None) -> int:
    """The most ARPA text that a process loads whole. `workers` are on this machine, or None on a cluster."""
    if settings.whole_megabytes:
        return int(settings.whole_megabytes * 2**20)
    if workers is None:
        return _WHOLE_BYTES_ON_A_CLUSTER
    return machine_memory() // (2 * workers)
