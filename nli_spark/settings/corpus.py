"""Settings of the readers and of the annotator."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, field_validator

from nli_spark.settings.section import OneOrMore, Section, as_list, with_dots

Column = Literal["id", "text", "l1", "author", "prompt", "proficiency", "fold", "split"]
MOST_CHARACTERS = 1_000_000


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("Give a text encoding's name, such as utf-8, cp1252 or utf-16") from None
    return name


def _as_table(given: Any) -> Any:
    """A table may also be given as NAME=VALUE, or a list of those."""
    if isinstance(given, dict):
        return with_dots(given)
    if not isinstance(given, str | list | tuple):
        return given
    pairs = [str(pair).rpartition("=") for pair in ([given] if isinstance(given, str) else given)]
    if not all(name.strip() for name, _, _ in pairs):
        raise ValueError("Write each as NAME=VALUE")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _one_or_several(path: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
    return path[0] if isinstance(path, tuple) and len(path) == 1 else path or None


def _whole_condition(condition: str) -> str:
    column, equals, _ = condition.partition("=")
    if not (equals and column.strip(" !")):
        raise ValueError("Write it as COLUMN=VALUE or COLUMN!=VALUE")
    return condition


def _not_blank(label: str) -> str:
    if not label.strip():
        raise ValueError("Give the new name, or leave the L1 out with essays.drop_l1s")
    return label


Encoding = Annotated[str, AfterValidator(_known_encoding)]
Condition = Annotated[str, AfterValidator(_whole_condition)]
NewLabel = Annotated[str, AfterValidator(_not_blank)]
ColumnMap = dict[Column, str | tuple[str, ...]]


class EssaySettings(Section):
    path: Annotated[str | tuple[str, ...] | None, AfterValidator(_one_or_several)] = None
    """The essays: a table, a folder of texts, or a published corpus as it unpacks. There may be several."""
    format: Literal["lines", "fasttext", "text-label", "label-text", "essay"] | None = None
    """How to read files with no header: a text on each line, alone or with a label, or each as one essay."""
    backslash_escapes: bool = False
    """A CSV file has a backslash before each quote in a text, as Spark writes it, and does not double it."""
    encoding: Encoding = "utf-8"
    """The encoding of the essays' files, such as `cp1252` or `utf-16`."""
    encodings: Annotated[dict[str, Encoding], BeforeValidator(_as_table)] = Field(default={})
    """Other encodings for some files, by name or pattern, as in `old/*.txt=cp1252`. The most exact wins."""
    columns: ColumnMap = Field(default={})
    """A table's own name for a column, as in `essays.columns.text=essay`, or a list. Empty ignores it."""
    metadata: str | None = None
    """A sheet that gives the texts their columns. Its `id` column holds the name of each text's file."""
    where: Annotated[tuple[Condition, ...], BeforeValidator(as_list)] = ()
    """Read only the rows with COLUMN=VALUE or COLUMN!=VALUE. Of one column's values, any will do."""
    keep_l1s: OneOrMore = ()
    """Train and evaluate on these L1s alone. Empty, it keeps all."""
    drop_l1s: OneOrMore = ()
    """Leave these L1s out of training and evaluation. `NA` stands for the essays that have none."""
    rename_l1s: Annotated[dict[str, NewLabel], BeforeValidator(_as_table)] = Field(default={})
    """Rename or merge L1s, as in `Spanish=Romance French=Romance`. `*=NAME` takes all the others."""
    min_essays: int = Field(default=1, ge=1)
    """Leave out of training and evaluation each L1 that has fewer essays than this."""
    tokenized: bool = False
    """The texts are already tokenized: a sentence a line, with spaces between the tokens."""
    max_characters: int = Field(default=500_000, ge=1, le=MOST_CHARACTERS)
    """The longest text that is accepted."""

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path,) if isinstance(self.path, str) else self.path or ()

    @property
    def name(self) -> str:
        """What a message calls the essays."""
        return " and ".join(self.paths)

    @property
    def has_a_text_a_line(self) -> bool:
        return self.format not in (None, "essay")

    @field_validator("columns")
    @classmethod
    def _has_text(cls, columns: ColumnMap) -> ColumnMap:
        if not "".join(columns.get("text", "text")).strip():
            raise ValueError("The text column cannot be ignored, so give its name")
        return columns


class BackgroundSettings(Section):
    path: str | None = None
    """General text in the essays' language, such as Wikipedia."""
    sample: float = Field(default=1.0, gt=0, le=1)
    """The share of the background's articles to use, such as 0.1. The seed chooses them."""
    tagged_tokens: PositiveInt | Literal["all"] = 1_000_000
    """About how many of the background's tokens to tag for the tag model, or `all`. The seed chooses them."""


class AnnotateSettings(Section):
    language: str = "en"
    """The code of the language that the essays are written in, such as `en`, `de` or `es`."""
    annotator: Literal["spark-nlp", "spacy"] | None = None
    """Unset, it is Spark NLP, or spaCy where syntax is needed and the language's pipeline is installed."""
    treebank: str | None = None
    """A CoNLL-U file to train Spark NLP's tagger on. It takes the place of a pretrained tagger."""
    tagger: str | None = None
    """A pretrained Spark NLP tagger's name, a tagger's folder, or `none` for tokens alone."""
    tagger_optional: bool = False
    """Where Spark NLP cannot be fetched or run, go on without tags and say so, as the demo does."""
    tagger_repository: str = Field(
        default="https://s3.amazonaws.com/auxdata.johnsnowlabs.com/public/models", pattern="^(https?|file)://"
    )
    """Where pretrained taggers are downloaded from: the address of Spark NLP's models, or of a mirror."""
    spacy_pipeline: str | None = None
    """An installed spaCy pipeline's name. Unset, it is the language's small one, such as `en_core_web_sm`."""
    mask_names: bool = False
    """Replace names of people and places with a placeholder, in training and in scoring."""
    mask: str | None = None
    """A file of your own words or phrases to mask, one on each line, in any script. Names are masked too."""

    @field_validator("language")
    @classmethod
    def _without_region(cls, language: str) -> str:
        if match := re.fullmatch(r"([a-z]{2,3})([-_]\w+)*", language.strip().lower()):
            return match[1]
        raise ValueError("Give the language's ISO 639 code, such as en, de or es")
