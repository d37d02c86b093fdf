"""A run on a list of named envs is repeated, scored and played by its config.json."""

import json

import pytest
from numpy.testing import assert_array_equal

import garage_lite
from garage_lite.core import ConfigError
from garage_lite.recipes.scoring import evaluate_run

pytestmark = pytest.mark.torch

TASKS = ["Pendulum-v1", "garage_lite/Pendulum-v1"]
TINY = {"batch_size": 16, "hidden_sizes": (4,), "max_episode_length": 5, "eval_episodes": 0}


def train(out, env=TASKS, **config):
    options = {"backend": "torch", "seed": 1, "out": out, "console": False}
    return garage_lite.train("mtppo", env, steps=16, config={**TINY, **config}, **options)


def test_its_config_repeats_it(tmp_path):
    first = train(tmp_path / "first")
    config = json.loads((tmp_path / "first/config.json").read_text())
    assert (config["env"], config["task_ids"]) == (",".join(TASKS), TASKS)
    again = garage_lite.train("mtppo", config["env"], config=config, out=tmp_path / "again")
    assert_array_equal(again.policy.get_param_values(), first.policy.get_param_values())
    assert list(evaluate_run(first.folder, 2).by_task) == TASKS


def test_tasks_in_another_order_are_refused(tmp_path):
    run = train(tmp_path / "run").folder
    for swapped in (TASKS[::-1], ",".join(TASKS[::-1])):
        with pytest.raises(ConfigError, match="in the run's order"):
            evaluate_run(run, 2, env=swapped)
    with pytest.raises(ConfigError, match="in the run's order"):
        train(tmp_path / "next", TASKS[::-1], init_from=run)


def test_it_plays_its_tasks_in_turn_or_one_by_name(tmp_path):
    pytest.importorskip("PIL")
    goals = ["garage_lite/PointNavigation-v0", f"{__name__}:far_goal"]
    run, film = train(tmp_path / "run", goals).folder, tmp_path / "film.gif"
    near, far = garage_lite.play(run, film, n_episodes=2, allow_pickle=True)
    assert far < -400 < -10 < near
    assert garage_lite.play(run, film, task="far_goal", allow_pickle=True)[0] < -400


def far_goal(render_mode=None):
    env = garage_lite.envs.PointNavigationEnv(render_mode=render_mode)
    env.set_task({"goal": [100, 0]})
    return env
