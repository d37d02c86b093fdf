"""Parses YAML, TOML and JSON into dicts and lists. `config_files` decides what the texts mean."""

import dataclasses
import json
import re
import tomllib
from collections.abc import Callable, Iterable

import yaml

MAX_BYTES = 2**20
_MAX_DEPTH = 50
_MAX_VALUES = 100_000
_YAML_NULLS = ("null", "~", "")
_SYNTAX_ADVICE = 'Write true and false in lower case, and quote values such as "100k" or "64,64"'
_TOO_DEEP = f"it is nested over {_MAX_DEPTH} deep"
_UNDECODED = "\N{REPLACEMENT CHARACTER}"
_QUOTED = r"""(?<!\w)("(?:\\.|[^"\\\n])*+"|'[^'\n]*+')"""
_QUOTED_OR_COMMENT = re.compile(rf"{_QUOTED}|(?<!\S)#.*")
# A gap is a no-break space that is not between two words.
_QUOTED_OR_GAP = re.compile(rf"{_QUOTED}|(?<!\w)\xa0|\xa0(?!\w)")


@dataclasses.dataclass(frozen=True, repr=False)
class Written:
    """A value as the user wrote it. The type of its setting decides whether it is a text.

    Attributes:
        syntax: "yaml", "toml", "json", or "flag" for the command line.
    """

    text: str
    syntax: str = "flag"
    is_quoted: bool = False

    def __repr__(self) -> str:
        return repr(self.text)


class RepeatedKeyError(ValueError):
    def __init__(self, key: str) -> None:
        super().__init__(f"{key} is given twice")
        self.key = key


def parse(text: str, syntax: str) -> object:
    """Dicts and lists, with a `Written` for each text. It raises `ValueError` for bad syntax."""
    readers: dict[str, Callable[[str], object]] = {
        "json": _read_json,
        "toml": _read_toml,
        "yaml": _read_yaml,
    }
    # What is copied from a web page is often laid out with no-break spaces.
    text = _QUOTED_OR_GAP.sub(lambda match: match[1] or " ", text)
    if text.lstrip().startswith("```"):
        raise ValueError("it is inside a Markdown code block. Delete the lines with ```")
    for number, line in enumerate(text.split("\n"), 1):
        if _UNDECODED in line and _UNDECODED in _without_comment(line):
            raise ValueError(f"line {number} is not in UTF-8. Save the file as UTF-8")
    try:
        return _with_texts_marked(readers[syntax](text), syntax, 0)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


def unique(pairs: Iterable[tuple[str, object]]) -> dict[str, object]:
    """A dict of these pairs, or `RepeatedKeyError`."""
    table: dict[str, object] = {}
    for key, value in pairs:
        if key in table:
            raise RepeatedKeyError(key)
        table[key] = value
    return table


def _without_comment(line: str) -> str:
    return _QUOTED_OR_COMMENT.sub(lambda match: match[1] or "", line)


def _with_texts_marked(value: object, syntax: str, depth: int) -> object:
    if depth > _MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, dict):
        return {key: _with_texts_marked(item, syntax, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts_marked(item, syntax, depth + 1) for item in value]
    return Written(value, syntax, is_quoted=True) if isinstance(value, str) else value


def _read_json(text: str) -> object:
    try:
        return json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        before, after = text[: error.pos].rstrip(), text[error.pos :]
        if not text.strip():
            raise ValueError("it is empty. For no settings, write {}") from None
        if after.startswith(("#", "//", "/*")):
            raise ValueError(
                f"JSON allows no comments: delete the one on line {error.lineno}"
            ) from None
        # From Python 3.13 on the error is at the comma, and before that at the bracket.
        if re.match(r",\s*[]}]", before[-1:] + after) or re.match(r",\s*[]}]", after):
            line = error.lineno if after.startswith(",") else before.count("\n") + 1
            raise ValueError(
                f"JSON allows no comma after the last item: delete the one on line {line}"
            ) from None
        raise ValueError(f"{error.msg} on line {error.lineno}. {_SYNTAX_ADVICE}") from None


def _read_toml(text: str) -> object:
    # tomllib takes quadratic time for a long dotted key, so refuse one beforehand.
    if re.search(rf"(?:\.[ \t]*+[\w\"'-]++[ \t]*+){{{_MAX_DEPTH}}}", text):
        raise ValueError(_TOO_DEEP)
    try:
        # Without the line end, an error on the last line would not give its number.
        return tomllib.loads(text + "\n")
    except tomllib.TOMLDecodeError as error:
        hint = "Give each key once" if _is_about_repeated_key(error) else _SYNTAX_ADVICE
        raise ValueError(f"{error}. {hint}") from None


def _is_about_repeated_key(error: tomllib.TOMLDecodeError) -> bool:
    """tomllib has one type for all errors, so only the message's words can tell."""
    return str(error).startswith(("Cannot overwrite", "Cannot declare"))


def _read_yaml(text: str) -> object:
    """PyYAML only finds the structure. Its loader reads 1e-3 as a text, and drops repeated keys."""
    n_values = n_characters = 0

    def convert(node: yaml.Node, depth: int) -> object:
        nonlocal n_values, n_characters
        where = f"on line {node.start_mark.line + 1}"
        n_values += 1
        if n_values > _MAX_VALUES:
            raise ValueError(f"it holds over {_MAX_VALUES:,} values, once aliases are followed")
        if depth > _MAX_DEPTH:
            raise ValueError(f"{_TOO_DEEP} {where}")
        if not re.fullmatch(r"tag:yaml.org,2002:(str|seq|map|int|float|bool|null)", node.tag):
            raise ValueError(f"the tag {node.tag} {where} is not allowed: write a plain value")
        if isinstance(node, yaml.ScalarNode):
            n_characters += len(node.value)
            if n_characters > MAX_BYTES:
                raise ValueError("it is over 1 MB, once aliases are followed")
            is_null = not node.style and node.value.lower() in _YAML_NULLS
            return None if is_null else Written(node.value, "yaml", is_quoted=bool(node.style))
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, depth + 1) for item in node.value]
        table: dict[str, object] = {}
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
        is_at_tab = error.problem_mark and text.startswith("\t", error.problem_mark.index)
        problem = "YAML takes spaces, but there is a tab" if is_at_tab else error.problem
        raise ValueError(f"{problem} on line {line}") from None
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    return {} if root is None else convert(root, 0)
