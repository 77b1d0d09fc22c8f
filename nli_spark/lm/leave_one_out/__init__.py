"""Exact leave-one-out scores for every smoothing method, by subtracting counts and not by rebuilding."""

from nli_spark.lm.leave_one_out.counted_texts import CountedTexts

__all__ = ["CountedTexts"]
