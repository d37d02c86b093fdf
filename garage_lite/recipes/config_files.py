"""Reads settings as people type and save them, in YAML, TOML or JSON, or after `--set`.

Reading imports nothing. Training from the settings imports and runs the code that they name.
"""

import ast
import contextlib
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import NoneType
from typing import Any, NamedTuple, TypeAlias

from garage_lite.core import ConfigError
from garage_lite.core.text import decode
from garage_lite.recipes import config_syntax
from garage_lite.recipes.config_syntax import Written

_SYNTAXES = {".json": "json", ".toml": "toml", ".yaml": "yaml", ".yml": "yaml"}
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_YAML_WORDS = {"yes": True, "on": True, "no": False, "off": False}
_SUFFIX_FACTORS = {"k": 1_000, "m": 1_000_000}
_LONGEST_VALUE = 10_000

Types: TypeAlias = type | tuple[type, ...]


class SettingType(NamedTuple):
    """Decides whether a written text, such as `100k` or `none`, becomes a value or stays a text.

    Each field holds types. A text becomes the value that it spells only if that value has one of
    them. So `object` always converts it, and `()` never does.

    Attributes:
        unquoted: For a text that is written without quotes.
        quoted: For a text that the user chose to quote.
        quoted_of_necessity: For what TOML and JSON can only write in quotes, such as `100k`.
    """

    unquoted: Types
    quoted: Types
    quoted_of_necessity: Types


#: A number, a flag, a fixed word, or a list or dict of them. Quotes around it make no difference.
NO_TEXT = SettingType(object, object, object)
#: Always the text as it is written, so that `1.10` keeps its zero.
TEXT = SettingType((), (), ())
TEXT_OR_NONE = SettingType(NoneType, (), NoneType)
#: For a setting that has a text as its default, and no annotation to rule out other values.
USUALLY_TEXT = SettingType(object, (), NoneType)
#: A text if it is quoted, unless the format left no choice.
ANYTHING = SettingType(object, (), object)
#: A text whenever it is quoted.
_TEXT_IF_QUOTED = SettingType(object, (), ())
_PATH = SettingType(NoneType, NoneType, NoneType)
_NAMES = SettingType((NoneType, list, tuple), (NoneType, list, tuple), (NoneType, list, tuple))

# The built-in settings that take free text, such as a path. The rest take numbers or fixed words.
_BUILT_IN_TYPES = {
    **dict.fromkeys(("dataset", "init_from", "out"), _PATH),
    **dict.fromkeys(("log_info", "her_info_keys"), _NAMES),
    **dict.fromkeys(("opponent", "eval_opponent", "population"), _NAMES),
}
# What is under these keys goes to other people's code, where the text "1" is not the number.
_ARGUMENT_TYPES = {
    **dict.fromkeys(("env_kwargs", "env_wrappers", "envs"), _TEXT_IF_QUOTED),
    **dict.fromkeys(("network", "value_network"), ANYTHING),
}


def parse_value(text: str) -> Any:
    """A number such as 1e-3 or 100k, true, false, none, a list such as 64,64, a dict, or a word."""
    text = text.strip()
    if len(text) > _LONGEST_VALUE:
        return text
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if match := re.fullmatch(r"(\d+(?:\.\d+)?)([km])", text.lower()):
        return round(float(match[1]) * _SUFFIX_FACTORS[match[2]])
    try:
        # Warnings about Python's syntax, such as invalid escapes, mean nothing to the user here.
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return text


def parse_structure(text: str) -> Any:
    """As `parse_value`, but a dict or a list may also be written as in JSON or YAML."""
    value = parse_value(text)
    if isinstance(value, str) and re.match(r"\[|\{.*:", value, re.DOTALL):
        with contextlib.suppress(ValueError):
            return _read_value(config_syntax.parse(value, "yaml"), _TEXT_IF_QUOTED)
    return value


def read_config(path: Path) -> dict[str, Any]:
    """A file's settings, for a built-in algorithm."""
    return read_settings(read_written(path))


