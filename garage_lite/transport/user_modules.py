"""Takes the user's own modules to machines that do not have them.

Ray's `py_modules` can be given only to `ray.init`, which the user may have called already.
"""

import contextlib
import importlib
import importlib.machinery
import importlib.util
import os
import re
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from garage_lite.core import sources

# Of a module that is larger than this, only the Python files are sent.
_MOST_BYTES = 100_000_000
_MOST_FILES = 10_000

_FROM = re.compile(r"^[ \t]*from (\w+)[\w.]* import\b", re.MULTILINE)
_IMPORT = re.compile(r"^[ \t]*import ([\w., ]+)", re.MULTILINE)
_MODULE_AND_NAME = re.compile(r"""["'](\w+)[\w.]*:\w""")
_QUOTED_PATH = re.compile(r"""["']/?([\w][\w .-]*)["'/]""")


class _File(NamedTuple):
    data: bytes
    mode: int


class PackedModule(NamedTuple):
    """A top-level module or package, with its data.

    Attributes:
        folder: Where the user's machine imports it from.
        files: The contents of its files, by their paths in that folder.
        has_data: False if it is too large to send whole, so that `files` has only Python files.
        packed_at: When the files were read, as `time.time()` gives it.
    """

    name: str
    folder: str
    files: dict[str, _File]
    has_data: bool
    packed_at: float

    def install(self, copies: Path) -> None:
        """Make the module importable. Unless this machine has the same files, write `copies`."""
        if self.folder not in sys.path:
            sys.path.append(self.folder)
        if any(self._has_same_files_in(place.parent) for place in _locations(self.name)):
            return
        for name, file in self.files.items():
            (copies / name).parent.mkdir(parents=True, exist_ok=True)
            (copies / name).write_bytes(file.data)
            (copies / name).chmod(file.mode | 0o200)
        if str(copies) not in sys.path:
            sys.path.insert(0, str(copies))
        importlib.invalidate_caches()
        if not self.has_data:
            warnings.warn(
                f"Only the Python files of {self.name} were sent to this node, since it has over "
                f"{_MOST_BYTES // 10**6} MB or {_MOST_FILES:,} files. If it needs the others, put "
                "the same version of it on every node.",
                stacklevel=1,
            )

    def _has_same_files_in(self, folder: Path) -> bool:
        def is_same(path: Path, file: _File) -> bool:
            # On a shared disk, the module's own output may have changed since.
            is_output = path.suffix != ".py" and path.stat().st_mtime > self.packed_at
            return is_output or path.read_bytes() == file.data

        with contextlib.suppress(OSError):
            return all(is_same(folder / name, file) for name, file in self.files.items())
        return False


class UserModules:
    """The user's own modules: those that the program imports or names, and that are not installed.

    Each is read once, so that an edit does not give later workers other code than earlier ones.
    """

    def __init__(self) -> None:
        self._packed: dict[str, PackedModule] = {}
        self._found: set[str] = set()
        self._n_imported = 0
        self.add_named_in(_read_text(Path(sources.running_script().file)))

    def add_named_in(self, text: str) -> None:
        """Add the modules that a text imports, or names in quotes, as in "module:name"."""
        self._add(_modules_named_in(text))

    def packed(self) -> dict[str, PackedModule]:
        """Each module by name, including those that were imported since the last call."""
        if len(sys.modules) != self._n_imported:
            imported = list(sys.modules)
            self._n_imported = len(imported)
            self._add({name.partition(".")[0] for name in imported})
        return self._packed

    def _add(self, names: set[str]) -> None:
        while names:
            name = names.pop()
            if name in self._found or not (places := _locations(name)):
                continue
            self._found.add(name)
            if own := [place for place in places if _is_own_code(place)]:
                module = self._packed[name] = _pack(name, own)
                # `sys.modules` lacks what it imports only later, inside a function.
                for path, file in module.files.items():
                    if path.endswith(".py"):
                        names |= _modules_named_in(file.data.decode(errors="replace"))


def _modules_named_in(text: str) -> set[str]:
    listed = (part.strip() for line in _IMPORT.findall(text) for part in line.split(","))
    imported = {re.split(r"[. ]", part)[0] for part in listed}
    return {*imported, *_FROM.findall(text), *_MODULE_AND_NAME.findall(text)}


def _locations(name: str) -> list[Path]:
    """A top-level module's file, or a package's folders. It imports nothing."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return []
    if spec is None or spec.name != name or name == "__main__":
        return []
    files = [spec.origin] if spec.has_location and spec.origin else []
    places = spec.submodule_search_locations or files
    return [Path(place).absolute() for place in places if os.path.exists(place)]


def _is_own_code(place: Path) -> bool:
    """Whether it is code outside the installed packages. A folder of data alone is not."""
    if sources.is_in_library(os.path.join(place.resolve(), "")):
        return False
    suffixes = tuple(importlib.machinery.all_suffixes())
    return place.is_file() or any(name.endswith(suffixes) for name, _ in _files_under(place, ""))


def _pack(name: str, places: list[Path]) -> PackedModule:
    packed_at = time.time()
    paths: dict[str, Path] = {}
    for place in reversed(places):  # Of a namespace package's folders, the first one wins.
        if place.is_dir():
            paths.update(_files_under(place, name))
        else:
            paths.update(_data_beside(place))
            paths[name + place.suffix] = place
    has_data = len(paths) <= _MOST_FILES and sum(map(_size, paths.values())) <= _MOST_BYTES
    files = {}
    for relative, path in paths.items():
        if (has_data or path.suffix == ".py") and path.is_file():
            with contextlib.suppress(OSError):  # What cannot be read is of no use here either.
                files[relative] = _File(path.read_bytes(), path.stat().st_mode & 0o777)
    return PackedModule(name, str(places[0].parent), files, has_data, packed_at)


def _data_beside(module: Path) -> Iterator[tuple[str, Path]]:
    """The files and folders that a module may open as `Path(__file__).parent / "maze.xml"`."""
    text = _read_text(module)
    if "__file__" not in text:
        return
    for name in set(_QUOTED_PATH.findall(text)):
        if os.path.isdir(path := module.parent / name):
            yield from _files_under(path, name)
        elif os.path.isfile(path):
            yield name, path


def _files_under(top: Path, name: str) -> Iterator[tuple[str, Path]]:
    for folder, inner, files in os.walk(top, followlinks=True):
        inner[:] = [each for each in inner if not each.startswith((".", "__pycache__"))]
        for path in (Path(folder, each) for each in files if not each.startswith(".")):
            yield (name / path.relative_to(top)).as_posix(), path


def _size(file: Path) -> int:
    with contextlib.suppress(OSError):
        return file.stat().st_size
    return 0


def _read_text(file: Path) -> str:
    with contextlib.suppress(OSError):
        return file.read_text("utf-8", errors="replace")
    return ""
