"""`score_lm`: the perplexity of lines or documents under a language model."""

from nli_spark.jobs.job import Flag, Job
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import check_apart, publish
from nli_spark.storage.stages import StageCache

FORMAT_VERSION = 1


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.lm.text_scoring import score_files

    score_lm_settings = settings.score_lm
    text, model = Location.parse(str(score_lm_settings.text)), Location.parse(str(score_lm_settings.model))
    check_apart(text, {"--out": out, "--work": cache.folder})
    with publish(out, "language model scores", FORMAT_VERSION) as draft, cache.scratch() as scratch:
        found = score_files(settings, cache, runner, text, model, draft.folder / "scores", scratch)
        (draft.folder / "summary.json").write_json({"model": str(model), **found})
    print(
        f"{found['texts']:,} texts, {found['tokens']:,} tokens, {found['unknown_tokens']:,} of them unknown"
    )
    if found["perplexity"] is not None:
        print(f"Perplexity {found['perplexity']:.4f}")
    print(f"Each text's scores are in {out / 'scores'}")


JOB = Job(
    summary="Give each line or document its perplexity under an ARPA or KenLM binary model.",
    example="--lm model.arpa --text sentences.txt --out scores",
    flags=(
        Flag("--lm", "score_lm.model", "FILE", required=True),
        Flag("--text", "score_lm.text", "PATH", required=True),
        Flag("--tokenize", "score_lm.tokenize", None),
        Flag("--language", "annotate.language", "CODE"),
        Flag("--lowercase", "score_lm.lowercase", None),
        Flag("--keep-text", "score_lm.keep_text", None),
    ),
    run=run,
)
