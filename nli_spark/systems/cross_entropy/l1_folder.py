"""The output of `build_l1_models`: ARPA files, the annotator, and the essays that leave-one-out needs."""

from dataclasses import asdict, dataclass
from typing import Self

import pyarrow as pa

from nli_spark.annotate.annotator import Annotator, load_annotator
from nli_spark.annotate.corpus import load_corpus
from nli_spark.features.l1_models import copy_models, l1_models
from nli_spark.features.model_sets import Annotation, describe_files, locate_files
from nli_spark.features.streams import Family, layers_of
from nli_spark.settings import Settings
from nli_spark.settings.lm import Smoothing
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import Output, open_output, publish
from nli_spark.storage.parts import read_parts, write_parts
from nli_spark.storage.stages import StageCache
from nli_spark.systems.cross_entropy.families import usable_families, wanted_layers

_KIND = "L1 models"
_ANNOTATOR_FOLDER = "annotator"
_ESSAYS_FOLDER = "essays"


@dataclass(frozen=True)
class L1Folder:
    output: Output

    @classmethod
    def build(cls, settings: Settings, cache: StageCache, runner: Runner, out: Location) -> Self:
        cross_entropy_settings = settings.cross_entropy
        layers = wanted_layers(cross_entropy_settings)
        with publish(out, _KIND, checksums=True) as draft:
            corpus = load_corpus(settings, cache, runner, layers, with_test_split=False)
            families = usable_families(cross_entropy_settings, corpus.layers)
            models = l1_models(
                cache,
                runner,
                corpus.annotated,
                corpus.fingerprint,
                corpus.labels,
                families,
                cross_entropy_settings.smoothing,
            )
            essays = corpus.annotated.select(["l1", "author", *sorted(layers_of(families))])
            essays = essays.add_column(2, "digest", [corpus.essays["digest"].tolist()])
            write_parts(essays.to_batches(), draft.folder / _ESSAYS_FOLDER)
            draft.details.update(
                labels=corpus.labels,
                families=describe_files(copy_models(models, draft.folder)),
                smoothing=cross_entropy_settings.smoothing,
                annotator=corpus.annotator.save(draft.folder / _ANNOTATOR_FOLDER),
                annotation=asdict(Annotation.of(corpus.annotator, settings.annotate)),
            )
        return cls.open(out)

    @classmethod
    def open(cls, folder: Location) -> Self:
        return cls(open_output(folder, _KIND))

    @property
    def labels(self) -> list[str]:
        return list(self.output.details["labels"])

    @property
    def models(self) -> dict[Family, list[Location]]:
        """For each family, a file for each label."""
        return locate_files(self.output.details["families"], self.output.folder)

    @property
    def smoothing(self) -> Smoothing:
        return self.output.details["smoothing"]

    @property
    def annotation(self) -> Annotation:
        return Annotation(**self.output.details["annotation"])

    def annotator(self) -> Annotator:
        return load_annotator(self.output.folder / _ANNOTATOR_FOLDER, self.output.details["annotator"])

    def essays(self) -> pa.Table:
        """Those in the models: `l1`, `author`, `digest` and the layers."""
        return pa.Table.from_batches(read_parts(self.output.folder / _ESSAYS_FOLDER))
