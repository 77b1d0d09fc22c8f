"""The keys that `aws configure` has stored, which are not among the S3 connector's own sources."""

import configparser
import os
from pathlib import Path

from nli_spark.errors import SettingsError

_PROPERTY_OF_ENTRY = {
    "aws_access_key_id": "fs.s3a.access.key",
    "aws_secret_access_key": "fs.s3a.secret.key",
    "aws_session_token": "fs.s3a.session.token",
}


def profile_keys() -> dict[str, str]:
    """Hadoop's properties for the profile in AWS_PROFILE. As in AWS's tools, keys in the environment win."""
    if "AWS_ACCESS_KEY_ID" in os.environ:
        return {}
    file = Path(os.environ.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")).expanduser()
    profiles = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        profiles.read(file, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError):
        # The parser's message quotes the line, and so a key.
        raise SettingsError(f"{file} cannot be read. Write it again with `aws configure`.") from None
    profile = os.environ.get("AWS_PROFILE", "default")
    entries = dict(profiles[profile]) if profile in profiles else {}
    return {name: entries[entry] for entry, name in _PROPERTY_OF_ENTRY.items() if entry in entries}
