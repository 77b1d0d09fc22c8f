"""What `build_background` and `build_l1_models` record of their models, and whether those fit a run."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from nli_spark.annotate.annotator import Annotator
from nli_spark.features.streams import Family
from nli_spark.settings.annotate import AnnotateSettings
from nli_spark.storage.fingerprints import checksum, fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import Output, open_output

BACKGROUND_KIND = "background models"


@dataclass(frozen=True)
class Annotation:
    """What decides a text's symbols. Models and texts must agree in it."""

    language: str
    annotator: str
    mask_names: bool
    tagger: str  # a fingerprint
    treebank: str | None  # the checksum of the one that the tagger was trained on

    @classmethod
    def of(cls, annotator: Annotator, settings: AnnotateSettings) -> Self:
        description = annotator.description
        trained = settings.treebank and "tags" in annotator.layers
        return cls(
            description.language,
            description.engine.name if description.engine else "none",
            description.mask_names,
            fingerprint(description.engine),
            checksum(Location.parse(str(settings.treebank))) if trained else None,
        )

    def difference(self, wanted: "Annotation", with_tags: bool) -> str | None:
        """How this differs from `wanted`, in words."""
        for setting in ("language", "annotator", "mask_names"):
            if (own := getattr(self, setting)) != (other := getattr(wanted, setting)):
                return f"annotate.{setting}={own}, and the essays with {other}"
        # Training is unseeded, so two taggers from one treebank differ. They are equally good matches.
        same_tags = self.tagger == wanted.tagger or (self.treebank and self.treebank == wanted.treebank)
        return "another tagger than the essays" if with_tags and not same_tags else None


def describe_files(files: Mapping[Family, Sequence[str]]) -> list[dict[str, Any]]:
    """JSON for each family's files, which are given as paths from their folder."""
    return [{**asdict(family), "files": list(names)} for family, names in files.items()]


def locate_files(described: Sequence[Mapping[str, Any]], folder: Location) -> dict[Family, list[Location]]:
    return {
        Family(entry["kind"], entry["order"], entry["lowercase"]): [folder / name for name in entry["files"]]
        for entry in described
    }


def open_background(folder: Location) -> Output:
    return open_output(folder, BACKGROUND_KIND)


def stored_models(output: Output) -> dict[Family, Location]:
    return {
        family: file for family, [file] in locate_files(output.details["families"], output.folder).items()
    }
