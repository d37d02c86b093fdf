"""A pickle names a class or a function by the module that defines it, not by its public name.

So does a pickled subclass, for its base. Each line of defining_modules.txt has a module, and the
public classes and functions that it defined in a release.
"""

import importlib
from pathlib import Path

import pytest

LINES = Path(__file__).with_name("defining_modules.txt").read_text("utf-8").splitlines()
NAMES_BY_MODULE = {module: names for module, *names in map(str.split, LINES)}


def framework_of(module):
    return next((name for name in ("torch", "tf") if name in module.split(".")), None)


@pytest.mark.parametrize(
    "framework",
    [None, *(pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("torch", "tf"))],
)
def test_released_names_are_still_in_the_modules_that_defined_them(framework):
    missing = [
        f"{module}.{name}"
        for module, names in NAMES_BY_MODULE.items()
        if framework_of(module) == framework
        for name in names
        if not hasattr(importlib.import_module(module), name)
    ]
    assert missing == []
