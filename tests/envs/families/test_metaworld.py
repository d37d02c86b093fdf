import json
import random

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import garage_lite
from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv, MultiTaskEnv, TaskDistribution, copy_env
from garage_lite.recipes import EnvMaker
from tests.envs.families.continuing import assert_continues
from tests.envs.families.killing import check_killed_run_resumes, command

pytestmark = pytest.mark.robots

REACH = {"env_name": "reach-v3", "num_goals": 3}
BRIEF = {"max_episode_length": 6, "hidden_sizes": [8], "eval_episodes": 1}
META = {**BRIEF, "meta_batch_size": 2, "rollouts_per_meta_task": 1, "test_tasks": 2}
TWO_TASKS = {"env_names": "reach-v3,door-close-v3", "num_goals": 2}
TINY_REPLAY = {"n_envs": 1, "min_buffer_size": 8, "minibatch_size": 8, "train_every": 4, "lr": 1e-3}


def make(benchmark, **arguments):
    return GymEnv(EnvMaker(f"Meta-World/{benchmark}", env_kwargs=arguments))


def goals_seen(env, seed=1, count=12):
    return [tuple(env.reset(seed=None if i else seed)[0][-3:]) for i in range(count)]


def test_the_goals_are_those_of_meta_world_in_every_copy():
    import metaworld

    own = metaworld.MT1("reach-v3", seed=5)
    simulator = own.train_classes["reach-v3"]()
    expected = set()
    for task in own.train_tasks[:3]:
        simulator.set_task(task)
        expected.add(tuple(simulator.reset()[0][-3:]))
    np.random.seed(1)
    before = np.random.get_state(), random.getstate()
    env = make("MT1", **REACH, seed=5)
    seen = goals_seen(env)
    assert_equal((np.random.get_state(), random.getstate()), before)
    assert set(seen) == expected
    assert goals_seen(copy_env(env)) == seen != goals_seen(env, seed=2)
    assert env.spec.max_episode_length == 500
    assert env.observation_space.contains(env.step(np.ones(4)).observation)


@pytest.mark.parametrize("task", ["push-v3", "basketball-v3", "door-open-v3"])
def test_a_task_continues_in_mid_episode(task):
    assert_continues(lambda: make("MT1", env_name=task, num_goals=2))


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("n_steps", [0, 5])
def test_meta_worlds_own_env_continues(n_steps, monkeypatch):
    monkeypatch.setattr("metaworld._N_GOALS", 2)
    assert_continues(lambda: gymnasium.make("Meta-World/MT1", env_name="reach-v3"), n_steps)


@pytest.mark.filterwarnings("ignore:Constant")  # The expert's actions are out of bounds.
def test_a_task_can_end_at_its_first_success():
    from metaworld.policies import SawyerReachV3Policy

    env, expert = make("MT1", **REACH, terminate_on_success=True), SawyerReachV3Policy()
    env.reset(seed=1)
    step = env.step(np.zeros(4))
    while not step.last:
        assert not step.env_info["success"]
        step = env.step(expert.get_action(step.observation))
    assert step.terminal
    assert step.env_info["success"]


def test_mt10_shows_each_tasks_id_and_continues():
    env = make("MT10", num_goals=2)
    assert isinstance(env.unwrapped, MultiTaskEnv)
    env.set_task(7)
    assert_array_equal(env.reset(seed=1)[0][39:], np.eye(10)[7])
    assert_continues(lambda: copy_env(env))


def test_mtn_has_the_named_tasks_with_the_goals_of_mt1():
    env = make("MTn", env_names=["door-close-v3", "reach-v3"], num_goals=3)
    env.set_task(1)
    observation, info = env.reset(seed=1)
    assert (observation[39:].tolist(), info["task_name"]) == ([0, 1], "reach-v3")
    assert tuple(observation[36:39]) in goals_seen(make("MT1", **REACH))


