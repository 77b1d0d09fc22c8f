"""`score_lm`: the perplexity of lines or documents under a language model."""

from nli_spark.jobs.job import Flag, Job
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import check_apart, publish
from nli_spark.storage.stages import StageCache

FORMAT_VERSION = 1


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.corpus.background.reading import Reader
    from nli_spark.corpus.background.records import Cleaner
    from nli_spark.lm.text_scoring import score_files
    from nli_spark.lm.tokenization import Tokenization

    own, text = settings.score_lm, Location.parse(str(settings.score_lm.text))
    tokenization = Tokenization(settings.annotate.language if own.tokenize else None, own.lowercase)
    check_apart(text, {"--out": out, "--work": cache.folder})
    reader = Reader(runner, text, "--text", Cleaner(whole=True), wants_tokens=not own.tokenize)
    with publish(out, "language model scores", FORMAT_VERSION) as draft:
        by_model = score_files(runner, cache, reader, tokenization, own, draft.folder / "scores")
        summary: dict[str, object] = by_model[0] if len(by_model) == 1 else {"models": by_model}
        if reader.broken:
            log.warning("Broken records were skipped: %s.", reader.broken)
            summary["broken_records"] = dict(reader.tally.broken)
        (draft.folder / "summary.json").write_json(summary)
    for found in by_model:
        if len(by_model) > 1:
            print(found["model"])
        print(
            f"{found['texts']:,} texts, {found['tokens']:,} tokens, "
            f"{found['unknown_tokens']:,} of them unknown"
        )
        if found["perplexity"] is not None:
            print(f"Perplexity {found['perplexity']:.4f}")
    print(f"Each text's scores are in {out / 'scores'}")


JOB = Job(
    summary="Give each line or document its perplexity under ARPA or KenLM binary models.",
    example="--lm model.arpa --text sentences.txt --out scores",
    flags=(
        Flag("--lm", "score_lm.model", "FILE", required=True, many=True),
        Flag("--text", "score_lm.text", "PATH", required=True),
        Flag("--tokenize", "score_lm.tokenize", None),
        Flag("--language", "annotate.language", "CODE"),
        Flag("--lowercase", "score_lm.lowercase", None),
        Flag("--keep-text", "score_lm.keep_text", None),
    ),
    run=run,
)
