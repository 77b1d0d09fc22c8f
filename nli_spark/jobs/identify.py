"""The `identify` job."""

from nli_spark.errors import InputError, SettingsError, TooManyRejectsError
from nli_spark.jobs.job import MODEL, READING, THRESHOLD, Flag, Job
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache


def run(settings: Settings, cache: StageCache, runner: Runner, _: Location) -> None:
    from nli_spark.model.given_texts import answers_for, given_texts
    from nli_spark.model.named_model import named_model
    from nli_spark.report.answers import answer_json, answer_line

    if settings.identify.text is not None and settings.essays.path:
        raise SettingsError("Both --text and --essays are given. Give one, or neither for standard input.")
    model = named_model(settings, cache, runner)
    shown = answer_json if settings.identify.as_json else answer_line
    texts = unread = 0
    for answer in answers_for(model, given_texts(settings, model.conllu_layers), settings.undetermined):
        print(shown(answer))
        texts += 1
        unread += answer.predicted is None
    if model.notice:
        log.info(model.notice)
    if unread == texts:
        raise InputError(f"{settings.essays.path} has no text that can be read.")
    if unread / texts > settings.predict.max_rejected:
        raise TooManyRejectsError(f"{unread:,} of {texts:,} texts could not be read. Their lines say why.")


JOB = Job(
    summary="Print the L1 of a string, of the texts in a file, or of standard input.",
    example='--model model --text "I am agree with this statement, because ..."',
    flags=(
        MODEL,
        Flag("--text", "identify.text", "STRING"),
        Flag("--essays", "essays.path", "PATH"),
        *READING,
        THRESHOLD,
        Flag("--json", "identify.as_json", None),
    ),
    run=run,
    writes=False,
)
