"""What is sent to a node, and which copy it imports. `on_two_nodes.py` has real nodes."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from garage_lite.transport import user_modules
from garage_lite.transport.scratch import ScratchFolder
from garage_lite.transport.user_modules import UserModules

FILES = {
    "lab_a/__init__.py": "import json, numpy, garage_lite\ndef later():\n    import os, lab_b as b",
    "lab_a/assets/maze.xml": "<maze/>",
    "lab_a/.env": "private",
    "lab_b.py": "from lab_c.inner import x\nwith open(dirname(__file__) + '/beside/a.txt'): pass",
    "lab_c/inner.py": "x = 'lab_d:Env'",
    "lab_d.py": "x = 'lab_data:train', x[lab_unused:4]",
    "lab_data/train.npz": "",
    "beside/a.txt": "a",
    "lab_unused.py": "",
    "notes.txt": "",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "project" / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path / "project")
    yield tmp_path / "project"
    sys.modules.pop("lab_a", None)


def pack():
    modules = UserModules()
    modules.add_named_in("{'network': 'lab_a.nets:Body', 'device': 'cuda:0'}")
    return modules.packed()


def imported_from(name):
    return Path(importlib.import_module(name).__file__).parent


def test_what_a_name_leads_to_is_sent_and_nothing_else(project):
    packed = pack()
    sent = {file for each in packed.values() if each.folder == str(project) for file in each.files}
    assert FILES.keys() - sent == {"lab_a/.env", "lab_data/train.npz", "lab_unused.py", "notes.txt"}
    assert not packed.keys() & {"json", "numpy", "garage_lite", "__main__"}


@pytest.mark.parametrize("stale", [None, "__init__.py", "assets/maze.xml"])
def test_a_node_uses_its_own_files_only_if_they_are_the_same(project, tmp_path, stale):
    module = pack()["lab_a"]
    if stale:
        (project / "lab_a" / stale).write_text("older = True")
        os.utime(project / "lab_a" / stale, (0, 0))
    module.install(tmp_path / "copies")
    assert imported_from("lab_a") == (tmp_path / "copies" if stale else project) / "lab_a"
    assert (imported_from("lab_a") / "assets/maze.xml").read_text() == "<maze/>"


def test_too_much_data_stays_behind_with_a_warning(project, tmp_path, monkeypatch):
    monkeypatch.setattr(user_modules, "_MOST_FILES", 1)
    module = pack()["lab_a"]
    module.install(tmp_path / "copies")
    assert not (tmp_path / "copies").exists()
    shutil.rmtree(project)
    with pytest.warns(UserWarning, match="Only the Python files of lab_a"):
        module.install(tmp_path / "copies")
    assert not (imported_from("lab_a") / "assets").exists()


def test_a_new_scratch_folder_removes_those_of_dead_processes_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    living = ScratchFolder()
    code = f"import os, {ScratchFolder.__module__} as m; kept = m.ScratchFolder(); os._exit(0)"
    subprocess.run([sys.executable, "-c", code], env={**os.environ, "TMPDIR": str(tmp_path)})
    assert len([*tmp_path.glob("*/")]) == 2
    ScratchFolder().remove()
    assert [*tmp_path.glob("*/")] == [living.path]
    living.remove()
    assert not [*tmp_path.iterdir()]
