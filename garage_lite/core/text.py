"""Decodes users' text files, and escapes their text for the console and for Markdown."""

import html
import json
import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_MARKDOWN = re.compile(
    r"[\\`*|$~#]"  # Markup wherever it stands.
    r"|(?<![^\W_])_|_(?![^\W_])"  # An underscore, unless it is inside a word.
    r"|(?<=\])[(:]"  # A link's target.
    r"|^[-+\[]|(?<=^\d)[.)](?= )|(?<=^\d\d)[.)](?= )"  # What would open a list or a checkbox.
)


def decode(data: bytes) -> str:
    """Decode UTF-8 or UTF-16, and make all line ends LF. An invalid byte becomes U+FFFD."""
    return re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data), errors="replace"))


def one_line(text: str) -> str:
    r"""For the console: a newline shows as `\n`, and an escape code does not reach the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> list[str]:
    """The text's lines, each escaped for the console by `one_line`."""
    return [one_line(line) for line in re.split(r"\r?\n", text)]


def as_markdown(text: str) -> str:
    """Markdown that renders as this text, also in a heading, a list or a table's cell."""
    escaped = (_MARKDOWN.sub(r"\\\g<0>", line) for line in printable_lines(text))
    return "<br>".join(html.escape(line, quote=False) for line in escaped)
