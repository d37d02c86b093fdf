import json
import shutil

import numpy as np
import pytest

import garage_lite
from garage_lite.multiagent import load_agent
from tests.stored.cases import FILES
from tests.stored.games import GAME_RUNS, archived_weights, returns_of

ANSWERS = json.loads((FILES / "games/answers.json").read_text())


def test_a_frozen_agent_opens_on_every_back_end(any_backend):
    agent = load_agent(FILES / "games/player.safetensors", backend=any_backend.name)
    assert returns_of(agent) == ANSWERS["player"]


@pytest.mark.parametrize("algo", GAME_RUNS)
def test_a_self_play_run_resumes_on_either_back_end(tmp_path, algo, backend_name):
    folder = shutil.copytree(FILES / "games" / algo, tmp_path / algo)
    garage_lite.resume(folder, backend=backend_name, console=False)
    np.testing.assert_allclose(archived_weights(folder), ANSWERS[algo], atol=1e-4)
