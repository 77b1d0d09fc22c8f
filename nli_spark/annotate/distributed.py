"""Until its callers use Annotator.annotate, which tags in Python."""

from typing import Any


def tag_batch(spark: Any, tagger: Any, split: Any) -> Any:
    return split


def with_tags(split: Any, tagger: Any) -> Any:
    return split
