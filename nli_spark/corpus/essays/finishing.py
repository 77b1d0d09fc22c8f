"""An essay as it was read becomes the same record however its file was saved, within the limits."""

from collections.abc import Set

from nli_spark.corpus.essays.labels import LABEL_COLUMNS, SPLITS, tidy, tidy_fold, tidy_label
from nli_spark.corpus.essays.record import EMPTY, Essay, file_id
from nli_spark.corpus.essays.text_files import with_encoding_advice
from nli_spark.corpus.normal_form import limit_problem, longest_as_saved, normalised, too_long
from nli_spark.corpus.treebank import parse_conllu
from nli_spark.errors import InputError
from nli_spark.settings.corpus import EssaySettings

METADATA = (*LABEL_COLUMNS, "split")
# A prompt may be the task's whole wording.
MAX_LABEL_CHARACTERS = 50_000


def finished(essay: Essay, source: str, settings: EssaySettings) -> Essay:
    """This is the one place where labels are tidied. A text with a problem is dropped."""
    if problem := _label_problem(essay):
        essay = Essay(row=essay.row, problem=essay.problem or problem, weight=essay.weight)
    essay.source = source
    essay.id = tidy(essay.id) or (file_id(source) if essay.row is None else f"{source}:{essay.row}")
    for name in METADATA:
        setattr(essay, name, tidy_label(getattr(essay, name)))
    essay.fold = essay.fold and tidy_fold(essay.fold)
    essay.split = essay.split and SPLITS.get(essay.split.lower(), essay.split)
    if essay.form == "raw" and settings.tokenized:
        essay.form = "tokenized"
    if problem := essay.problem or _normalise_text(essay, settings.max_characters):
        essay.problem, essay.text = with_encoding_advice(problem, settings, source), ""
    return essay


def plain_text(essay: Essay) -> str:
    return parse_conllu(essay.text, "it").text if essay.form == "conllu" else essay.text


def with_layers(essay: Essay, layers: Set[str]) -> Essay:
    if layers and not essay.problem:
        columns = parse_conllu(essay.text, "it").columns if essay.form == "conllu" else {}
        if missing := {layer for layer in layers if ("heads" if layer == "syntax" else layer) not in columns}:
            essay.problem, essay.text = missing_layers(missing), ""
    return essay


def missing_layers(layers: Set[str]) -> str:
    names = ", ".join(sorted(layers)).replace("_", " ")
    return (
        f"the model learned from the {names} of CoNLL-U essays, and cannot make them itself. "
        "Give CoNLL-U that has them, or train again with a --treebank or --annotator spacy"
    )


def _label_problem(essay: Essay) -> str | None:
    for name in ("id", *METADATA):
        label = getattr(essay, name) or ""
        if len(label) > MAX_LABEL_CHARACTERS:
            return f"its {name} is longer than {MAX_LABEL_CHARACTERS:,} characters. Check that column"
        if problem := _surrogate_problem(label):
            return problem
    return None


def _normalise_text(essay: Essay, max_characters: int) -> str | None:
    """Give its problem, if it has one. The reader of CoNLL-U has measured the words without their columns."""
    if essay.form != "conllu" and len(essay.text) > longest_as_saved(max_characters):
        return too_long(max_characters)
    if problem := _surrogate_problem(essay.text):
        return problem
    essay.text = normalised(essay.text).lstrip("\ufeff").strip()
    try:
        text = plain_text(essay)
    except InputError as error:
        return str(error).rstrip(".")
    return limit_problem(text, max_characters) if text else EMPTY


def _surrogate_problem(text: str) -> str | None:
    try:
        text.encode()
    except UnicodeEncodeError:
        return "it holds half of a Unicode surrogate pair. Export it again"
    return None
