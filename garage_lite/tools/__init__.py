"""Everyday tools for finished runs. `garage_lite` itself exports them too."""

from garage_lite.tools.exporting import export
from garage_lite.tools.listing import list_algorithms, list_settings
from garage_lite.tools.playing import play
from garage_lite.tools.plotting import plot

__all__ = ["export", "list_algorithms", "list_settings", "play", "plot"]
