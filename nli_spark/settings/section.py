"""The base of every group of settings, and the looser ways in which a value may be given."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Section(BaseModel):
    """Frozen, and closed to unknown keys. A field's docstring is its --help and its entry in the manual."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, coerce_numbers_to_str=True
    )


def as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def with_dots(table: dict[str, Any]) -> dict[str, Any]:
    """Undo the inner tables that TOML and --set make of a name with dots, such as old.csv."""
    flat: dict[str, Any] = {}
    for name, value in table.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{rest}": inner for rest, inner in with_dots(value).items()}
        else:
            flat[name] = value
    return flat


OneOrMore = Annotated[tuple[str, ...], BeforeValidator(as_list)]
