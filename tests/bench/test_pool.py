import os
import sys

import gymnasium
import pytest

from garage_lite.bench import run_suite, sweep
from garage_lite.core import ConfigError
from tests.bench import helpers
from tests.bench.helpers import ALGO, ENV, TINY, Target

SUITE = {"algorithms": [ALGO], "backends": ["np"], "steps": 2, "seeds": [1], "settings": TINY}


def test_windows_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(ConfigError, match="do not work on Windows"):
        run_suite({**SUITE, "envs": [ENV]}, tmp_path / "suite")
    with pytest.raises(ConfigError, match="do not work on Windows"):
        sweep(ALGO, ENV, {"goal": [1]}, tmp_path / "sweep", backend="np")
    assert not [*tmp_path.iterdir()]


def test_an_id_that_the_script_has_registered_reaches_the_run(tmp_path, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("OnlyHere-v0", lambda: Target())
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    (result,) = run_suite({**SUITE, "envs": [spec.id]}, tmp_path, console=False)
    assert (result.error, result.score) == (None, 0)


@pytest.mark.parametrize("to_parent", [True, False])
def test_sigusr1_saves_each_run_and_stops_none(tmp_path, to_parent):
    pid = os.getpid() if to_parent else None
    helpers.check_that_sigusr1_saves_a_run_that_goes_on(pid, tmp_path)
