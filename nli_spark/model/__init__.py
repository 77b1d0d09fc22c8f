"""A model folder: how one is trained and opened, and the answers that it gives."""
