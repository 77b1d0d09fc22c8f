"""Both papers' systems through spark-submit, trained on all folds but one and tested on that one.

python -m benchmarks.papers_at_scale europarl-11.parquet WIKIEXTRACTOR_FOLDER en_ewt-ud-train.conllu --out out

The steps share a work folder, so the first trains the tagger and the second tags the essays. The prompt is no
feature, and the stacked system has no dependencies, which would need spaCy.
"""

import argparse
import json
import os
import sys
from pathlib import Path

import pandas as pd
from sklearn.metrics import f1_score

from benchmarks import script
from benchmarks.measure import measure_command, measured

JOBS = Path(__file__).resolve().parent.parent / "jobs"
STEPS = ("background", "cross-entropy", "stacked", "script")


def submit(job: str, flags: list[object], out: Path) -> str:
    """Run a job, and say what it took."""
    command = ["spark-submit", "--driver-memory", "4g", JOBS / f"{job}.py", *flags, "--out", out]
    with out.with_suffix(".log").open("w") as log:
        environment = os.environ | {"PYSPARK_PYTHON": sys.executable}
        return str(measure_command(command, stdout=log, stderr=log, env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("background", type=Path)
    parser.add_argument("treebank", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="keeps each step's log and output")
    parser.add_argument("--fold", default="1", help="the fold to test on")
    parser.add_argument(
        "--sample", type=float, default=1.0, help="the share of the essays and the background"
    )
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    essays = pd.read_parquet(given.corpus).sample(frac=given.sample, random_state=0)
    essays["split"] = (essays.pop("fold") == given.fold).map({True: "test", False: "train"})
    essays.to_parquet(given.out / "essays.parquet", index=False)

    shared = ["--annotator", "spark-nlp", "--treebank", given.treebank, "--work", given.out / "work"]
    kriz = ["--config", "kriz-2015", "--set", "cross_entropy.prompt_and_proficiency=false"]
    systems = {
        "cross-entropy": [*kriz, "--background-models", given.out / "background"],
        "stacked": ["--system", "stacked"],
    }
    if "background" in given.steps:
        flags = [*kriz, *shared, "--background", given.background, "--sample", given.sample]
        print("the tagger and the background:", submit("build_background", flags, given.out / "background"))
    for name in (name for name in systems if name in given.steps):
        flags = [*systems[name], *shared, "--essays", given.out / "essays.parquet"]
        cost = submit("evaluate", [*flags, "--set", "evaluate.baseline=false"], given.out / name)
        macro_f1 = json.loads((given.out / name / "metrics.json").read_text())["macro_f1"]
        print(f"{name}: macro-F1 {100 * macro_f1:.1f}, {cost}", flush=True)
    if "script" in given.steps:
        train, test = (essays[essays["split"] == split] for split in ("train", "test"))
        with measured() as run:
            predicted = script.pipeline().fit(train["text"], train["l1"]).predict(test["text"])
        print(f"the script: macro-F1 {100 * f1_score(test['l1'], predicted, average='macro'):.1f}, {run}")


if __name__ == "__main__":
    main()
