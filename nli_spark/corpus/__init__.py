"""Readers: files in, one table of texts out.

`discovery` lists the files below --essays, `reading` turns each into essays, and `stage` checks and stores
them for training. A file's format is told by its ending or by --format, and never guessed from its content.
"""
