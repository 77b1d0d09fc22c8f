"""Function words that stand where another is expected, as "in" does in "good in maths"."""

import numpy as np
import pandas as pd

from nli_spark.explain.keyness import LEAST_WRITERS
from nli_spark.explain.patterns import Patterns
from nli_spark.explain.running_text import Flags, RunningText
from nli_spark.features.general_text import GeneralText
from nli_spark.features.tokens import EDGE
from nli_spark.systems.interface import Rows

_SLOT = ["before", "after"]
_LEAST_SHARE = 2 / 3


def substitutions(
    text: RunningText, is_usable: Flags, is_function: Flags, writers: Rows, general: GeneralText | None
) -> Patterns:
    """A slot is the gap between two words. The function word that mostly fills it is the expected one."""
    tokens = text.tokens
    words = np.where(is_usable & text.tokens_that(lambda word: word[:1].isalpha()), tokens.numbers, EDGE)
    before, after = tokens.neighbours(words, -1), tokens.neighbours(words, 1)
    places = np.flatnonzero(is_function & is_usable & (before != EDGE) & (after != EDGE))
    uses = pd.DataFrame({"before": before[places], "after": after[places], "word": tokens.numbers[places]})
    votes = uses.assign(writer=writers[text.essays[places]]).drop_duplicates().assign(weight=1.0)
    if general:
        votes = pd.concat([votes, _general_votes(text, is_function, general)])
    fillers = votes.groupby([*_SLOT, "word"], as_index=False, sort=False)["weight"].sum()
    slot_weights = fillers.groupby(_SLOT, sort=False)["weight"].transform("sum")
    usual = fillers[fillers["weight"] >= np.maximum(_LEAST_SHARE * slot_weights, LEAST_WRITERS)]
    found = uses.assign(place=places).merge(usual.rename(columns={"word": "expected"}), on=_SLOT)
    found = found[found["word"] != found["expected"]]
    names = [
        f"“{tokens.words[word]}” where “{tokens.words[expected]}” is expected"
        for word, expected in zip(found["word"], found["expected"], strict=True)
    ]
    return Patterns.described("substitutions", names, np.arange(len(names)), found["place"].to_numpy() - 1, 3)


def _general_votes(text: RunningText, is_function: Flags, general: GeneralText) -> pd.DataFrame:
    """General text has a vote for each use that it would have at ten times the essays' length."""
    # A word that the essays lack becomes -1, which is EDGE.
    numbers = np.append(pd.Index(text.tokens.words).get_indexer(general.words), EDGE)
    before, word, after = numbers[general.trigrams]
    weights = 10 * len(text.starts) * general.trigram_shares
    votes = pd.DataFrame({"before": before, "after": after, "word": word, "weight": weights})
    return votes[(before != EDGE) & (after != EDGE) & np.isin(word, text.tokens.numbers[is_function])]
