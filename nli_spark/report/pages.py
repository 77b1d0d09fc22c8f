"""Self-contained HTML pages. Every value is escaped."""

from collections.abc import Sequence
from typing import Any

import jinja2

from nli_spark import __version__


def percent(share: float) -> str:
    return f"{100 * share:.1f}"


def percent_range(interval: Sequence[float]) -> str:
    return " to ".join(map(percent, interval))


def render(template_name: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nli_spark.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, percent_range=percent_range)
    return environment.get_template(template_name).render(version=__version__, **values)
