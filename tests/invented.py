"""Invented essays whose signal is known: made-up words, of which each style favours some."""

import itertools

import numpy as np
import pandas as pd

WORDS = ["".join(parts) for parts in itertools.product("bdgklmnp", "aeiou", ["n", "ra", "sk"])]
L1S = ("Alpha", "Beta", "Gamma")


def invented_text(random, style, favoured_share=0.4, sentences=5):
    """`style` is a number from 0 to 7, or None for no favoured words."""
    common, favoured = WORDS[:56], WORDS[56 + 8 * (style or 0) :][:8]
    words = random.choice(common, (sentences, 8))
    if style is not None:
        words = np.where(
            random.random(words.shape) < favoured_share, random.choice(favoured, words.shape), words
        )
    return " ".join(" ".join(sentence).capitalize() + "." for sentence in words)


def invented_essays(each=12, seed=0, labels=L1S, favoured_share=0.4):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {"id": f"{style}{number:04}", "l1": label, "text": invented_text(random, style, favoured_share)}
        for style, label in enumerate(labels)
        for number in range(each)
    )


def saved(essays, folder, name="essays.csv"):
    essays.to_csv(folder / name, index=False)
    return folder / name
