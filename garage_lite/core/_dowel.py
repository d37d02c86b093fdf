"""Imports dowel without the TensorBoard module, which loads TensorFlow, torch and matplotlib."""

import importlib
import sys
import types
from typing import TYPE_CHECKING

_HEAVY = "dowel.tensor_board_output"


def _load_on_demand(name: str) -> object:
    if name == "TensorBoardOutput":
        return importlib.import_module(_HEAVY).TensorBoardOutput
    raise AttributeError(f"module 'dowel' has no attribute {name!r}")


def _import_lightly() -> types.ModuleType:
    """Import dowel with a stand-in for its TensorBoard module, which then loads on first use."""
    if "dowel" in sys.modules:
        return sys.modules["dowel"]
    sys.modules[_HEAVY] = stand_in = types.ModuleType(_HEAVY)
    vars(stand_in)["TensorBoardOutput"] = None
    try:
        module = importlib.import_module("dowel")
    finally:
        del sys.modules[_HEAVY]
    del module.TensorBoardOutput
    vars(module)["__getattr__"] = _load_on_demand
    return module


if TYPE_CHECKING:  # Only a real import lets annotations name the module's classes.
    import dowel as dowel
else:
    dowel = _import_lightly()
logger = dowel.logger
tabular = dowel.tabular
