"""The `garage-lite` command."""

from garage_lite.cli.app import main

__all__ = ["main"]
