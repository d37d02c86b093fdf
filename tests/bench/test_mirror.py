"""The other machine is a second folder here. `on_two_nodes.py` has the real thing."""

import pytest

from garage_lite.bench import mirror as module
from garage_lite.bench.mirror import Mirror
from garage_lite.core import StorageError

FIRST = {"progress.csv": "1\n2\n", "empty": "", "snapshots/2": "12345678", "own/notes": "abcde"}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).unlink(missing_ok=True)
        if text is not None:
            (folder / name).write_text(text)


def read(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


class Node:
    def __init__(self, tmp_path):
        self.scratch, self.home = tmp_path / "node", tmp_path / "driver"
        self.before_read = lambda name: None
        write(self.home, FIRST)
        self.mirror = Mirror(self.home, self.call)
        self.run = self.mirror.send()

    def call(self, function, *arguments):
        if function is module._read:
            self.before_read(arguments[0])
        return function(self.scratch, *arguments)


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_CHUNK_BYTES", 4)
    monkeypatch.setattr(module, "_SECONDS_BETWEEN", float("inf"))
    return Node(tmp_path)


def test_only_changes_come_back_and_only_with_a_snapshot(node):
    assert read(node.run) == FIRST
    fetched = set()
    node.before_read = fetched.add
    write(node.run, {"progress.csv": "1\n2\n3\n", "snapshots/.3.partial": "ha"})
    node.mirror.fetch_if_due()
    assert read(node.home) == FIRST
    write(node.run, {"snapshots/3": "newer", "snapshots/2": None, "snapshots/.3.partial": None})
    node.mirror.fetch_if_due()
    assert read(node.home) == read(node.run)
    assert fetched == {"progress.csv", "snapshots/3"}


def test_a_snapshot_arrives_whole_though_the_run_deletes_it_meanwhile(node):
    write(node.run, {"snapshots/3": "the third"})
    node.before_read = lambda _: write(node.run, {"snapshots/3": None})
    node.mirror.fetch()
    assert read(node.home)["snapshots/3"] == "the third"


@pytest.mark.parametrize("fails_at", ["progress.csv", "tensorboard", "snapshots/3"])
def test_a_copy_that_breaks_off_leaves_the_last_snapshot_and_is_made_good(node, fails_at):
    def fail(name):
        if name == fails_at:
            raise OSError("No space left")

    changes = {"progress.csv": "1\n2\n3\n", "tensorboard": "x", "snapshots/3": "newer"}
    write(node.run, {**changes, "snapshots/2": None})
    node.before_read = fail
    with pytest.warns(UserWarning, match="No space left.*goes on"):
        node.mirror.fetch_if_due()
    with pytest.raises(StorageError, match="Cannot copy the run"):
        node.mirror.fetch()
    assert read(node.home / "snapshots") == {"2": "12345678"}
    node.before_read = lambda _: None
    node.mirror.fetch_if_due()
    assert read(node.home) == read(node.run)


def test_the_last_snapshot_stays_until_another_has_come(node):
    write(node.run, {"snapshots/2": None})
    node.mirror.fetch()
    assert read(node.home) == FIRST
