"""The stacked system's solver beside LIBLINEAR, on the character 1- to 8-grams of a corpus's sentences.

python -m benchmarks.papers_solver europarl-11.parquet --essays 600
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.weighting import NgramScale
from nli_spark.systems.stacked.solver import fit_linear

_PASSES = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--essays", type=int, default=600)
    given = parser.parse_args()
    essays = pd.read_parquet(given.corpus).sample(given.essays, random_state=0)
    sentences = essays.assign(text=essays["text"].str.split(r"(?<=\.) ", regex=True)).explode("text")
    targets, labels = pd.factorize(sentences["l1"])
    counts = TextNgrams("characters", 8, lowercase=False).count(sentences["text"].tolist())
    tokens = sentences["text"].str.count(" ").to_numpy() + 1
    _, features = NgramScale.fit_transform(counts, tokens, "log-frequency", 2)

    costs = np.ones(len(targets))
    for passes in (1, _PASSES):  # The first call compiles.
        started = time.process_time()
        ours = fit_linear(features, targets, len(labels), costs, loss="logistic", seed=0, passes=passes)
    own, started = time.process_time() - started, time.process_time()
    liblinear = LogisticRegression(solver="liblinear", dual=True, tol=0.1, max_iter=_PASSES, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        theirs = [liblinear.fit(features, targets == label).coef_[0] for label in range(len(labels))]
    peer = time.process_time() - started
    agreement = np.corrcoef(ours.weights.T.ravel(), np.ravel(theirs))[0, 1]
    print(f"{features.nnz:,} entries: {own:.1f} CPU s, {own / peer:.2f} of LIBLINEAR's time")
    print(f"The weights correlate at {agreement:.4f}")


if __name__ == "__main__":
    main()