def read_written(path: Path) -> dict[str, object]:
    """A file's entries, with each text as a `Written`. Dashes in names become underscores."""
    if path.suffix.lower() not in _SYNTAXES:
        raise ConfigError(f"The config {path} must be a .yaml, .toml or .json file.")
    try:
        with path.open("rb") as file:
            data = file.read(config_syntax.MAX_BYTES + 1)
        if len(data) > config_syntax.MAX_BYTES:
            raise ValueError("it is over 1 MB")
        text = decode(data)
        entries = config_syntax.parse(text, _SYNTAXES[path.suffix.lower()])
        if not isinstance(entries, dict):
            raise ValueError("from line 1 on, it must map names to values, as in `lr: 1e-3`")
        return config_syntax.unique((setting_name(key), value) for key, value in entries.items())
    except config_syntax.RepeatedKeyError as error:
        where = f"it is on line {_lines_with(error.key, text)}"
        raise ConfigError(f"Cannot read the config {path}: {error} ({where}).") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read the config {path}: {error}.") from None


def read_settings(
    written: Mapping[str, object], own_types: Mapping[str, SettingType] | None = None
) -> dict[str, Any]:
    """The settings with each `Written` made a value or a text.

    Args:
        own_types: The types of the settings that a user's algorithm adds.
    """
    types = {**_BUILT_IN_TYPES, **(own_types or {})}
    settings = {}
    for key, value in written.items():
        name, dot, _ = setting_name(key).partition(".")
        holds_arguments = name in _ARGUMENT_TYPES and (dot or not isinstance(value, Written))
        kind = _ARGUMENT_TYPES[name] if holds_arguments else types.get(name, NO_TEXT)
        settings[key] = _read_value(value, kind)
    return settings


def _read_value(value: object, kind: SettingType) -> object:
    """Convert each `Written` in one setting, which may be a dict or a list."""
    if type(value) is dict:
        return {key: _read_value(item, kind) for key, item in value.items()}
    if type(value) is list:
        return [_read_value(item, kind) for item in value]
    if not isinstance(value, Written):
        return value
    meant = _meaning(value)
    types = kind.unquoted
    if value.is_quoted:
        types = kind.quoted_of_necessity if _needs_quotes(value, meant) else kind.quoted
    # It is a text anyway. `meant` lacks any inner quotes, as in --set name="'a'".
    elif isinstance(meant, str):
        return meant
    return meant if isinstance(meant, types) else value.text


def setting_name(key: object) -> str:
    return str(key).strip().replace("-", "_")


@contextlib.contextmanager
def naming_lines(path: Path) -> Iterator[None]:
    """In this scope, an error about a key of the file gets a note on where that key is."""
    try:
        yield
    except ConfigError as error:
        name = _setting_named_by(error)
        if name and (lines := _lines_with(name, decode(path.read_bytes()))):
            error.add_note(f"{name} is on line {lines} of {path}.")
        raise


def _setting_named_by(error: ConfigError) -> str | None:
    """The setting that a message is about, as in "Unknown setting 'x'" or "lr must be ...".

    It goes by the message's words, since users' own code raises such errors too, with nothing but
    a message. A miss only costs the note about the line.
    """
    match = re.match(r"Unknown [\w ]+ '(\w+)'|(\w+) (?:must|would) ", str(error))
    return None if match is None else match[1] or match[2]


def _lines_with(key: str, text: str) -> str:
    """The numbers of the lines that assign a key, such as "3, 7"."""
    pattern = re.compile(rf"(?<![\w-]){re.escape(key.replace('-', '_'))}[\"']?\s*[:=]")
    lines = (line.partition("#")[0].replace("-", "_") for line in text.splitlines())
    numbers = [str(number) for number, line in enumerate(lines, 1) if pattern.search(line)]
    return ", ".join(numbers[:10])


def _meaning(written: Written) -> object:
    """The value that a text spells, such as 100000 for `100k`."""
    text = written.text
    if written.syntax == "flag":
        return parse_structure(text) if text.lstrip().startswith(("[", "{")) else parse_value(text)
    if written.syntax == "yaml" and not written.is_quoted and text.lower() in _YAML_WORDS:
        return _YAML_WORDS[text.lower()]
    return parse_value(text)


def _needs_quotes(written: Written, meant: object) -> bool:
    """Whether the file's format has no way to write this value without quotes."""
    if written.syntax == "yaml" or isinstance(meant, str):
        return False
    try:
        return json.loads(written.text) is None
    except ValueError:
        return True
