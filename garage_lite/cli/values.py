"""Settings on the command line."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from garage_lite.core import ConfigError
from garage_lite.recipes.config_files import (
    SettingType,
    naming_lines,
    parse_value,
    read_settings,
    read_written,
    setting_name,
)
from garage_lite.recipes.config_syntax import Written
from garage_lite.recipes.env_names import read_kwargs, read_wrappers
from garage_lite.recipes.registry import find_recipe
from garage_lite.recipes.setting_types import own_setting_types


def parse_option(text: str | None) -> Any:
    """The value of an option such as `--steps 100k`. The function that gets it checks its type."""
    return None if text is None else parse_value(text)


def parse_kwargs(text: str | None) -> dict[str, object] | None:
    """The value of `--env-kwargs`, or None if it was not given."""
    return None if text is None else read_kwargs(text)


def parse_wrappers(text: str | None) -> list[object] | None:
    """The value of `--env-wrappers`, or None if it was not given. "none" gives an empty list."""
    return None if text is None else [call.as_entry() for call in read_wrappers(text)]


def split_assignments(assignments: Iterable[str]) -> dict[str, Written]:
    """The texts that `--set NAME=VALUE` gives, by name."""
    written = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise ConfigError(f"--set takes NAME=VALUE, such as lr=1e-3, not {assignment!r}.")
        written[setting_name(name)] = Written(text.strip())
    return written


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """The values that `--set` gives, for settings that are built in."""
    return read_settings(split_assignments(assignments))


@contextlib.contextmanager
def reading_settings(
    config: Path | None, assignments: Iterable[str] | None, algo: str | None = None
) -> Iterator[dict[str, Any]]:
    """The settings from `--config` and `--set`. In this scope, errors name the config's line.

    Args:
        algo: The algorithm that the settings are for. By default the one that they name.
    """
    written = {**(read_written(config) if config else {}), **split_assignments(assignments or ())}
    with naming_lines(config) if config else contextlib.nullcontext():
        yield read_settings(written, _own_types(algo, read_settings(written)))


def _own_types(algo: str | None, settings: dict[str, Any]) -> dict[str, SettingType]:
    if algo in (None, settings.get("algo")):
        algo = settings.get("algo_made_by", settings.get("algo"))
    try:
        return own_setting_types(find_recipe(algo)) if isinstance(algo, str) else {}
    # The command may know more names, such as "exit", or else gives its own error.
    except ConfigError:
        return {}
