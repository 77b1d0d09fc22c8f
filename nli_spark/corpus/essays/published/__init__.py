"""Corpora as their publishers lay them out. The end of a file's path tells which one it belongs to."""

from nli_spark.corpus.essays.published.fce import Fce
from nli_spark.corpus.essays.published.icnale import Icnale
from nli_spark.corpus.essays.published.layout import Layout
from nli_spark.corpus.essays.published.pelic import Pelic
from nli_spark.corpus.essays.published.toefl import Nli2013, Nli2017, Toefl11
from nli_spark.settings.corpus import EssaySettings
from nli_spark.storage.location import Location

_LAYOUTS = (Toefl11, Nli2013, Nli2017, Fce, Pelic, Icnale)


class PublishedLayouts:
    """One of each layout, so that an index is read once."""

    def __init__(self, settings: EssaySettings) -> None:
        self.broken_indexes: dict[Location, str] = {}  # of those that were needed so far, with the cause
        self._layouts = [layout(settings, self.broken_indexes) for layout in _LAYOUTS]

    def of(self, file: Location) -> Layout | None:
        return next((layout for layout in self._layouts if layout.claims(file)), None)
