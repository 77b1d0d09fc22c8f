"""Settings from TOML files and from `--set key=value`."""

import os
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args, get_origin

from nli_spark.errors import SettingsError
from nli_spark.settings import Settings, setting_keys


def shipped_folder() -> Path:
    """The project's `conf/`: beside the package in a checkout, inside it in a wheel."""
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parent / "conf"


def read_config(name: str) -> dict[str, Any]:
    """Read a TOML file, given by its path or, for one in `conf/`, by its name."""
    shipped = shipped_folder() / f"{name.removeprefix('conf/').removesuffix('.toml')}.toml"
    given = Path(os.path.expanduser(name))  # noqa: PTH111
    path = next((path for path in (given, shipped) if path.is_file()), None)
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
    """Split `key=value`. The schema converts plain text. A list may be TOML, or values between commas."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not (key and equals):
        raise SettingsError(f"--set {assignment}: write it as key=value, such as --set evaluate.folds=10.")
    if text.startswith(("[", "{", '"', "'")):
        with suppress(tomllib.TOMLDecodeError):
            return key, tomllib.loads(f"value = {text}")["value"]
    field = setting_keys().get(key)
    if field and any(get_origin(kind) is tuple for kind in (field.annotation, *get_args(field.annotation))):
        # A shell takes the quotes out of ["a", "b"].
        return key, [item.strip() for item in text.strip("[]").split(",") if item.strip()]
    return key, text
