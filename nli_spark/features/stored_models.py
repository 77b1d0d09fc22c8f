"""Language models in folders: a trained model's, `build_background`'s, and a user's own files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from nli_spark.errors import ModelError
from nli_spark.features.streams import Family, ModelFiles
from nli_spark.settings import Settings
from nli_spark.storage.fingerprints import checksum, fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import MANIFEST_NAME, open_output

BACKGROUND_KIND = "background models"
_OWN_NAME = re.compile(
    r"((?:characters|tokens|suffixes[2-6]|tags)(?:_[1-8])?)\.(?:arpa|lm|bin|binary|klm)(?:\.(?:gz|bz2|xz))?"
)


def copy_models(models: ModelFiles, folder: Location, layout: str = "{stem}/{name}") -> list[dict[str, Any]]:
    """Copy each file to the path that `layout` gives it. Returns the JSON that `locate_files` takes."""
    described = []
    for family, files in models.items():
        paths = [layout.format(stem=family.stem, name=file.name) for file in files]
        for file, path in zip(files, paths, strict=True):
            file.copy_to(folder / path)
        described.append({**asdict(family), "files": paths})
    return described


def locate_files(described: Sequence[Mapping[str, Any]], folder: Location) -> dict[Family, list[Location]]:
    return {
        Family(entry["kind"], entry["order"], entry["lowercase"]): [folder / name for name in entry["files"]]
        for entry in described
    }


def open_models(settings: Settings, folder: Location, description: dict[str, Any]) -> ModelFiles:
    """A trained model's files. The settings may say where a background that it only refers to has moved."""
    models = locate_files(description["families"], folder)
    if not (reference := description["background_reference"]):
        return models
    source = Location.parse(settings.cross_entropy.background_models or reference["path"])
    remedy = "Say where they are now with --set cross_entropy.background_models=DIR, or train again."
    if not source.exists():
        raise ModelError(f"The model refers to background models in {source}, which is missing. {remedy}")
    given = GivenBackground.open(source)
    if given.fingerprint != reference["fingerprint"]:
        raise ModelError(f"{source} holds other background models than those used in training. {remedy}")
    for family, file in given.serving(list(models)).items():
        models[family].append(file)
    return models


@dataclass(frozen=True)
class GivenBackground:
    """What --background-models names: the output of `build_background`, or the user's own files."""

    path: Location
    built: dict[Family, Location]
    details: dict[str, Any]  # of `build_background`'s manifest
    own: dict[str, Location]  # by a family's kind, such as "tokens", or by its stem, such as "tokens_3"
    fingerprint: str

    @classmethod
    def open(cls, path: Location) -> Self:
        if own := _own_files(path):
            return cls(path, {}, {}, own, fingerprint({name: checksum(file) for name, file in own.items()}))
        output = open_output(path, BACKGROUND_KIND)
        files = locate_files(output.details["families"], output.folder)
        built = {family: file for family, [file] in files.items()}
        return cls(path, built, output.details, {}, output.fingerprint)

    def serving(self, families: Sequence[Family]) -> dict[Family, Location]:
        """The file of each family that has one. The order of a user's own need not be the family's."""
        return {
            family: file
            for family in families
            if (file := self.built.get(family) or self.own.get(family.stem) or self.own.get(family.kind))
        }


def _own_files(path: Location) -> dict[str, Location]:
    """One file, which is of tokens unless its name says otherwise, or a folder's files that are so named."""
    if (entry := path.stat()) and not entry.is_dir:
        named = _OWN_NAME.fullmatch(path.name.lower())
        return {named[1] if named else "tokens": path}
    files: dict[str, Location] = {}
    for child in [] if (path / MANIFEST_NAME).exists() else path.children():
        if named := _OWN_NAME.fullmatch(child.location.name.lower()):
            if other := files.get(named[1]):
                raise ModelError(f"{path} has both {other.name} and {child.location.name}. Keep one.")
            files[named[1]] = child.location
    return files
