"""The share of a treebank's proper nouns, common nouns and other words that --mask-names replaces.

python -m benchmarks.masking TEST.conllu LANGUAGE
"""

import argparse

import pandas as pd

from nli_spark.annotate.masking import Masker, known_places
from nli_spark.corpus.treebank import read_treebank
from nli_spark.storage.location import Location

_SENTENCES_IN_A_TEXT = 15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank")
    parser.add_argument("language")
    arguments = parser.parse_args()
    treebank = read_treebank(Location.parse(arguments.treebank))
    masker = Masker(arguments.language, known_places(arguments.language))
    sentences = pd.DataFrame({"text": treebank.text.split("\n"), **treebank.columns})
    texts = sentences.groupby(sentences.index // _SENTENCES_IN_A_TEXT)["text"].transform(" ".join)
    words = sentences.assign(names=texts.map(masker.names_in)).explode(["tokens", "coarse_tags"])
    words["masked"] = words["tokens"] != list(map(masker.mask, words["tokens"], words["names"]))
    kinds = words["coarse_tags"].where(words["coarse_tags"].isin(["PROPN", "NOUN"]), "other")
    print(words["masked"].groupby(kinds.to_numpy()).agg(["size", "mean"]).round(3))


if __name__ == "__main__":
    main()
