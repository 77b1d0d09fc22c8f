"""Settings of the annotators."""

from typing import Literal

from nli_spark.runtime.settings.section import Section


class AnnotateSettings(Section):
    language: str = "en"
    """The language that the essays are written in."""
    annotator: Literal["spark-nlp", "spacy"] | None = None
    """Unset, it is Spark NLP."""
    treebank: str | None = None
    """A CoNLL-U file to train the tagger on."""
    tagger: str | None = None
    """A pretrained tagger's name, a tagger's folder, or `none`."""
    mask_names: bool = False
    """Replace names of people and places with a placeholder, in training and in scoring."""
