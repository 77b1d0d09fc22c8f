"""What a job declares, and the flags that several jobs share."""

from collections.abc import Callable
from dataclasses import dataclass

from nli_spark.errors import SettingsError
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

Run = Callable[[Settings, StageCache, Runner, Location], None]  # The last argument is --out.


@dataclass(frozen=True)
class Flag:
    """A short way to give one setting. Its help is that setting's docstring."""

    name: str  # without dashes, it is a positional argument
    key: str
    metavar: str | None  # None for a switch
    required: bool = False
    many: bool = False


@dataclass(frozen=True)
class Job:
    run: Run
    flags: tuple[Flag, ...]
    example: str  # the arguments after the job's name
    default_out: str | None  # for a job that can do without --out, and for a run with no flags
    writes: bool  # False for a job that only prints: it has no --out and no --work


JOBS: dict[str, Job] = {}


def job(
    *flags: Flag, example: str, default_out: str | None = None, writes: bool = True
) -> Callable[[Run], Run]:
    """Make the function `run_NAME` the job NAME. Its docstring is the job's line in --help."""

    def add(run: Run) -> Run:
        all_flags = (*flags, *(_OUTPUT_FLAGS if writes else ()), _MASTER)
        JOBS[run.__name__.removeprefix("run_")] = Job(run, all_flags, example, default_out, writes)
        return run

    return add


def needs(name: str, missing: str) -> SettingsError:
    return SettingsError(f"{name} needs {missing}. For example: nli-spark {name} {JOBS[name].example}")


_OUTPUT_FLAGS = (
    Flag("--out", "out", "PATH", required=True),
    Flag("--work", "work", "DIR"),
    Flag("--seed", "seed", "N"),
)
_MASTER = Flag("--master", "spark.master", "URL")
ESSAYS = Flag("--essays", "essays.path", "PATH", required=True)
MODEL = Flag("--model", "model", "DIR", required=True)
BACKGROUND = Flag("--background", "background.path", "PATH")
BACKGROUND_MODELS = Flag("--background-models", "cross_entropy.background_models", "DIR|FILE")
READING = (
    Flag("--format", "essays.format", "lines|fasttext|text-label|label-text|essay"),
    Flag("--metadata", "essays.metadata", "SHEET"),
    Flag("--where", "essays.where", "COLUMN=VALUE", many=True),
    Flag("--encoding", "essays.encoding", "NAME"),
    Flag("--file-encoding", "essays.encodings", "PATTERN=NAME", many=True),
)
LABELS = (
    Flag("--keep-l1s", "essays.keep_l1s", "L1", many=True),
    Flag("--drop-l1s", "essays.drop_l1s", "L1", many=True),
    Flag("--rename-l1s", "essays.rename_l1s", "OLD=NEW", many=True),
    Flag("--min-essays", "essays.min_essays", "N"),
)
SAMPLE = Flag("--sample", "background.sample", "SHARE")
SYSTEM = Flag("--system", "system", "cross-entropy|stacked|tfidf|ensemble")
THRESHOLD = Flag("--threshold", "undetermined.threshold", "P")
ANNOTATION = (
    Flag("--language", "annotate.language", "CODE"),
    Flag("--annotator", "annotate.annotator", "spark-nlp|spacy"),
    Flag("--treebank", "annotate.treebank", "FILE.conllu"),
    Flag("--tagger", "annotate.tagger", "NAME|DIR|none"),
    Flag("--mask-names", "annotate.mask_names", None),
    Flag("--mask", "annotate.mask", "FILE"),
)
TRAINING = (
    ESSAYS,
    *READING,
    *LABELS,
    BACKGROUND,
    SAMPLE,
    BACKGROUND_MODELS,
    SYSTEM,
    Flag("--new-prompts", "new_prompts", None),
    *ANNOTATION,
)
