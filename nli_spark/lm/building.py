"""A model from files of tokenized lines: in this process where they are small, and otherwise on Spark."""

from nli_spark.corpus.lines import blocks_on_spark, joined_utf8, local_blocks, text_files
from nli_spark.corpus.reach import naming_damaged_files, unpacked_bytes
from nli_spark.lm.local import estimate_file
from nli_spark.lm.spec import ModelSpec
from nli_spark.lm.splitting import split_lines
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

_SECONDS_FOR_A_BYTE_AND_ORDER = 3e-8
# One process holds all the n-grams at once, in about 15 bytes for each byte of text and order.
_MOST_BYTES_TIMES_ORDER = 120_000_000


def build_from_lines(
    cache: StageCache, runner: Runner, text: Location, spec: ModelSpec, out: Location
) -> list[int]:
    """Write the model, and return its number of n-grams of each order."""
    files, name = text_files(text), text.name
    work = unpacked_bytes(files) * spec.order
    is_small = work <= _MOST_BYTES_TIMES_ORDER and not runner.is_worth_spark(
        work * _SECONDS_FOR_A_BYTE_AND_ORDER
    )
    if is_small and text.is_local:
        parts = [split_lines(block).escaped() for block in joined_utf8(local_blocks(files))]
        return estimate_file(name, parts, spec, out)

    from nli_spark.lm.distributed import estimate_encoded

    with cache.scratch() as scratch, naming_damaged_files():
        blocks = blocks_on_spark(runner.spark, files, scratch).mapPartitions(joined_utf8)
        texts = blocks.map(lambda block: (name, split_lines(block).escaped()))
        return estimate_encoded(runner.spark, texts, {name: spec}, {name: out}, scratch)[name]
