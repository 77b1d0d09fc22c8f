"""The errors that a user can mend. Each message gives the file, the value and the remedy."""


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


class OutputError(NliSparkError):
    """An output cannot be written."""


class TooManyRejectsError(NliSparkError):
    """A batch was scored and saved, but more of it was rejected than the settings allow."""

    exit_status = 3
