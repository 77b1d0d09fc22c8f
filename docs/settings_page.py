"""Prints docs/settings.md from the schema."""

import json
from typing import Any, Literal, get_args, get_origin

from pydantic_core import to_jsonable_python

from nli_spark.cli import JOBS
from nli_spark.settings import setting_keys

_INTRODUCTION = """\
# Settings

Each source overrides the one before it: the defaults below, each `--config FILE`, each `--set key=value`,
and the other flags.

```toml
system = "cross-entropy"

[cross_entropy]
families = ["characters:6", "tokens:3"]
```

```sh
nli-spark evaluate --config my.toml --set evaluate.folds=10 --essays essays.csv --out evaluation
```

`--config` takes a TOML file's path, or the name of one in `conf/`. A relative path in a file starts from
the current folder. `sample:NAME` is a file of the bundled sample.
"""
_WITH_FLAGS = """
## Settings with a flag

`nli-spark JOB --help` describes each of a job's flags.

| key | flag | default |
| --- | --- | --- |
"""
_WITHOUT_FLAGS = """
## The other settings

| key | default | meaning |
| --- | --- | --- |
"""


def settings_page() -> str:
    flags = {flag.key: flag.name for job in JOBS.values() for flag in job.flags}
    with_flags, without_flags = [], []
    for key, field in setting_keys().items():
        default = to_jsonable_python(field.get_default(call_default_factory=True))
        shown = "" if default in (None, [], {}) else f"`{json.dumps(default)}`"
        if flags.get(key, "").startswith("--"):
            with_flags.append(f"| `{key}` | `{flags[key]}` | {shown} |\n")
            continue
        choices = ", ".join(f"`{choice}`" for choice in _choices(field.annotation))
        meaning = " ".join(f"{field.description} {f'Choices: {choices}.' if choices else ''}".split())
        without_flags.append(f"| `{key}` | {shown} | {meaning} |\n")
    return "".join([_INTRODUCTION, _WITH_FLAGS, *with_flags, _WITHOUT_FLAGS, *without_flags])


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


if __name__ == "__main__":
    print(settings_page(), end="")
