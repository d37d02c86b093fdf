"""For tools that expect this file. All metadata is in pyproject.toml."""

from setuptools import setup

setup()
