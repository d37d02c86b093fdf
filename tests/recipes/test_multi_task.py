"""Several tasks by name."""

import json

import gymnasium
import pytest

import garage_lite
from garage_lite.core import ConfigError
from garage_lite.envs import MultiTaskEnv
from garage_lite.recipes import prepare

pytestmark = pytest.mark.torch

TASKS = ["CartPole-v1", "garage_lite/CartPole-v1", "gymnasium.envs.classic_control:CartPoleEnv"]
TINY = {"hidden_sizes": [4], "batch_size": 60, "minibatch_size": 30, "update_epochs": 1}
TINY |= {"max_episode_length": 5, "eval_episodes": 1, "compile": False}


def set_up(tmp_path, algo, env, **config):
    return prepare(algo, env, backend="torch", out=tmp_path, config=TINY | config).runner


def shown_in_random_order():
    return MultiTaskEnv(["CartPole-v1"] * 2, one_hot=True)


def test_a_list_shows_its_ids_and_gets_equally_many_envs_for_each_task(tmp_path):
    runner = set_up(tmp_path, "mtppo", TASKS)
    assert runner.sampler.spec.observation_space.shape == (4 + 3,)
    assert runner.sampler.get_attr("task_order") == ["in_turn"] * 9
    config = runner.context.config
    assert (config["n_tasks"], config["n_envs"], config["task_order"]) == (3, 9, "in_turn")


@pytest.mark.parametrize(
    ("algo", "env", "config", "order"),
    [
        ("mtppo", TASKS, {"task_order": "random"}, "random"),
        ("mtppo", shown_in_random_order, {}, "random"),
        ("mtppo", shown_in_random_order, {"task_order": "in_turn"}, "in_turn"),
        ("ppo", TASKS, {}, "random"),
        ("ppo", TASKS, {"task_order": "in_turn"}, "in_turn"),
    ],
)
def test_the_order_is_a_setting(tmp_path, algo, env, config, order):
    runner = set_up(tmp_path, algo, env, n_envs=2, **config)
    assert runner.sampler.get_attr("task_order") == [order] * 2


@pytest.mark.parametrize(
    ("algo", "env", "config", "message"),
    [
        ("mtppo", "CartPole-v1", {}, "needs several tasks"),
        ("mtppo", lambda: MultiTaskEnv(TASKS[:2]), {}, "one_hot=True"),
        ("mtppo", TASKS, {"n_tasks": 2}, "the env has 3"),
        ("mtppo", TASKS, {"task_order": "sorted"}, "'random' or 'in_turn'"),
        ("ppo", "CartPole-v1", {"task_order": "in_turn"}, "task_order"),
    ],
)
def test_mistakes_name_their_fix(tmp_path, algo, env, config, message):
    with pytest.raises(ConfigError, match=message):
        set_up(tmp_path, algo, env, **config)


def test_the_id_is_found_beside_an_action_mask(tmp_path):
    config = {**TINY, "n_envs": 2}
    envs = [MaskedCartPole] * 2
    runner = garage_lite.train(
        "mtppo", envs, backend="torch", steps=60, out=tmp_path, config=config, console=False
    )
    assert "action_mask" in runner.sampler.spec.observation_space.spaces


class MaskedCartPole(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1"))

    def reset(self, **options):
        return self.env.reset(**options)[0], {"action_mask": [True, False]}

    def step(self, action):
        return *self.env.step(action)[:4], {"action_mask": [True, False]}


def test_the_command_line_trains_resumes_and_scores_each_task(tmp_path, capsys):
    from garage_lite.cli.app import app

    def command(*words):
        capsys.readouterr()
        app(list(words), standalone_mode=False)
        return capsys.readouterr().out

    settings = [f"--set={name}={value}" for name, value in (TINY | {"n_envs": 2}).items()]
    for name, steps in (("whole", "120"), ("half", "60")):
        options = "--backend=torch", "--seed=1", f"--steps={steps}", f"--out={tmp_path / name}"
        command("train", "mtppo", ",".join(TASKS), *options, *settings, "--set=lr=1e-3")
    command("resume", str(tmp_path / "half"), "--steps=120")
    whole, half = (garage_lite.experiment.load_policy(tmp_path / n) for n in ("whole", "half"))
    assert (whole.get_param_values() == half.get_param_values()).all()
    printed = json.loads(command("eval", str(tmp_path / "half"), "--episodes=6", "--json"))
    means = {"mean_return": 5.0, "success_rate": None, "episodes": 2}
    assert printed["tasks"] == dict.fromkeys([*TASKS[:2], "CartPoleEnv"], means)
    assert "CartPoleEnv: mean return 5.000," in command("eval", str(tmp_path / "half"))
