"""Annotators: texts in, sentences with tokens, tags and dependencies out."""
