"""Settings on the command line."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from garage_lite.core import ConfigError
from garage_lite.recipes.config_files import naming_lines, parse_value, read_config


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    settings = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise ConfigError(f"--set takes NAME=VALUE, such as lr=1e-3, not {assignment!r}.")
        settings[name.strip().replace("-", "_")] = parse_value(text)
    return settings


@contextlib.contextmanager
def reading_settings(
    config: Path | None, assignments: Iterable[str] | None
) -> Iterator[dict[str, Any]]:
    """What `--config` gives, with `--set` over it. Errors about the file's keys name their line."""
    settings = {**(read_config(config) if config else {}), **parse_assignments(assignments or ())}
    with naming_lines(config) if config else contextlib.nullcontext():
        yield settings
