"""A model's card: what it knows, how it was made, how well it does, and what it is not for."""

import json
from collections.abc import Mapping
from typing import Any

from nli_spark.corpus.labels import shown
from nli_spark.settings import Settings, setting_keys

CARD_FILE = "README.md"
# These say which files a job read and how, or belong to other jobs.
_NOT_OF_TRAINING = ("essays", "like", "adapt_to", "evaluate", "experiment", "undetermined")
_OF_TRAINING = {f"essays.{name}" for name in ("keep_l1s", "drop_l1s", "rename_l1s", "min_essays")}
_PROPER_USE = """\
An answer is a guess among the L1s above. A writer with another L1 still gets one of them, and texts from
another task, school or level get less reliable answers. Do not use it to decide about a person: not on
admission, employment, asylum, nationality, discipline or authorship."""


def training_settings(recorded: Mapping[str, Any]) -> dict[str, Any]:
    """Of `Settings.for_the_record`, those that shape a model and that this release has, by dotted keys."""
    found = {}
    for key in setting_keys():
        section, _, name = key.rpartition(".")
        values = recorded.get(section, {}) if section else recorded
        if name in values and (key in _OF_TRAINING or (section or name) not in _NOT_OF_TRAINING):
            found[key] = values[name]
    return found


def card_text(details: Mapping[str, Any]) -> str:
    """The card as Markdown, from a manifest's details. What users named is indented, and so stays text."""
    essays, defaults = details["essays"], training_settings(Settings().for_the_record())
    chosen = training_settings(details["settings"])
    changed = {key: value for key, value in chosen.items() if key == "system" or value != defaults.get(key)}
    paragraphs = [
        "# A model that tells a writer's native language (L1)",
        f"It reads texts in the language `{details['annotator']['language']}`, of {details['min_words']} or "
        f"more words. It was trained on {sum(essays.values()):,} essays of {len(essays)} L1s:",
        "\n".join(f"    {count:>9,}  {shown(label)}" for label, count in essays.items()),
        details["notice"],
        f"The training data's fingerprint is {details.get('training_data', 'not recorded')}.",
        "## Held-out figure",
        _held_out_text(details.get("held_out")),
        adaptation_text(details),
        "## Settings",
        "All others have their defaults, and `_manifest.json` lists them. `train --like` uses them again.",
        "\n".join(f"    {key} = {json.dumps(value, ensure_ascii=False)}" for key, value in changed.items()),
        "## Versions",
        ", ".join(f"{name} {version}" for name, version in details["versions"].items()),
        "## What it should not be used for",
        _PROPER_USE,
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def adaptation_text(details: Mapping[str, Any]) -> str | None:
    """What came of `--adapt-to`, if it was given."""
    if not (record := details.get("adaptation")):
        return None
    outcome = "was adapted" if record["adapter"] else "was not adapted"
    reason = "There were too few held-out training essays to rehearse on."
    if rehearsal := record["rehearsal"]:
        reason = (
            f"In a rehearsal on {rehearsal['essays']:,} held-out training essays, accuracy was "
            f"{rehearsal['unadapted']:.1%} unadapted and {rehearsal['adapted']:.1%} adapted."
        )
    return f"The model {outcome} to the {record['texts']:,} unlabelled texts.\n{reason}"


def _held_out_text(figure: Mapping[str, Any] | None) -> str:
    if figure is None:
        return "None is recorded. `nli-spark evaluate` measures one."
    low, high = figure["interval"]
    return (
        f"Macro-F1 is {100 * figure['macro_f1']:.1f} (95% interval {100 * low:.1f} to {100 * high:.1f}) on "
        f"{figure['essays']:,} training essays, each scored without its writer.\n"
        "These scores also tuned the model, so `nli-spark evaluate` gives a stricter figure."
    )
