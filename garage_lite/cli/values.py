"""Reads settings as people type them, on the command line and in files."""

import ast
import json
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from garage_lite.core import ConfigError

_WORDS = {"true": True, "false": False, "none": None, "null": None}
_MULTIPLES = {"k": 1_000, "m": 1_000_000}


def parse_value(text: str) -> Any:
    """A number such as 1e-3 or 100k, true, false, none, a list such as 64,64, a dict, or a word."""
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if match := re.fullmatch(r"(\d+(?:\.\d+)?)([km])", text.lower()):
        return round(float(match[1]) * _MULTIPLES[match[2]])
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError):
        return text


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    settings = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise ConfigError(f"--set takes NAME=VALUE, such as lr=1e-3, not {assignment!r}.")
        settings[name.strip().replace("-", "_")] = parse_value(text)
    return settings


def read_settings(config: Path | None, assignments: Iterable[str] | None) -> dict[str, Any]:
    """What `--config` gives, with `--set` over it."""
    return {**(read_config(config) if config else {}), **parse_assignments(assignments or ())}


def read_config(path: Path) -> dict[str, Any]:
    readers = {".json": json.loads, ".toml": tomllib.loads}
    if path.suffix.lower() not in readers:
        raise ConfigError(f"The config {path} must be a .json or a .toml file.")
    try:
        data = path.read_bytes()
        settings = readers[path.suffix.lower()](data.decode(json.detect_encoding(data)))
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read the config {path}: {error}.") from None
    if not isinstance(settings, dict):
        raise ConfigError(f"The config {path} must map the names of settings to their values.")
    return {
        name.replace("-", "_"): parse_value(value) if isinstance(value, str) else value
        for name, value in settings.items()
    }
