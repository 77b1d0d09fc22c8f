"""Metrics, significance, the papers' experiments and the audit."""
