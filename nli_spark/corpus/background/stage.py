"""The background as a cached table of texts."""

from typing import Any

from nli_spark.corpus.background.reading import Reader
from nli_spark.corpus.background.records import Cleaner
from nli_spark.corpus.background.sources import unpacked_bytes
from nli_spark.corpus.discovery import visible_files
from nli_spark.errors import InputError
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import Stage, StageCache


def background_stage(settings: Settings, cache: StageCache, runner: Runner) -> Stage:
    """`background.path` as a `table` with the columns `id` and `text`, whose texts have a bounded length."""
    if settings.background.path is None:
        raise InputError("No background text was given. Name it with --background.")
    root, share = Location.parse(settings.background.path), settings.background.sample
    files = visible_files(root, "--background")
    cleaner = Cleaner(share, settings.seed if share < 1 else 0)
    runner.choose(unpacked_bytes(files))

    def build(folder: Location) -> dict[str, Any]:
        reader = Reader(runner, root, "--background", cleaner)
        reader.write(folder / "table")
        return {"articles": reader.tally.articles, "broken": reader.broken}

    listing = [(file.location.uri, file.size, file.modified, file.version) for file in files]
    told_of = frozenset(cache.seen)
    stage = cache.stage("Reading the background", [listing, share, cleaner.seed], build)
    if stage.folder.parent not in told_of:
        log.info("The background has %s articles or lines.", f"{stage.details['articles']:,}")
        if broken := stage.details["broken"]:
            log.warning("Broken records of the background were skipped: %s.", broken)
    return stage
