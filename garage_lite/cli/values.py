"""Settings on the command line."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from garage_lite.core import ConfigError
from garage_lite.recipes.config_files import parse_value, read_config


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
