"""The modules of `core` import each other in one direction only."""

import ast
import graphlib
from pathlib import Path

from garage_lite import core

MODULES = {path.stem: path for path in Path(core.__file__).parent.glob("*.py")}


def imported_modules(source):
    """The modules of core that it imports, also inside functions and under `TYPE_CHECKING`."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = "garage_lite.core" if node.level else None
            names += [".".join(filter(None, (package, node.module, a.name))) for a in node.names]
    inner = [name.split(".")[2] for name in names if name.startswith("garage_lite.core.")]
    return {name if name in MODULES else "__init__" for name in inner}


def test_every_form_of_import_is_seen():
    source = """
import numpy, garage_lite.core.tree
from garage_lite.core import Backend, seeding
from . import text
if TYPE_CHECKING:
    from garage_lite.core.optimizer import Optimizer
def function():
    from .state import State
"""
    assert imported_modules(source) == {"tree", "__init__", "seeding", "text", "optimizer", "state"}


def test_there_is_no_circle():
    graph = {name: imported_modules(path.read_text("utf-8")) for name, path in MODULES.items()}
    graphlib.TopologicalSorter(graph).prepare()  # Its `CycleError` lists the modules of a circle.
