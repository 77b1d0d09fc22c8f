"""What a user would write instead of nli-spark: TF-IDF and a linear SVM in one process.

python -m benchmarks.script train ESSAYS.csv MODEL
python -m benchmarks.script identify MODEL TEXT
python -m benchmarks.script predict MODEL ESSAYS.csv OUT.csv
python -m benchmarks.script evaluate ESSAYS.csv
"""

import sys
from typing import Any

import joblib


def pipeline() -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2)
    characters = TfidfVectorizer(analyzer="char", ngram_range=(1, 5), sublinear_tf=True, min_df=2)
    return make_pipeline(make_union(words, characters), LinearSVC(class_weight="balanced"))


def read(file: str) -> Any:
    import pandas as pd

    return pd.read_parquet(file) if file.endswith(".parquet") else pd.read_csv(file, keep_default_na=False)


def train(essays: str, model: str) -> None:
    table = read(essays)
    joblib.dump(pipeline().fit(table["text"], table["l1"]), model)


def identify(model: str, text: str) -> None:
    print(joblib.load(model).predict([text])[0])


def predict(model: str, essays: str, out: str) -> None:
    table = read(essays)
    table[["id"]].assign(predicted=joblib.load(model).predict(table["text"])).to_csv(out)


def evaluate(essays: str) -> None:
    from sklearn.metrics import f1_score
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    table = read(essays)
    predicted = cross_val_predict(pipeline(), table["text"], table["l1"], cv=PredefinedSplit(table["fold"]))
    print(f1_score(table["l1"], predicted, average="macro"))


if __name__ == "__main__":
    commands: dict[str, Any] = {
        "train": train,
        "identify": identify,
        "predict": predict,
        "evaluate": evaluate,
    }
    commands[sys.argv[1]](*sys.argv[2:])
