"""TEMPORARY: the signatures with a location. Move to corpus.discovery and corpus.reading."""

from typing import Any

from nli_spark.corpus import discovery, reading, text_files


def essay_files(location: Any, settings: Any) -> Any:
    return [file.entry for file in discovery.essay_files(settings)]


def layout_name(location: Any, settings: Any) -> str:
    return discovery.layout_name(settings)


def source_name(location: Any, file: Any) -> str:
    name = file.location.relative_to(location) or file.location.name
    return str(name.encode(errors="backslashreplace").decode())


def encoding_of(settings: Any, source: str) -> str:
    return text_files.encoding_of(settings, f"{settings.path}/{source}")


def read_essays(location: Any, settings: Any, files: Any = None, layers: Any = frozenset()) -> Any:
    if files is not None:
        wanted = {file.location for file in files}
        files = [f for f in discovery.discover(settings, labelled=False).files if f.entry.location in wanted]
    return reading.read_essays(settings, files, layers)
