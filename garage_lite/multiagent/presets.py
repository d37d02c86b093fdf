"""Tuned settings for games, from presets.toml."""

import importlib.resources
import re
import tomllib
from typing import Any


def preset(table: str, task: Any) -> dict[str, Any]:
    """A table's settings under those for the task's game. A single agent keeps the usual ones."""
    text = importlib.resources.files(__package__).joinpath("presets.toml").read_text("utf-8")
    entries = tomllib.loads(text).get(table.lower(), {})
    if getattr(task, "num_agents", 1) == 1:
        return {}
    general = {name: value for name, value in entries.items() if not name[0].isupper()}
    return {**general, **entries.get(re.sub(r"-v\d+$", "", task.name), {})}
