"""The errors that a user can correct. Each message gives the file, the value and the remedy."""

import errno
import os
import shlex
import sys

_PASSING_FAULTS = {errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE, errno.ENOMEM, errno.EMFILE}


class NliSparkError(Exception):
    """Base of every error that a job reports as one message, with no stack trace."""

    exit_status = 2


class SettingsError(NliSparkError):
    """A flag or a setting is missing, unknown or out of range."""


class InputError(NliSparkError):
    """A corpus or another input cannot be read or used."""


class ModelError(NliSparkError):
    """A stored model is damaged, incomplete, or of a newer format."""


class SetupError(NliSparkError):
    """Something that must be installed or downloaded is not there."""


class TaggerUnavailableError(SetupError):
    """Spark NLP cannot be fetched, or cannot run here."""


class OutputError(NliSparkError):
    """An output cannot be written."""


class TemporaryError(NliSparkError):
    """Nobody's mistake: the same command may well work later."""

    exit_status = 1


class ModelChangedError(ModelError, TemporaryError):
    """An output was written anew while it was in use."""


class TooManyRejectsError(NliSparkError):
    """A batch was scored and saved, but more of it was rejected than the settings allow."""

    exit_status = 3


def is_passing(error: BaseException | None) -> bool:
    """Whether a full disk or a failing store lies behind an error."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in _PASSING_FAULTS:
            return True
        error = error.__cause__
    return False


def python_command(arguments: str) -> str:
    """A command for this very Python, which need not be the one on PATH."""
    return f"{shlex.quote(sys.executable)} -m {arguments}"


def spacy_command(pipeline: str) -> str:
    """The command that installs spaCy and a pipeline where this job runs."""
    if script := os.environ.get("NLI_SPARK_SUBMIT"):
        return f"{shlex.quote(script)} setup spacy {pipeline}"
    install = python_command("pip install 'spacy>=3.8,<3.9'")
    return f"{install} && {python_command(f'spacy download {pipeline}')}"
