"""The ways in which a cell's system differs from its paper's, other than by a missing layer."""

from dataclasses import dataclass

from nli_spark.annotate.corpus import Corpus
from nli_spark.settings import Settings
from nli_spark.systems.registry import system_class

_LIBLINEAR_PASSES = 1000
# Settings that say where something is kept, or that have a departure of their own.
_NOT_OF_THE_METHOD = {"l1_models", "background_models", "background_by_reference", "sentence_passes"}


@dataclass(frozen=True)
class Departure:
    mark: str
    explanation: str
    is_comparable: bool  # whether the paper's figure may still stand beside the cell


DEPARTURES = {
    "no-background": Departure(
        "ᵃ", "The pooled training essays are the background, where the paper has Wikipedia.", False
    ),
    "no-metadata": Departure(
        "ᵇ", "The essays lack the prompt or the proficiency that the paper uses.", False
    ),
    "own-settings": Departure("ᶜ", "Your settings change the paper's method.", False),
    "presence": Departure(
        "ᵈ", "A word counts by its presence, where the organisers appear to use normalised counts.", True
    ),
    "sentence-ends": Departure(
        "ᵉ", "An essay's n-grams never cross a sentence's end. The paper names no such limit.", True
    ),
    "few-passes": Departure(
        "ᶠ", "The sentence classifier stops after stacked.sentence_passes, and not at convergence.", True
    ),
}


def departures(settings: Settings, paper: Settings, corpus: Corpus) -> list[str]:
    """Names in DEPARTURES. `paper` has the cell's settings without any of the user's."""
    stacked, is_stacked = settings.stacked, settings.system == "stacked"
    of_documents = is_stacked and stacked.architecture in ("stacked", "not-stacked")
    of_sentences = is_stacked and stacked.architecture != "not-stacked"
    is_unigram = stacked.features == ("words",) and stacked.token_order == 1
    categories = system_class(settings.system).categories(settings)
    found = {
        "no-background": not (
            is_stacked or settings.background.path or settings.cross_entropy.background_models
        ),
        "no-metadata": any(corpus.essays[name].isna().all() for name in categories),
        "own-settings": _method(settings) != _method(paper),
        "presence": is_unigram and stacked.architecture == "not-stacked",
        "sentence-ends": of_documents and not is_unigram,
        "few-passes": of_sentences and stacked.sentence_passes < _LIBLINEAR_PASSES,
    }
    return [name for name in DEPARTURES if found[name]]


def _method(settings: Settings) -> tuple[object, ...]:
    section = settings.stacked if settings.system == "stacked" else settings.cross_entropy
    return section.model_dump(exclude=_NOT_OF_THE_METHOD), settings.annotate.mask_names, settings.new_prompts
