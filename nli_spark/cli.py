"""The command line, the same under `nli-spark`, `submit.sh` and `spark-submit`."""

import argparse
import atexit
import gc
import io
import logging
import os
import re
import sys
import tempfile
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from typing import Any, NoReturn

from nli_spark import __version__, errors
from nli_spark.errors import NliSparkError, SettingsError, is_passing
from nli_spark.jobs.job import JOBS, Job, needs
from nli_spark.progress import log
from nli_spark.settings import Settings, parse_assignment, setting_keys, with_config
from nli_spark.spark.runner import Runner
from nli_spark.spark.session import (
    OUT_OF_MEMORY,
    LazySession,
    check_locale,
    find_or_start_session,
    reaching_stores_through,
)
from nli_spark.storage.fingerprints import new_run_id
from nli_spark.storage.location import Location
from nli_spark.storage.scratch import scratch_folder
from nli_spark.storage.stages import StageCache, job_folders, remove_old_logs, remove_unused_stages

# Importing these fills JOBS, in the order of --help.
from nli_spark.jobs import training, scoring, evaluation, pipeline, language_models, demo  # noqa  # isort: skip

FAILURE_STATUS = 1
INTERRUPTED_STATUS = 130
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_REPEATABLE = "essays.path"  # it takes one value each time, as a positional argument may follow it
_ERROR_IN_WORKER = re.compile(r"^nli_spark\.errors\.(\w+): (.+)$", re.MULTILINE)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the job that the first argument names, and exit with its status."""
    name, *rest = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    parser = argparse.ArgumentParser(
        prog="nli-spark",
        description="Tell writers' native languages from their texts. Each job has its own --help.",
        epilog="jobs:\n" + "\n".join(f"  {name:18}{JOBS[name].run.__doc__}" for name in JOBS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"nli-spark {__version__}")
    parser.add_argument("job", choices=JOBS, metavar="JOB")
    run_job(parser.parse_args([name]).job, rest)


def run_job(
    name: str, arguments: Sequence[str] | None = None, changes: Mapping[str, Any] | None = None
) -> NoReturn:
    """Run one job, and exit with its status. `changes` to the settings win over the flags."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log_file = None
    try:
        _prepare_process()
        job = JOBS[name]
        arguments = sys.argv[1:] if arguments is None else arguments
        settings = read_settings(name, arguments)
        if changes:
            settings = settings.changed(changes, origin="Spark's options")
        if job.writes:
            out, work = job_folders(settings)
            log_file = _log_file(name, work)
            remove_old_logs(Location.parse(log_file.parent), settings.work_days)
        else:
            out = work = Location.parse(scratch_folder()) / "work"  # a place that nothing creates
        check_locale(arguments, [out.uri, work.uri])
        session = LazySession(name, settings, log_file or scratch_folder() / "spark.log")
        with session.serving_a_job():
            job.run(settings, StageCache(work), Runner(session, settings.spark), out)
            remove_unused_stages(work, settings.work_days)
    except KeyboardInterrupt:
        log.error("Interrupted. Finished stages are kept for the next run.")
        sys.exit(INTERRUPTED_STATUS)
    except Exception as error:
        sys.exit(_report(error, log_file))
    sys.exit(0)


def _prepare_process() -> None:
    # Temporary files hold essays. There, no other user reads them, and a kill does not leave them for good.
    tempfile.tempdir = str(scratch_folder())
    # The Pythons that we start must not take a tokenize.py in the current folder for the library's.
    os.environ["PYTHONSAFEPATH"] = "1"
    # The libraries make a million lasting objects. By default Python searches them for garbage again and
    # again, and once more as it exits, which takes a fifth of a small job.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the locale cannot spell is no reason to fail.
        sys.stdout.reconfigure(errors="backslashreplace")


