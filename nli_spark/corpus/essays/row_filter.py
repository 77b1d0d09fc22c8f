"""`essays.where`: which rows of a table or of the metadata sheet are read."""

from collections import defaultdict
from collections.abc import Mapping
from typing import get_args

from nli_spark.corpus.essays.columns import Wanted, WantedColumn, name_key, wanted_columns
from nli_spark.corpus.essays.labels import label_key
from nli_spark.corpus.essays.record import Essay, UnreadableError
from nli_spark.settings.corpus import Column, EssaySettings

FILTERED = "they do not match essays.where"
_KEY_START = "where "


class RowFilter:
    def __init__(self, settings: EssaySettings) -> None:
        ours = wanted_columns(settings.columns)
        self._allowed: dict[str, set[str | None]] = defaultdict(set)
        self._barred: dict[str, set[str | None]] = defaultdict(set)
        columns = {}
        for condition in settings.where:
            left, _, value = condition.partition("=")
            name = left.removesuffix("!").strip()
            key = _KEY_START + name_key(name)
            (self._barred if left.endswith("!") else self._allowed)[key].add(label_key(value))
            # Our name for a column will do as well as the table's own.
            mapped = ours[name].names if name in ours else ()
            columns[key] = WantedColumn(tuple(dict.fromkeys((*mapped, name))))
        self.columns: Wanted = columns

    def passes(self, values: Mapping[str, str | None]) -> bool:
        """For the values of a row that was read with `columns`."""
        found = {key: label_key(values.get(key)) for key in self.columns}
        is_allowed = all(found[key] in allowed for key, allowed in self._allowed.items())
        return is_allowed and not any(found[key] in barred for key, barred in self._barred.items())

    def passes_essay(self, essay: Essay) -> bool:
        """An essay that is no table's row has only our columns."""
        names = {key: key.removeprefix(_KEY_START) for key in self.columns}
        if unknown := [name for name in names.values() if name not in get_args(Column)]:
            raise UnreadableError(
                f"it has no column {unknown[0]!r} for --where. Give a sheet with --metadata"
            )
        return self.passes({key: getattr(essay, name) for key, name in names.items()})
