"""How the tag model's held-out perplexity falls with the number of tagged tokens.

python -m benchmarks.tag_sample ANNOTATED_BACKGROUND

The folder is the output of `annotate --background` with a tagger. A tenth of its texts are held out.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.lm_scorers import estimate_arpa
from nli_spark.features.streams import Family, stream
from nli_spark.lm.loading import KenlmModels, score
from nli_spark.lm.smoothing import ModelSpec
from nli_spark.storage.location import Location

_TAGS = Family("tags", 3, False)
_SIZES = (30_000, 100_000, 300_000, 1_000_000, 3_000_000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("annotated", type=Path)
    table = pq.read_table(parser.parse_args().annotated, columns=["tags"]).combine_chunks()
    texts = stream(table.to_batches()[0], _TAGS).take(np.random.default_rng(0).permutation(len(table)))
    held_out, training = texts[: len(texts) // 10], texts[len(texts) // 10 :]
    sizes = np.cumsum([len(text.values.flatten()) for text in training])
    for size in (*(size for size in _SIZES if size < sizes[-1]), sizes[-1]):
        sentences = pc.list_flatten(training[: np.searchsorted(sizes, size) + 1])
        with tempfile.TemporaryDirectory() as scratch:
            file = Location.parse(scratch) / "tags.arpa"
            file.write_bytes(estimate_arpa(sentences, ModelSpec(_TAGS.order, "kneser-ney")))
            log10 = score([KenlmModels()[file]], held_out).log10
        print(f"{size:>12,} tokens: perplexity {10 ** -log10.mean(dtype=np.float64):.3f}")


if __name__ == "__main__":
    main()
