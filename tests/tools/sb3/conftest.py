import pytest


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.zip"


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"
