"""Sparse n-gram features. An n-gram is a 64-bit hash, its key, and never a Python string."""
