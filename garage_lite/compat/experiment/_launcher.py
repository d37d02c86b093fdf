"""Records which code launched an experiment."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

_LARGEST_ARCHIVED_FILE = 8 * 2**20


class Launcher:
    """The running script, and the git repository that it lies in, if any."""

    def __init__(self) -> None:
        file = getattr(sys.modules["__main__"], "__file__", None)
        self._script = Path(file).resolve() if file and os.path.isfile(file) else None
        root = self._git("rev-parse", "--show-toplevel").strip()
        self._root = Path(root) if root else None

    def metadata(self) -> dict[str, str]:
        if self._script is None:
            return {}
        if self._root is None:
            return {"launcher": str(self._script)}
        commit = self._git("rev-parse", "HEAD").strip()
        return {
            "githash": f"{commit}-dirty" if self._git("status", "--porcelain") else commit,
            "launcher": os.path.relpath(self._script, self._root),
        }

    def archive_repository(self, folder: Path) -> None:
        """Pack the files that git does not ignore, except large files and the folders of runs."""
        if self._root is None:
            return
        options = ("-z", "--cached", "--others", "--exclude-standard", "--full-name", ":/")
        files = [self._root / name for name in self._git("ls-files", *options).split("\0") if name]
        runs = {file.parent for file in files if file.name == "variant.json"} | {folder.resolve()}
        with tarfile.open(folder / "launch_archive.tar.xz", "w:xz", preset=1) as archive:
            for file in files:
                is_wanted = file.is_file() and runs.isdisjoint(file.parents)
                if is_wanted and file.stat().st_size < _LARGEST_ARCHIVED_FILE:
                    archive.add(file, file.relative_to(self._root))

    def _git(self, *arguments: str) -> str:
        """Run git in the script's folder. Returns its output, or "" if it fails."""
        if self._script is None or not shutil.which("git"):
            return ""
        done = subprocess.run(["git", *arguments], cwd=self._script.parent, capture_output=True)
        return "" if done.returncode else os.fsdecode(done.stdout)
