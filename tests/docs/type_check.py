"""Checks a script for each how-to page with `mypy --strict`, against the installed package.

A page's script is made of its Python blocks. A page that has none has a script in `typed/`.
Run it as: python -m tests.docs.type_check
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from tests.docs.helpers import ROOT
from tests.docs.pages import blocks_of, script_of

WRITTEN_SCRIPTS = Path(__file__).with_name("typed")
#: Packages that pages import, and that have no types.
CONFIG = "[mypy]\n[mypy-onnxruntime]\nignore_missing_imports = true\n"


def pages_in(entry):
    if isinstance(entry, str):
        return [ROOT / "docs" / entry]
    entries = entry.values() if isinstance(entry, dict) else entry
    return [page for inner in entries for page in pages_in(inner)]


def how_to_pages():
    sections = yaml.safe_load((ROOT / "mkdocs.yml").read_text("utf-8"))["nav"]
    return pages_in([section for section in sections if "How to" in section])


def write_scripts(folder):
    for name in ("algorithms.py", "mistakes.py"):
        shutil.copy(WRITTEN_SCRIPTS / name, folder)
    for page in how_to_pages():
        name = page.stem.replace("-", "_")
        if blocks_of(page):
            script = script_of(page)
        else:
            script = (WRITTEN_SCRIPTS / f"{name}.py").read_text("utf-8")
        (folder / f"page_{name}.py").write_text(script, "utf-8")


if __name__ == "__main__":
    # Outside the checkout, so that mypy finds the installed package and not our own settings.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_scripts(folder)
        (folder / "mypy.ini").write_text(CONFIG, "utf-8")
        cache = ROOT / ".mypy_cache" / "manual"
        command = [sys.executable, "-m", "mypy", "--strict", "--pretty", "--cache-dir", cache, "."]
        sys.exit(subprocess.run(command, cwd=folder).returncode)
