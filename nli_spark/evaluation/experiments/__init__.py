"""The result tables of both papers, run on the user's corpus."""

from nli_spark.errors import SettingsError
from nli_spark.evaluation.experiments import cimino, kriz
from nli_spark.evaluation.experiments.table import Table

TABLES = {table.name: table for table in (*kriz.TABLES, *cimino.TABLES)}


def tables_named(name: str) -> list[Table]:
    """One table, or all of a paper's."""
    tables = [table for table in TABLES.values() if name in (table.name, table.name.partition("-")[0])]
    if not tables:
        raise SettingsError(f"There is no table {name!r}. Give kriz, cimino, or one of: {', '.join(TABLES)}.")
    return tables
