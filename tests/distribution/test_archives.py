"""What the sdist holds, and the wheel that is built from it."""

import email
import shutil
import subprocess
import sys
import tarfile

import pytest

from tests.docs.helpers import ROOT

pytest.importorskip("setuptools", minversion="77")

FOLDERS = (".github", "benchmarks", "docs", "examples", "garage_lite", "tests")
FILES = (
    *(".pre-commit-config.yaml", "LICENSE", "MANIFEST.in", "Makefile", "README.md", "mkdocs.yml"),
    *("constraints.txt", "constraints-lowest.txt", "pyproject.toml", "setup.py", "tox.ini"),
)


def build(kind, source):
    code = f"from setuptools import build_meta; build_meta.build_{kind}('dist')"
    result = subprocess.run([sys.executable, "-c", code], cwd=source, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    [archive] = (source / "dist").iterdir()
    return archive


def files_in(root, *folders):
    paths = (path for folder in folders for path in (root / folder).rglob("*"))
    files = (path for path in paths if path.is_file() and "__pycache__" not in path.parts)
    return {file.relative_to(root).as_posix() for file in files}


@pytest.fixture(scope="module")
def unpacked_sdist(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")  # Building leaves files behind.
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder)
    for file in FILES:
        shutil.copy(ROOT / file, source)
    sdist = build("sdist", source)
    with tarfile.open(sdist) as archive:
        archive.extractall(source, filter="data")
    return source / sdist.name.removesuffix(".tar.gz")


def test_the_sdist_has_all_that_make_test_needs_and_no_compiled_code(unpacked_sdist):
    assert files_in(unpacked_sdist, *FOLDERS) == files_in(ROOT, *FOLDERS)
    assert [file for file in FILES if not (unpacked_sdist / file).exists()] == []
    assert list(unpacked_sdist.rglob("*.pyc")) == []


def test_the_wheel_has_the_whole_package_its_license_and_nothing_else(unpacked_sdist, tmp_path):
    shutil.unpack_archive(build("wheel", unpacked_sdist), tmp_path, "zip")
    [info] = tmp_path.glob("*.dist-info")
    assert {each.name for each in tmp_path.iterdir()} == {"garage_lite", info.name}
    assert files_in(tmp_path, "garage_lite") == files_in(ROOT, "garage_lite")
    assert "the garage_lite authors" in (info / "licenses" / "LICENSE").read_text("utf-8")
    metadata = email.message_from_bytes((info / "METADATA").read_bytes())
    assert metadata["License-Expression"] == "MIT"
