"""The one form that every text is brought to."""

import re
import unicodedata

_LINE_BREAK = re.compile(r"\r\n?")


def normalised(text: str) -> str:
    """The same text whether it was saved with CRLF or LF, and with composed or decomposed accents."""
    return unicodedata.normalize("NFC", _LINE_BREAK.sub("\n", text))
