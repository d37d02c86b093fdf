"""Algorithms that installed packages offer, in the entry-point group `garage_lite.algorithms`."""

import importlib.metadata
from collections.abc import Sequence
from importlib.metadata import EntryPoint
from typing import Any

from garage_lite.core import ConfigError

GROUP = "garage_lite.algorithms"


def installed() -> dict[str, list[EntryPoint]]:
    """The entry points by their names. It imports none of them."""
    found: dict[str, list[EntryPoint]] = {}
    for point in importlib.metadata.entry_points(group=GROUP):
        found.setdefault(point.name, []).append(point)
    return dict(sorted(found.items()))


def load(points: Sequence[EntryPoint]) -> Any:
    """Import the class or function that the entry points of one name offer."""
    name = points[0].name
    targets = sorted({point.value for point in points})
    if len(targets) > 1:
        raise ConfigError(
            f"Several packages offer an algorithm named {name}: {' and '.join(targets)}. "
            "Name one as module:name, or uninstall the others."
        )
    try:
        return points[0].load()
    except (Exception, SystemExit) as error:  # A package may do anything when it is imported.
        raise ConfigError(
            f"The plug-in {name} ({targets[0]}) cannot be loaded: {error!r}. "
            "Repair or uninstall its package."
        ) from error
