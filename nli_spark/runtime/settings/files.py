"""Settings from TOML files and from `--set key=value`."""

import tomllib
from pathlib import Path
from typing import Any

from nli_spark.runtime.errors import SettingsError
from nli_spark.runtime.settings import Settings
from nli_spark.runtime.storage import PACKAGE_FOLDER


def shipped_folder() -> Path:
    """The project's `conf/`: beside the package in a checkout, inside it in a wheel."""
    inside = PACKAGE_FOLDER / "conf"
    return inside if inside.is_dir() else PACKAGE_FOLDER.parent / "conf"


def read_config(name: str) -> dict[str, Any]:
    """Read a TOML file, given by its path or, for one in `conf/`, by its name."""
    shipped = shipped_folder() / f"{name.removeprefix('conf/').removesuffix('.toml')}.toml"
    path = next((path for path in (Path(name).expanduser(), shipped) if path.is_file()), None)
    if path is None:
        names = ", ".join(sorted(path.stem for path in shipped_folder().glob("*.toml")))
        raise SettingsError(f"There is no settings file {name}. Give a TOML file's path, or one of: {names}.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"{path} cannot be read as TOML in UTF-8: {error}.") from error


def with_config(settings: Settings, name: str) -> Settings:
    return settings.changed(read_config(name), origin=name)


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """Split `key=value`. A list, a table or a quoted value is TOML. The schema converts any other."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not (key and equals):
        raise SettingsError(f"--set {assignment}: write it as key=value, such as --set evaluate.folds=10.")
    if not text.startswith(("[", "{", '"', "'")):
        return key, text
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(
            f'--set {assignment}: that is not TOML. Quote a list's texts, as in \'{key}=["a", "b"]\'.'
        ) from error
