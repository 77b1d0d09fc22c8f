"""A user's own ARPA or KenLM binary files, as background models. A file's name says what it is a model of."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from nli_spark.corpus.model_files import is_binary_file
from nli_spark.errors import ModelError
from nli_spark.features.streams import Family
from nli_spark.lm.loading import load_file, require_loadable
from nli_spark.lm.mending import mend_arpa
from nli_spark.storage.fingerprints import checksum, fingerprint, listing_fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import MANIFEST_NAME
from nli_spark.storage.stages import StageCache

_NAME = re.compile(
    r"((?:characters|tokens|suffixes[2-6]|tags)(?:_[1-8])?)\.(?:arpa|lm|bin|binary|klm)(?:\.(?:gz|bz2|xz))?",
    re.IGNORECASE,
)
_ARPA_NAME = "background.arpa"


@dataclass(frozen=True)
class OwnModels:
    path: Location
    files: dict[str, Location]  # by a family's kind, such as "tokens", or by its stem, such as "tokens_3"

    @classmethod
    def find(cls, path: Location) -> Self | None:
        """One file, which is of tokens unless its name says otherwise, or a folder of such named files.

        None for anything else, such as the output of `build_background`.
        """
        entry = path.stat()
        if entry and not entry.is_dir:
            return cls(path, {_subject(path) or "tokens": path})
        if (path / MANIFEST_NAME).exists():
            return None
        files: dict[str, Location] = {}
        for file in (child.location for child in path.children()):
            if subject := _subject(file):
                if subject in files:
                    raise ModelError(f"{path} has both {files[subject].name} and {file.name}. Keep one.")
                files[subject] = file
        return cls(path, files) if files else None

    @property
    def fingerprint(self) -> str:
        return fingerprint({subject: checksum(file) for subject, file in self.files.items()})

    def serving(self, families: Sequence[Family]) -> dict[Family, Location]:
        """The file of each family that has one. Its order need not be the family's."""
        found = {family: self.files.get(family.stem) or self.files.get(family.kind) for family in families}
        return {family: file for family, file in found.items() if file}


def checked_model(cache: StageCache, file: Location) -> Location:
    """A binary model itself, or else a cached copy of the ARPA file in the form that our own models have."""

    def check(folder: Location) -> bool:
        with file.reading() as source:
            if is_binary_file(source):
                load_file(source, str(file))
                return True
            with (folder / _ARPA_NAME).writing() as copy:
                require_loadable(mend_arpa(source, copy, str(file)))
        return False

    stage = cache.stage("Checking a background model", listing_fingerprint(file), check)
    is_binary = stage.details
    return file if is_binary else stage.folder / _ARPA_NAME


def _subject(file: Location) -> str | None:
    named = _NAME.fullmatch(file.name)
    return named[1].lower() if named else None
