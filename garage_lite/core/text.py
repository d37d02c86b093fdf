"""Text as editors and spreadsheets save it."""

import json
import re


def decode(data: bytes) -> str:
    """From UTF-8, UTF-16 or what Windows calls ANSI, with any byte-order mark and line ends."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252")
    return re.sub(r"\r\n?", "\n", text).replace("\N{NO-BREAK SPACE}", " ")
