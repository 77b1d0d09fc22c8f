"""Readers: files in, one table of texts out.

`discovery` lists the files below --essays, and `reading` turns each into essays with its format's reader.
For training, `selection` counts their labels and chooses the L1s, and `stage` stores the table.
"""
