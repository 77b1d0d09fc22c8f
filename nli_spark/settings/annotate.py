"""Settings of the annotators."""

import re
from typing import Literal

from pydantic import Field, field_validator

from nli_spark.settings.section import Section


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
