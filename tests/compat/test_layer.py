"""What holds for the whole layer."""

import ast
import subprocess
import sys
from pathlib import Path

import garage_lite.compat
from tests.docs.helpers import ROOT


def deleted_arguments():
    """Ruff refuses an unused argument in the layer, so each one that is ignored is deleted."""
    for file in Path(garage_lite.compat.__file__).parent.rglob("*.py"):
        for function in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(function, ast.FunctionDef) and function.name == "__init__":
                deletions = (node for node in ast.walk(function) if isinstance(node, ast.Delete))
                yield from (ast.unparse(name) for node in deletions for name in node.targets)


def test_the_manual_lists_every_argument_that_a_constructor_ignores():
    page = (ROOT / "docs/garage.md").read_text("utf-8")
    table = page.partition("## Arguments that are ignored")[2].partition("\n## ")[0]
    listed = " ".join(line.split("|")[1] for line in table.splitlines() if line.startswith("|"))
    ignored = set(deleted_arguments())
    assert "is_tf_worker" in ignored
    assert {name for name in ignored if f"`{name}`" not in listed} == set()


def test_importing_it_loads_no_framework():
    code = (
        "import sys, garage_lite.compat.envs, garage_lite.compat.np.algos;"
        "print({'torch', 'tensorflow'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
