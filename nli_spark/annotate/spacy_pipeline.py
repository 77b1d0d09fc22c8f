"""Annotation with spaCy, which is imported only once a text needs it."""

from dataclasses import dataclass
from functools import lru_cache
from importlib import metadata, util
from typing import Any

from nli_spark.annotate.rules import passages
from nli_spark.corpus.schema import Annotation, Layer
from nli_spark.errors import SetupError, python_command, spacy_command
from nli_spark.progress import log
from nli_spark.settings.corpus import AnnotateSettings
from nli_spark.storage.location import Location

_PASSAGES_IN_A_BATCH = 32
_LAYERS_OF_COMPONENT: dict[str, set[Layer]] = {
    "tagger": {"tags", "coarse_tags"},
    "morphologizer": {"tags", "coarse_tags"},
    "lemmatizer": {"lemmas"},
    "parser": {"syntax"},
}
# Each column's value for a word, given where its sentence starts.
_COLUMNS: dict[str, Any] = {
    "tokens": lambda word, start: word.text,
    "tags": lambda word, start: word.tag_ or word.pos_,
    "coarse_tags": lambda word, start: word.pos_ or "X",
    "lemmas": lambda word, start: word.lemma_ or word.text,
    "heads": lambda word, start: 0 if word.head.i == word.i else word.head.i - start + 1,
    "relations": lambda word, start: "root" if word.head.i == word.i else word.dep_,
}


@dataclass(frozen=True)
class Pipeline:
    """An installed spaCy package. It is code, so a model holds only its name and version."""

    name: str
    version: str
    layers: frozenset[Layer]  # those that it can make

    def fill(self, texts: list[Annotation], layers: frozenset[Layer]) -> None:
        """Add to each text those of the layers that it lacks."""
        nlp = _load(self, layers)
        columns = {*(layers - {"syntax"}), "heads", "relations"} if "syntax" in layers else layers
        inputs = []
        for text in texts:
            if missing := columns - text.keys():
                inputs += [(part, (text, missing)) for part in _parts(nlp, text)]
                text.update({name: [] for name in missing})
        for doc, (text, missing) in nlp.pipe(inputs, as_tuples=True, batch_size=_PASSAGES_IN_A_BATCH):
            for sentence in doc.sents if "tokens" in missing else [doc[:]]:
                words = list(sentence)
                for name in missing:
                    text[name].append([_COLUMNS[name](word, sentence.start) for word in words])


def choose_pipeline(settings: AnnotateSettings, wanted: frozenset[Layer]) -> Pipeline | None:
    """The language's pipeline, if spaCy is asked for, or if syntax is wanted and it is installed."""
    is_asked_for = settings.annotator == "spacy" or settings.spacy_pipeline
    if settings.annotator == "spark-nlp" or not (is_asked_for or "syntax" in wanted):
        return None
    name = settings.spacy_pipeline or usual_pipeline(settings.language)
    pipeline = require_pipeline(name) if is_asked_for else find_pipeline(name)
    names_tagger = settings.treebank or settings.tagger not in (None, "none")
    if pipeline and (settings.annotator is None or names_tagger):
        log.info("Annotating with spaCy's %s. --treebank and --tagger serve --annotator spark-nlp.", name)
    return pipeline


def usual_pipeline(language: str) -> str:
    return f"{language}_core_{'web' if language in ('en', 'zh') else 'news'}_sm"


def find_pipeline(name: str) -> Pipeline | None:
    """A name is never imported unless its package declares a pipeline."""
    declared = next(iter(metadata.entry_points(group="spacy_models", name=name)), None)
    if declared is None or declared.dist is None or util.find_spec("spacy") is None:
        return None
    components = Location.parse(str(declared.dist.locate_file(f"{name}/meta.json"))).read_json()["pipeline"]
    layers = (_LAYERS_OF_COMPONENT.get(component, ()) for component in components)
    return Pipeline(name, declared.dist.version, frozenset[Layer]({"tokens"}).union(*layers))


def require_pipeline(name: str, version: str | None = None) -> Pipeline:
    pipeline = find_pipeline(name)
    if pipeline is None:
        raise SetupError(
            f"spaCy's pipeline {name!r} is not installed. On the driver and on every executor, "
            f"run `{spacy_command(name)}`."
        )
    if version not in (None, pipeline.version):
        raise SetupError(
            f"spaCy's pipeline {name} is needed at version {version}, and {pipeline.version} is installed. "
            f"Run `{python_command(f'spacy download --direct {name}-{version}')}`, or train the model again."
        )
    return pipeline


@lru_cache(maxsize=1)
def _load(pipeline: Pipeline, layers: frozenset[Layer]) -> Any:
    require_pipeline(pipeline.name, pipeline.version)
    import spacy

    nlp = spacy.load(pipeline.name, exclude=["ner"] if "lemmas" in layers else ["ner", "lemmatizer"])
    # The parser finds the sentences too, but a component that does only that is much faster.
    if "syntax" not in layers and "senter" in nlp.disabled:
        nlp.enable_pipe("senter")
        nlp.disable_pipe("parser")
    return nlp


def _parts(nlp: Any, text: Annotation) -> list[Any]:
    """What spaCy is given of a text: its passages, or else each of the sentences whose tokens it brings."""
    from spacy.tokens import Doc

    if "tokens" not in text:
        return passages(text["text"])
    return [
        Doc(nlp.vocab, words, sent_starts=[place == 0 for place in range(len(words))])
        for words in text["tokens"]
    ]
