"""The feature families, and the stream of symbols that each reads off an annotated text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.corpus.schema import Layer
from nli_spark.errors import SettingsError
from nli_spark.lm.loading import require_loadable
from nli_spark.lm.symbols import escape, list_offsets
from nli_spark.settings.systems import CrossEntropySettings
from nli_spark.storage.location import Location

_SUFFIXES = "suffixes"


@dataclass(frozen=True, order=True)
class Family:
    kind: str  # characters, tokens, suffixes2 to suffixes6, or tags
    order: int
    lowercase: bool

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.order}"

    @property
    def stem(self) -> str:
        """The name as it stands in files and columns, where Hadoop and SQL would trip over a colon."""
        return f"{self.kind}_{self.order}"

    @property
    def layer(self) -> Layer:
        """The annotation that it reads, which is also the column's name."""
        return "tags" if self.kind == "tags" else "tokens"


ModelFiles = Mapping[Family, Sequence[Location]]


def layers_of(families: Iterable[Family]) -> list[Layer]:
    return sorted({"tokens", *(family.layer for family in families)})


def wanted_families(settings: CrossEntropySettings) -> list[Family]:
    """From names such as "tokens:3". Tags always keep their case."""
    names = (name.split(":") for name in settings.families)
    return [Family(kind, int(order), settings.lowercase and kind != "tags") for kind, order in names]


def wanted_layers(settings: CrossEntropySettings) -> frozenset[Layer]:
    """It refuses an order that KenLM cannot load, so call it before any counting."""
    families = wanted_families(settings)
    require_loadable(max(family.order for family in families))
    return frozenset(layers_of(families))


def usable_families(settings: CrossEntropySettings, layers: frozenset[Layer]) -> list[Family]:
    families = [family for family in wanted_families(settings) if family.layer in layers]
    if not families:
        raise SettingsError(
            f"cross_entropy.families has only {', '.join(settings.families)}, and there is no tagger. "
            "Add --treebank or --tagger, or another family."
        )
    return families


def stream(batch: pa.RecordBatch, family: Family) -> pa.ListArray:
    """For each row of an annotated batch, its sentences, as lists of the family's escaped symbols."""
    texts = batch.column(family.layer)
    sentences = texts.flatten()
    words, offsets = sentences.flatten(), list_offsets(sentences)
    if family.lowercase:
        words = pc.utf8_lower(words)
    if family.kind == "characters":
        words, offsets = _characters(pa.ListArray.from_arrays(offsets, words))
    elif family.kind.startswith(_SUFFIXES):
        words = pc.utf8_slice_codeunits(words, -int(family.kind.removeprefix(_SUFFIXES)))
    return pa.ListArray.from_arrays(list_offsets(texts), pa.ListArray.from_arrays(offsets, escape(words)))


def _characters(sentences: pa.ListArray) -> tuple[pa.StringArray, NDArray[np.int64]]:
    """The code points of each sentence, with one space between its tokens, and each sentence's offset."""
    lines = pc.binary_join(sentences, " ")
    content = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()
    continues_a_character = np.frombuffer(content, dtype=np.uint8) >> 6 == 0b10
    bounds = np.append(np.flatnonzero(~continues_a_character), content.size).astype(np.int32)
    characters = pa.StringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), content)
    return characters, np.append(0, np.cumsum(pc.utf8_length(lines)))
