"""Settings on the command line."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from garage_lite.core import ConfigError
from garage_lite.recipes.config_files import (
    SettingType,
    naming_lines,
    read_settings,
    read_written,
    setting_name,
)
from garage_lite.recipes.config_syntax import Written
from garage_lite.recipes.registry import find_recipe
from garage_lite.recipes.setting_types import own_setting_types


def split_assignments(assignments: Iterable[str]) -> dict[str, Written]:
    written = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise ConfigError(f"--set takes NAME=VALUE, such as lr=1e-3, not {assignment!r}.")
        written[setting_name(name)] = Written(text.strip())
    return written


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """For a built-in algorithm."""
    return read_settings(split_assignments(assignments))


@contextlib.contextmanager
def reading_settings(
    config: Path | None, assignments: Iterable[str] | None, algo: str | None = None
) -> Iterator[dict[str, Any]]:
    """What `--config` gives, with `--set` over it. Errors about the file's keys name their line.

    Args:
        algo: The algorithm that they are for. By default the one that they name.
    """
    written = {**(read_written(config) if config else {}), **split_assignments(assignments or ())}
    with naming_lines(config) if config else contextlib.nullcontext():
        yield read_settings(written, _own_types(algo, read_settings(written)))


def _own_types(algo: str | None, settings: dict[str, Any]) -> dict[str, SettingType]:
    if algo in (None, settings.get("algo")):
        algo = settings.get("algo_made_by", settings.get("algo"))
    try:
        return own_setting_types(find_recipe(algo)) if isinstance(algo, str) else {}
    except ConfigError:  # The command knows further names, and has its own message.
        return {}
