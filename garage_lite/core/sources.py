"""Finds the user's file in which code was written, and tells whether that file has changed."""

import hashlib
import os
import sys
import sysconfig
import types
import uuid
import weakref
from pathlib import Path
from typing import NamedTuple

from garage_lite.core import bytecode
from garage_lite.core.fingerprint import fingerprint

#: The digest for code from old pickles, which stored none. It equals no real digest.
UNKNOWN_DIGEST = "unknown"

_LIBRARIES = tuple(
    os.path.join(os.path.realpath(folder), "")
    for folder in (Path(__file__).parents[1], sysconfig.get_path("stdlib"))
)
_SESSION = f"<session {uuid.uuid4().hex[:8]}>"

_known: weakref.WeakKeyDictionary[types.ModuleType, "Source | None"] = weakref.WeakKeyDictionary()


class Source(NamedTuple):
    """A file's path, and the digest of its text at some time. A notebook's digest is None."""

    file: str
    digest: str | None

    def has_changed(self) -> bool:
        """Whether the file's text differs today. False if the file cannot be read."""
        return self.digest is not None and _digest(self.file) not in (None, self.digest)

    def is_the_running_script(self) -> bool:
        """Whether the running script has this path, or else has the same text."""
        script = running_script()
        return self.file == script.file or (self.digest or "") == script.digest

    def still_holds(self, code: types.CodeType) -> bool:
        """Whether the file has this very code somewhere today."""
        try:
            today = compile(Path(self.file).read_bytes(), self.file, "exec", dont_inherit=True)
        except (OSError, SyntaxError, ValueError):
            return False
        namesakes = (part for part in bytecode.nested(today) if part.co_name == code.co_name)
        return fingerprint(code) in map(fingerprint, namesakes)


def running_script() -> Source:
    return source_of("__main__") or Source(_SESSION, None)


def source_of(module_name: str) -> Source | None:
    """A module's file as this process first saw it. None for an installed library's."""
    module = sys.modules.get(module_name)
    if not isinstance(module, types.ModuleType):
        return None
    if module not in _known:
        _known[module] = _read_source(vars(module))
    return _known[module]


def is_in_library(file: str) -> bool:
    """Whether the file belongs to garage_lite, the standard library or an installed package."""
    return file.startswith(_LIBRARIES) or "-packages" + os.sep in file


def find_in_script(qualified_name: str) -> object:
    """What the running script defines under a name such as `Env` or `Env.step`, or None."""
    found: object = sys.modules["__main__"]
    for name in qualified_name.split("."):
        if (found := getattr(found, name, None)) is None:
            break
    return found


def _read_source(names: dict[str, str]) -> Source | None:
    is_script = names.get("__name__") == "__main__"
    if (file := names.get("__file__")) and os.path.isfile(file):
        file = os.path.realpath(file)
        return None if is_in_library(file) and not is_script else Source(file, _digest(file))
    if not is_script:
        return None
    # Jupyter and VS Code name the notebook. Any other session gets a name that nothing else has.
    return Source(names.get("__session__") or names.get("__vsc_ipynb_file__") or _SESSION, None)


def _digest(file: str) -> str | None:
    try:
        return hashlib.sha256(Path(file).read_bytes()).hexdigest()[:16]
    except OSError:
        return None


running_script()  # Take the digest at import, since the user may edit the script while it runs.
