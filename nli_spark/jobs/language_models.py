"""The jobs that build a language model of any text, and score text with one."""

from pathlib import Path

from nli_spark.errors import InputError, OutputError, SettingsError
from nli_spark.jobs.job import Flag, job
from nli_spark.progress import counted
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.fingerprints import new_run_id
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import check_apart, publish, writing_to
from nli_spark.storage.stages import StageCache

_OTHER_COMPRESSIONS = (".bz2", ".xz", ".zst", ".zip")
_SCORE_LM_FORMAT = 1


@job(
    Flag("--text", "lm.text", "PATH", required=True),
    Flag("--order", "lm.order", "N"),
    Flag("--smoothing", "lm.smoothing", "METHOD"),
    Flag("--prune", "lm.prune", "COUNT", many=True),
    Flag("--vocabulary", "lm.vocabulary", "N"),
    Flag("--vocabulary-from", "lm.vocabulary_from", "FILE"),
    Flag("--tokenize", "lm.tokenize", None),
    Flag("--language", "annotate.language", "CODE"),
    Flag("--lowercase", "lm.lowercase", None),
    example="--text sentences.txt --order 5 --prune 0 0 1 --out model.arpa.gz",
    default_out="out/model.arpa",
)
def run_build_lm(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    """Estimate an n-gram language model from text, and write it as one ARPA file."""
    from nli_spark.lm.estimation import estimate
    from nli_spark.lm.smoothing import ModelSpec
    from nli_spark.lm.tokenization import Tokenization

    own, text = settings.lm, Location.parse(str(settings.lm.text))
    tokenization = Tokenization(settings.annotate.language if own.tokenize else None, own.lowercase)
    vocabulary: int | tuple[str, ...] | None = own.vocabulary
    if own.vocabulary_from:
        if vocabulary:
            raise SettingsError("--vocabulary and --vocabulary-from both choose the words. Give one of them.")
        vocabulary = tokenization.vocabulary(Location.parse(own.vocabulary_from))
    spec = ModelSpec(own.order, own.smoothing, own.prune, vocabulary)
    check_apart(text, {"--out": out, "--work": cache.folder})
    _check_out(out)
    reader = tokenization.open(runner, text)
    with cache.scratch() as scratch:
        counts = estimate(
            runner,
            reader.write(scratch / "texts") if runner.on_spark else reader.batches(),
            lambda texts: {text.name: tokenization.sentences(texts)[0]},
            {text.name: spec},
            {text.name: out},
            scratch,
            columns=["line", "text"],
        )
    for order, count in enumerate(counts[text.name], 1):
        print(f"{order}-grams {count:>15,}")
    print(f"The model is in {out}")


def _check_out(out: Location) -> None:
    """Refuse before the long work what could not, or should not, be written after it."""
    if out.name.lower().endswith(_OTHER_COMPRESSIONS):
        raise OutputError(f"{out} names a compression that is not written. End --out in .arpa or .arpa.gz.")
    if out.is_local and Path(out.uri).exists() and not (Path(out.uri).is_file() or Path(out.uri).is_dir()):
        raise OutputError(f"{out} is a device or a pipe. Give --out a file's name.")
    with writing_to(out):
        entry = out.stat()
        if entry and entry.is_dir:
            raise OutputError(f"{out} is a folder. Give --out a file's name, such as {out / 'model.arpa'}.")
        if entry and entry.size and not _is_arpa(out):
            raise OutputError(f"{out} exists and is no ARPA model. Move it away, or give another --out.")
        trial = out.parent / f".{new_run_id()}.tmp"
        trial.write_bytes(b"")
        trial.delete()


def _is_arpa(file: Location) -> bool:
    from nli_spark.corpus.background.sources import first_bytes, is_arpa

    try:
        return is_arpa(first_bytes(file))
    except InputError:
        return False


@job(
    Flag("--lm", "score_lm.model", "FILE", required=True, many=True),
    Flag("--text", "score_lm.text", "PATH", required=True),
    Flag("--tokenize", "score_lm.tokenize", None),
    Flag("--language", "annotate.language", "CODE"),
    Flag("--lowercase", "score_lm.lowercase", None),
    Flag("--keep-text", "score_lm.keep_text", None),
    example="--lm model.arpa --text sentences.txt --out scores",
)
def run_score_lm(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    """Give each line or document its perplexity under ARPA or KenLM binary models."""
    from nli_spark.lm.text_scoring import score_files
    from nli_spark.lm.tokenization import Tokenization

    own, text = settings.score_lm, Location.parse(str(settings.score_lm.text))
    tokenization = Tokenization(settings.annotate.language if own.tokenize else None, own.lowercase)
    check_apart(text, {"--out": out, "--work": cache.folder})
    with publish(out, "language model scores", _SCORE_LM_FORMAT) as draft:
        by_model, broken = score_files(runner, cache, tokenization, own, draft.folder / "scores")
        summary: dict[str, object] = by_model[0] if len(by_model) == 1 else {"models": by_model}
        if broken:
            summary["broken_records"] = broken
        (draft.folder / "summary.json").write_json(summary)
    for found in by_model:
        if len(by_model) > 1:
            print(found["model"])
        texts, tokens = counted(found["texts"], "text"), counted(found["tokens"], "token")
        print(f"{texts}, {tokens}, {found['unknown_tokens']:,} of them unknown")
        if found["perplexity"] is not None:
            print(f"Perplexity {found['perplexity']:.4f}")
    print(f"Each text's scores are in {out / 'scores'}")
