import pytest


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    """MuJoCo logs into the working folder when Gymnasium makes its envs."""
    monkeypatch.chdir(tmp_path)
