"""General text for the background models: Wikipedia's dumps, extracts of them, tables and plain text."""

from nli_spark.corpus.background.stage import background_texts

__all__ = ["background_texts"]
