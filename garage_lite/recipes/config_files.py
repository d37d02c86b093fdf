"""Reads settings as people type and save them, in YAML, TOML or JSON.

Reading imports nothing. Training from the settings imports and runs the code that they name.
"""

import ast
import contextlib
import json
import re
import tomllib
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from garage_lite.core import ConfigError
from garage_lite.core.text import decode

_WORDS = {"true": True, "false": False, "none": None, "null": None}
_YAML_WORDS = {"yes": True, "on": True, "no": False, "off": False, "~": None, "": None}
_MULTIPLES = {"k": 1_000, "m": 1_000_000}
_MAX_BYTES, _MAX_DEPTH, _MAX_VALUES = 2**20, 50, 100_000
_LONGEST_VALUE = 10_000
_STRICT_SYNTAX = 'Write true and false in lower case, and quote values such as "100k" or "64,64"'
# What is under these keys goes to other people's code, where the text "1" is not the number.
_ENV_ARGUMENTS = re.compile(r"env[_-](kwargs(\..+)?|wrappers)|envs")
_TOO_DEEP = f"it is nested over {_MAX_DEPTH} deep"


def parse_value(text: str) -> Any:
    """A number such as 1e-3 or 100k, true, false, none, a list such as 64,64, a dict, or a word."""
    text = text.strip()
    if len(text) > _LONGEST_VALUE:
        return text
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if match := re.fullmatch(r"(\d+(?:\.\d+)?)([km])", text.lower()):
        return round(float(match[1]) * _MULTIPLES[match[2]])
    try:
        with warnings.catch_warnings(action="ignore"):  # About Python's syntax, which this is not.
            return ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return text


def parse_structure(text: str) -> Any:
    """As `parse_value`, but a dict or a list may also be written as in JSON or YAML."""
    value = parse_value(text)
    if isinstance(value, str) and value.startswith(("{", "[")):
        with contextlib.suppress(RecursionError, ValueError):
            return _parse_texts(_read_yaml(value), 0, keeps_quoted=True)
    return value


def read_config(path: Path) -> dict[str, Any]:
    """A file's settings, with dashes in their names made underscores and texts read as values."""
    readers: dict[str, Callable[[str], Any]] = {
        ".json": _read_json,
        ".toml": _read_toml,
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
        text = decode(data)
        settings = _parse_texts(readers[path.suffix.lower()](text), 0)
        if not isinstance(settings, dict):
            raise ValueError("from line 1 on, it must map names to values, as in `lr: 1e-3`")
        return _unique((name.strip().replace("-", "_"), value) for name, value in settings.items())
    except _RepeatedKeyError as error:
        where = f"it is on line {_lines_with(error.key, text)}"
        raise ConfigError(f"Cannot read the config {path}: {error} ({where}).") from None
    except RecursionError:
        raise ConfigError(f"Cannot read the config {path}: {_TOO_DEEP}.") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read the config {path}: {error}.") from None


@contextlib.contextmanager
def naming_lines(path: Path) -> Iterator[None]:
    """In this scope, an error about a key of the file gets a note on where that key is."""
    try:
        yield
    except ConfigError as error:
        match = re.match(r"Unknown [\w ]+ '(\w+)'|(\w+) (?:must|would) ", str(error))
        name = match and (match[1] or match[2])
        if name and (lines := _lines_with(name, decode(path.read_bytes()))):
            error.add_note(f"{name} is on line {lines} of {path}.")
        raise


def _lines_with(key: str, text: str) -> str:
    pattern = re.compile(rf"(?<![\w-]){re.escape(key.replace('-', '_'))}[\"']?\s*[:=]")
    lines = (line.partition("#")[0].replace("-", "_") for line in text.splitlines())
    numbers = [str(number) for number, line in enumerate(lines, 1) if pattern.search(line)]
    return ", ".join(numbers[:10])


class _Unquoted(str):
    """A YAML scalar, which may be a number."""


def _parse_texts(value: Any, depth: int, *, keeps_quoted: bool = False) -> Any:
    if depth > _MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, dict):
        return {
            key: _parse_texts(item, depth + 1, keeps_quoted=keeps_quoted or _keeps_texts(key, item))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_parse_texts(item, depth + 1, keeps_quoted=keeps_quoted) for item in value]
    return parse_value(value) if isinstance(value, _Unquoted if keeps_quoted else str) else value


def _keeps_texts(key: str, value: Any) -> bool:
    is_whole_as_text = isinstance(value, str) and "." not in key
    return bool(_ENV_ARGUMENTS.fullmatch(key)) and not is_whole_as_text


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
    except json.JSONDecodeError as error:
        # From Python 3.13 on the error is at the comma, and before that at the bracket.
        before, after = text[: error.pos].rstrip(), text[error.pos :]
        if re.match(r",\s*[]}]", before[-1:] + after) or re.match(r",\s*[]}]", after):
            line = error.lineno if after.startswith(",") else before.count("\n") + 1
            raise ValueError(
                f"JSON allows no comma after the last item: delete the one on line {line}"
            ) from None
        raise ValueError(f"{error.msg} on line {error.lineno}. {_STRICT_SYNTAX}") from None


def _read_toml(text: str) -> Any:
    # Parsing a dotted key takes the square of its length.
    if re.search(rf"(?:\.[ \t]*+[\w\"'-]++[ \t]*+){{{_MAX_DEPTH}}}", text):
        raise ValueError(_TOO_DEEP)
    try:
        return tomllib.loads(text + "\n")  # Or an error on the last line would not name it.
    except tomllib.TOMLDecodeError as error:
        is_repeated = re.match("Cannot (overwrite|declare)", str(error))
        hint = "Give each key once" if is_repeated else _STRICT_SYNTAX
        raise ValueError(f"{error}. {hint}") from None


def _read_yaml(text: str) -> Any:
    """Only the structure is PyYAML's. It would make a text of 1e-3, and drop repeated keys."""
    n_values = n_characters = 0

    def convert(node: yaml.Node, depth: int) -> Any:
        nonlocal n_values, n_characters
        where = f"on line {node.start_mark.line + 1}"
        if (n_values := n_values + 1) > _MAX_VALUES:
            raise ValueError(f"it holds over {_MAX_VALUES:,} values, once aliases are followed")
        if depth > _MAX_DEPTH:
            raise ValueError(f"{_TOO_DEEP} {where}")
        if not re.fullmatch(r"tag:yaml.org,2002:(str|seq|map|int|float|bool|null)", node.tag):
            raise ValueError(f"the tag {node.tag} {where} is not allowed: write a plain value")
        if isinstance(node, yaml.ScalarNode):
            if (n_characters := n_characters + len(node.value)) > _MAX_BYTES:
                raise ValueError("it is over 1 MB, once aliases are followed")
            text = node.value
            return text if node.style else _YAML_WORDS.get(text.lower(), _Unquoted(text))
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
