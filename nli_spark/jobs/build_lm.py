"""`build_lm`: an ARPA model from text, as `lmplz` builds one."""

from pathlib import Path

from nli_spark.errors import InputError, OutputError, SettingsError
from nli_spark.jobs.job import Flag, Job
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.fingerprints import new_run_id
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import check_apart, writing_to
from nli_spark.storage.stages import StageCache

_OTHER_COMPRESSIONS = (".bz2", ".xz", ".zst", ".zip")


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.corpus.background.reading import Reader
    from nli_spark.corpus.background.records import Cleaner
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
    _check_out(runner, out)
    reader = Reader(runner, text, "--text", Cleaner(whole=True), wants_tokens=not own.tokenize)
    runner.choose(reader.text_bytes, tokenization.bytes_a_second)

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
    if reader.broken:
        log.warning("Broken records were skipped: %s.", reader.broken)
    for order, count in enumerate(counts[text.name], 1):
        print(f"{order}-grams {count:>15,}")
    print(f"The model is in {out}")


def _check_out(runner: Runner, out: Location) -> None:
    """Refuse before the long work what could not, or should not, be written after it."""
    if out.name.lower().endswith(_OTHER_COMPRESSIONS):
        raise OutputError(f"{out} names a compression that is not written. End --out in .arpa or .arpa.gz.")
    if out.is_local and Path(out.uri).exists() and not (Path(out.uri).is_file() or Path(out.uri).is_dir()):
        raise OutputError(f"{out} is a device or a pipe. Give --out a file's name.")
    with writing_to(out):
        entry = out.stat()
        if entry and entry.is_dir:
            raise OutputError(f"{out} is a folder. Give --out a file's name, such as {out / 'model.arpa'}.")
        if entry and entry.size and not _is_arpa(runner, out):
            raise OutputError(f"{out} exists and is no ARPA model. Move it away, or give another --out.")
        trial = out.parent / f".{new_run_id()}.tmp"
        trial.write_bytes(b"")
        trial.delete()


def _is_arpa(runner: Runner, file: Location) -> bool:
    from nli_spark.corpus.background.sources import first_bytes, is_arpa

    try:
        return is_arpa(first_bytes(runner.session, file))
    except InputError:
        return False


JOB = Job(
    summary="Estimate an n-gram language model from text, and write it as one ARPA file.",
    example="--text sentences.txt --order 5 --prune 0 0 1 --out model.arpa.gz",
    flags=(
        Flag("--text", "lm.text", "PATH", required=True),
        Flag("--order", "lm.order", "N"),
        Flag("--smoothing", "lm.smoothing", "METHOD"),
        Flag("--prune", "lm.prune", "COUNT", many=True),
        Flag("--vocabulary", "lm.vocabulary", "N"),
        Flag("--vocabulary-from", "lm.vocabulary_from", "FILE"),
        Flag("--tokenize", "lm.tokenize", None),
        Flag("--language", "annotate.language", "CODE"),
        Flag("--lowercase", "lm.lowercase", None),
    ),
    run=run,
    default_out="out/model.arpa",
)
