"""Scheduled scoring: each run adds what is new to one output folder, and loses and doubles nothing."""
