"""An answer as `identify` prints it."""

import json
from dataclasses import asdict

from nli_spark.model.given_texts import Answer


def answer_line(answer: Answer) -> str:
    """The id if there is one, the answer, and the three most probable L1s, with tabs between them."""
    if answer.probabilities is None:
        cells = [answer.id, f"not read: {answer.reason}"]
    else:
        top = ", ".join(f"{label} {answer.probabilities[label]:.2f}" for label in answer.top)
        verdict = f"{answer.predicted} ({answer.reason})" if answer.reason else answer.predicted
        cells = [answer.id, verdict, top]
    return "\t".join(_printable(cell) for cell in cells if cell is not None)


def answer_json(answer: Answer) -> str:
    return json.dumps(asdict(answer))


def _printable(cell: str) -> str:
    """An id comes from a user's file, and must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in cell)
