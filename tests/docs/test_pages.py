"""Runs the Python of each page from top to bottom, in one script."""

import pytest

from tests.docs.helpers import run_briefly
from tests.docs.pages import PAGES, script_of

MADE = {
    "README.md": ["runs/b/policy.safetensors"],
    "changing.md": ["runs/rnd/policy.safetensors"],
    "model-based.md": ["runs/pendulum/policy.safetensors"],
    "offline.md": ["runs/clone/policy.safetensors"],
    "runs.md": ["runs/cartpole/policy.safetensors", "runs/b/policy.safetensors"],
    "tutorial.md": ["runs/own/policy.safetensors", "curves.png", "policy.onnx"],
}


@pytest.mark.torch
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs(tmp_path, page):
    run_briefly(script_of(page), tmp_path)
    assert [file for file in MADE.get(page.name, []) if not (tmp_path / file).exists()] == []
