"""Prints docs/settings.md from the schema."""

import json
from typing import Any, Literal, get_args, get_origin

from pydantic_core import to_jsonable_python

from nli_spark.settings import setting_keys

_INTRODUCTION = """\
# Settings

Each source overrides the one before it: the defaults below, each `--config FILE`, each `--set key=value`,
and the other flags. An unknown key or a value out of range stops the job before it starts.

```toml
system = "cross-entropy"

[cross_entropy]
families = ["characters:6", "tokens:3"]
```

```sh
nli-spark evaluate --config my.toml --set evaluate.folds=10 --essays essays.csv --out evaluation
nli-spark evaluate --config kriz-2015 --set cross_entropy.families=tokens:3,tags:3 ...
```

`--config` takes a TOML file's path, or the name of one in `conf/`. A relative path in a file starts from
the current folder. `sample:NAME` is a file of the bundled sample.
A job with no flags at all reads `conf/default.toml`.
"""


def settings_page() -> str:
    rows: dict[str, list[str]] = {}
    for key, field in setting_keys().items():
        default = to_jsonable_python(field.get_default(call_default_factory=True))
        shown = "" if default is None else f"`{json.dumps(default)}`"
        choices = ", ".join(f"`{choice}`" for choice in _choices(field.annotation))
        meaning = " ".join(f"{field.description} {f'Choices: {choices}.' if choices else ''}".split())
        rows.setdefault(key.rpartition(".")[0], []).append(f"| `{key}` | {shown} | {meaning} |\n")
    header = "| key | default | meaning |\n| --- | --- | --- |\n"
    sections = (f"\n## {section or 'General'}\n\n{header}{''.join(lines)}" for section, lines in rows.items())
    return _INTRODUCTION + "".join(sections)


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


if __name__ == "__main__":
    print(settings_page(), end="")
