"""Reads settings as people type and save them, in YAML, TOML or JSON. It never runs code."""

import ast
import json
import re
import tomllib
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import yaml

from garage_lite.core import ConfigError

_WORDS = {"true": True, "false": False, "none": None, "null": None}
_YAML_WORDS = {"yes": True, "on": True, "no": False, "off": False, "~": None, "": None}
_MULTIPLES = {"k": 1_000, "m": 1_000_000}
_MAX_BYTES, _MAX_DEPTH, _MAX_VALUES = 2**20, 50, 100_000
_TOO_DEEP = f"it is nested over {_MAX_DEPTH} deep"


def parse_value(text: str) -> Any:
    """A number such as 1e-3 or 100k, true, false, none, a list such as 64,64, a dict, or a word."""
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if match := re.fullmatch(r"(\d+(?:\.\d+)?)([km])", text.lower()):
        return round(float(match[1]) * _MULTIPLES[match[2]])
    try:
        with warnings.catch_warnings(action="ignore"):  # About Python's syntax, which this is not.
            return ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return text


def read_config(path: Path) -> dict[str, Any]:
    """A file's settings, with dashes in their names made underscores and texts read as values."""
    readers: dict[str, Callable[[str], Any]] = {
        ".json": _read_json,
        ".toml": tomllib.loads,
        ".yaml": _read_yaml,
        ".yml": _read_yaml,
    }
    if path.suffix.lower() not in readers:
        raise ConfigError(f"The config {path} must be a .yaml, .toml or .json file.")
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise ValueError("it is over 1 MB")
        settings = _parse_texts(readers[path.suffix.lower()](_decode(data)), 0)
        if not isinstance(settings, dict):
            raise ValueError("it must map the names of settings to their values")
        return _unique((name.strip().replace("-", "_"), value) for name, value in settings.items())
    except RecursionError:
        raise ConfigError(f"Cannot read the config {path}: {_TOO_DEEP}.") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read the config {path}: {error}.") from None


def _decode(data: bytes) -> str:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252")  # What Windows editors call ANSI.
    return re.sub(r"\r\n?", "\n", text)


def _parse_texts(value: Any, depth: int) -> Any:
    if depth > _MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, dict):
        return {key: _parse_texts(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_parse_texts(item, depth + 1) for item in value]
    return parse_value(value) if isinstance(value, str) else value


class _RepeatedKeyError(ValueError):
    def __init__(self, key: str) -> None:
        super().__init__(f"{key} is given twice")
        self.key = key


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise _RepeatedKeyError(key)
        table[key] = value
    return table


def _read_json(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_unique)
    except _RepeatedKeyError as error:
        places = re.finditer(rf"{re.escape(json.dumps(error.key))}\s*:", text)
        lines = [str(text.count("\n", 0, place.start()) + 1) for place in places]
        raise ValueError(f"{error} (it is on line {', '.join(lines[:10])})") from None


def _read_yaml(text: str) -> Any:
    """Only the structure is PyYAML's. It would make a text of 1e-3, and drop repeated keys."""
    n_values = 0

    def convert(node: yaml.Node, depth: int) -> Any:
        nonlocal n_values
        where = f"on line {node.start_mark.line + 1}"
        if (n_values := n_values + 1) > _MAX_VALUES:
            raise ValueError(f"it holds over {_MAX_VALUES:,} values, once aliases are followed")
        if depth > _MAX_DEPTH:
            raise ValueError(f"{_TOO_DEEP} {where}")
        if not re.fullmatch(r"tag:yaml.org,2002:(str|seq|map|int|float|bool|null)", node.tag):
            raise ValueError(f"the tag {node.tag} {where} is not allowed: write a plain value")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else _YAML_WORDS.get(node.value.lower(), node.value)
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, depth + 1) for item in node.value]
        table: dict[str, Any] = {}
        for key, item in node.value:
            where = f"on line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise ValueError(f"the key {where} is not a name")
            if key.value in table:
                raise ValueError(f"{key.value} is given again {where}")
            table[key.value] = convert(item, depth + 1)
        merged = table.pop("<<", {})
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise ValueError(f"<< takes a table, {where} or before")
            table = {**base, **table}
        return table

    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise ValueError(f"{error.problem} on line {line}") from None
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    return {} if root is None else convert(root, 0)