def read_settings(name: str, arguments: Sequence[str]) -> Settings:
    """A job's settings: the defaults or --like's, then each --config, each --set, and the other flags."""
    job = JOBS[name]
    given = vars(_parser(name, job).parse_intermixed_args(arguments))
    configs, assignments = given.pop("config"), given.pop("set")
    if not arguments or name == "demo":
        log.info("Reading conf/default.toml, which points at the bundled, model-written sample.")
        configs = ["default", *configs]
    changes = {key: value for key, value in given.items() if value not in (None, [])}

    def with_all_given(defaults: Settings) -> Settings:
        configured = reduce(with_config, configs, defaults)
        assigned = configured.changed(dict(map(parse_assignment, assignments)), origin="--set")
        return assigned.changed(changes, origin="the flags")

    settings = with_all_given(Settings())
    if settings.like:
        from nli_spark.model.model import settings_like

        # A model in a store needs Spark, which the job then finds running.
        with reaching_stores_through(partial(find_or_start_session, settings)):
            of_model = settings_like(Location.parse(settings.like))
        settings = with_all_given(Settings().changed(of_model, origin=settings.like))
    if job.writes and settings.out is None and (job.default_out or not arguments):
        settings = settings.changed({"out": job.default_out or f"out/{name}"})
    for flag in job.flags:
        if flag.required and reduce(getattr, flag.key.split("."), settings) in (None, ()):
            raise needs(name, flag.name)
    return settings


class _StoreOnce(argparse.Action):
    """argparse would keep the last of a flag's values, and drop the others without a word."""

    def __call__(self, parser: Any, given: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        if getattr(given, self.dest) not in (None, value):
            raise SettingsError(f"{flag} is given twice, and takes one value. Give it once.")
        setattr(given, self.dest, value)


def _parser(name: str, job: Job) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"nli-spark {name}",
        description=job.run.__doc__,
        epilog=f"example:\n  nli-spark {name} {job.example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    fields = setting_keys()
    for flag in job.flags:
        text = (fields[flag.key].description or "").replace("%", "%%")
        add = partial(parser.add_argument, metavar=flag.metavar, help=text)
        if not flag.name.startswith("-"):
            add(flag.key, nargs="*" if flag.many else "?")
        elif flag.metavar is None:
            add(flag.name, dest=flag.key, action="store_const", const=True)
        elif flag.key == _REPEATABLE:
            add(flag.name, dest=flag.key, action="append")
        elif flag.many:
            add(flag.name, dest=flag.key, action="extend", nargs="+")
        else:
            add(flag.name, dest=flag.key, action=_StoreOnce)
    parser.add_argument(
        "--config", action="append", default=[], metavar="FILE", help="TOML settings, or a name from conf/."
    )
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="Any one setting.")
    return parser


def _log_file(name: str, work: Location) -> Path:
    folder = Path(work.uri) / "logs" if work.is_local else scratch_folder().parent
    # A driver in a container of YARN's loses its disk. `yarn logs` shows what it leaves in these folders.
    if "CONTAINER_ID" in os.environ and (of_container := os.environ.get("LOG_DIRS")):
        folder = Path(of_container.split(",")[0])
    return folder / f"nli-spark-{name}-{new_run_id()}.log"


def _report(error: Exception, log_file: Path | None) -> int:
    """Tell the user, and give the exit status. A trace goes to the log, if that can be written."""
    if in_worker := _ERROR_IN_WORKER.search(str(error)):
        error = getattr(errors, in_worker[1], NliSparkError)(in_worker[2])
    if isinstance(error, NliSparkError):
        print(f"error: {error}", file=sys.stderr)
        return FAILURE_STATUS if is_passing(error) else error.exit_status
    trace = "".join(traceback.format_exception(error))
    if log_file:
        with suppress(OSError):
            Location(str(log_file.parent)).make_private_folder()
            with log_file.open("a", encoding="utf-8") as file:
                file.write(trace)
            cause = f"{type(error).__name__}: {' '.join(str(error).splitlines()[:2])[:400]}"
            if "java.lang.OutOfMemoryError" in trace:
                cause = OUT_OF_MEMORY
            print(f"failed: {cause}\nThe details are in {log_file}", file=sys.stderr)
            return FAILURE_STATUS
    print(trace, file=sys.stderr)
    return FAILURE_STATUS