def test_ml1_hides_goals_and_holds_other_ones_out():
    env = make("ML1", **REACH)
    tasks = TaskDistribution(env)
    rewards = set()
    for task in (*tasks.train_tasks, *tasks.test_tasks):
        env.set_task(task)
        assert not env.reset(seed=1)[0][-3:].any()
        rewards.add(env.step(np.zeros(4)).reward)
    assert len(tasks.train_tasks) == len(tasks.test_tasks) == len(rewards) / 2 == 3
    with pytest.raises(ConfigError, match="no task of ML1"):
        env.set_task({"env_name": "reach-v3", "split": "test", "goal": 3})


def test_ml10_holds_out_meta_worlds_five_envs_and_continues():
    tasks = TaskDistribution(make("ML10", num_goals=2), test_tasks=5)
    held_out = {task["env_name"].removesuffix("-v3") for task in tasks.test_tasks}
    assert held_out == {"drawer-open", "door-close", "shelf-place", "sweep-into", "lever-pull"}
    assert len({task["env_name"] for task in tasks.sample(20)}) == 10
    assert_continues(lambda: make("ML10", num_goals=2))


@pytest.mark.parametrize(
    ("benchmark", "arguments", "message"),
    [
        ("MT1", {}, "needs a task"),
        ("MT1", {"env_name": "reach-v2"}, "reach-v3"),
        ("MT1", {**REACH, "num_goal": 2}, "num_goals"),
        ("MT1", {**REACH, "seed": None}, "seed"),
        ("MT1", {**REACH, "use_one_hot": True}, "no task id"),
        ("MT10", REACH, "leave env_name out"),
        ("MT10", {"env_names": ["reach-v3"]}, "use Meta-World/MTn"),
        ("MTn", {}, "needs a list of different tasks"),
        ("MTn", {"env_names": 3}, "needs a list of different tasks"),
        ("MTn", {"env_names": ["reach-v3", "reach-v3"]}, "needs a list of different tasks"),
        ("MTn", {"env_names": ["reach-v3", "push-v2"]}, "push-v3"),
        ("MT11", {}, "Meta-World/MT1"),
        ("ML10-test", {}, "Use Meta-World/ML10,"),
        ("reach-v3", {}, "Use Meta-World/MT1,"),
    ],
)
def test_mistakes_name_their_fix(benchmark, arguments, message):
    with pytest.raises(ConfigError, match=message):
        make(benchmark, **arguments)


def test_a_killed_run_of_one_task_resumes(tmp_path):
    settings = {"n_envs": 2, "batch_size": 16, "min_buffer_size": 8, "minibatch_size": 8}
    settings.update(BRIEF, env_kwargs=REACH, train_every=8, gradient_steps=1)
    printed = check_killed_run_resumes(tmp_path, "sac", "Meta-World/MT1", steps=48, **settings)
    assert "success" in json.dumps(printed)


@pytest.mark.parametrize(
    ("algo", "benchmark", "config"),
    [
        ("ppo", "MT10", {**BRIEF, "env_kwargs": {"num_goals": 2}, "n_envs": 1, "lr": 1e-3}),
        ("mtsac", "MTn", {**BRIEF, **TINY_REPLAY, "env_kwargs": TWO_TASKS}),
        ("maml-trpo", "ML1", {**META, "env_kwargs": REACH}),
        ("rl2", "ML10", {**META, "env_kwargs": {"num_goals": 2}, "sequence_length": 4, "lr": 1e-3}),
    ],
)
def test_a_benchmark_trains_resumes_and_is_evaluated(algo, benchmark, config, tmp_path):
    options = {"seed": 1, "console": False, "config": {**config, "batch_size": 16}}
    name = f"Meta-World/{benchmark}"
    whole = garage_lite.train(algo, name, steps=32, out=tmp_path / "whole", **options)
    garage_lite.train(algo, name, steps=16, out=tmp_path / "half", **options)
    resumed = garage_lite.resume(tmp_path / "half", steps=32, console=False)
    assert_equal(resumed.algo.policy.get_param_values(), whole.algo.policy.get_param_values())
    assert "Evaluation/SuccessRate" in (tmp_path / "half" / "progress.csv").read_text()
    assert "success" in command(tmp_path, "eval", "half", "--episodes", "2", "--json").stdout
