"""Files for `predict` to find, and what it makes of them."""

import json
import os

import pandas as pd

from nli_spark.storage.location import Location

SAMPLE = pd.read_csv(Location.parse("sample:essays.csv").uri)
TEXT_OF = SAMPLE.groupby("l1")["text"].first()


def put(path, content):
    """Write a file that was finished a minute ago."""
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    os.utime(path, (past := path.stat().st_mtime - 60, past))


def as_table(text_of_id):
    return pd.DataFrame({"id": list(text_of_id), "text": list(text_of_id.values())}).to_csv(index=False)


def summary(out):
    return json.loads((out / "summary.json").read_text())
