"""Readers: files in, one table of texts out."""
