"""Cut tables of essays into tables of sentences, which keep their essay's author, prompt and fold.

python -m benchmarks.short_texts merlin-german.csv voice.csv --out sentences
python -m benchmarks.ensemble_accuracy sentences/voice.csv:en --work work --seeds
python -m benchmarks.script evaluate sentences/voice.csv
"""

import argparse
from pathlib import Path

import pandas as pd

_SENTENCE_END = r"(?<=[.!?])\s+|\n+"
_FEWEST_WORDS = 3


def sentences_of(essays: pd.DataFrame) -> pd.DataFrame:
    """Each sentence once, however many essays have it."""
    cut = essays.assign(text=essays["text"].str.split(_SENTENCE_END, regex=True)).explode("text")
    words = cut["text"].str.lower().str.findall(r"\w+")
    cut = cut[(words.str.len() >= _FEWEST_WORDS) & ~words.str.join(" ").duplicated()]
    return cut.assign(id=cut["id"] + "-" + cut.groupby("id").cumcount().astype(str))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--out", required=True, type=Path)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for table in arguments.tables:
        essays = pd.read_csv(table, dtype=str, keep_default_na=False)
        sentences_of(essays).to_csv(arguments.out / table.name, index=False)


if __name__ == "__main__":
    main()
