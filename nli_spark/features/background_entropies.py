"""The corpus's entropies under the background models, as cached stages."""

from collections.abc import Mapping, Sequence

import numpy as np

from nli_spark.annotate.corpus import Corpus
from nli_spark.features.cross_entropy import Table, entropies, kenlm_scores, with_entropies
from nli_spark.features.streams import Family, layers_of
from nli_spark.lm.loading import KenlmModels
from nli_spark.spark.runner import Runner
from nli_spark.storage.arrays import load_arrays, save_arrays
from nli_spark.storage.fingerprints import listing_fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

_FILE_NAME = "entropies.npz"
_KENLM_SYMBOLS_A_SECOND = 2_000_000
_KENLM_BYTES_LOADED_IN_A_SECOND = 50_000_000


def kenlm_seconds(files: Mapping[Family, Sequence[Location]], words: int) -> float:
    """About how long one core takes to load these models, and to score that many words with them."""
    sizes = sum(entry.size for own in files.values() for entry in map(Location.stat, own) if entry)
    symbols = sum(words * family.symbols_in_a_word * len(own) for family, own in files.items())
    return sizes / _KENLM_BYTES_LOADED_IN_A_SECOND + symbols / _KENLM_SYMBOLS_A_SECOND


def background_entropies(
    cache: StageCache, runner: Runner, corpus: Corpus, background: Mapping[Family, Location]
) -> dict[Family, Table]:
    """For each family, a column with each essay's H(t, MG)."""

    def build(folders: Mapping[Family, Location]) -> None:
        files = {family: [background[family]] for family in folders}
        if runner.is_worth_spark(kenlm_seconds(files, corpus.words)):
            tables = _on_spark(runner, corpus, files, next(iter(folders.values())) / "scratch")
        else:
            tables = _in_process(corpus, files)
        for family, folder in folders.items():
            save_arrays(folder / _FILE_NAME, {"entropies": tables[family]})

    keys = {family: [corpus.fingerprint, listing_fingerprint(file)] for family, file in background.items()}
    stages = cache.stages("Scoring against the background", keys, build)
    return {family: load_arrays(stage.folder / _FILE_NAME)["entropies"] for family, stage in stages.items()}


def _in_process(corpus: Corpus, files: Mapping[Family, Sequence[Location]]) -> dict[Family, Table]:
    models, tables = KenlmModels(), {family: list[Table]() for family in files}
    for block in corpus.blocks():
        for family, scores in kenlm_scores(block, files, models).items():
            tables[family].append(entropies([scores]))
    return {family: np.vstack(parts) for family, parts in tables.items()}


def _on_spark(
    runner: Runner, corpus: Corpus, files: Mapping[Family, Sequence[Location]], scratch: Location
) -> dict[Family, Table]:
    numbers = np.arange(len(corpus.annotated))
    essays = corpus.annotated.select(sorted(layers_of(files))).append_column("row", [numbers])
    scored = with_entropies(runner.data_frame(essays, scratch), files)
    rows = sorted(scored.select("row", *(family.stem for family in files)).collect())
    scratch.delete()
    return {family: np.array([row[family.stem] for row in rows], dtype=np.float64) for family in files}
