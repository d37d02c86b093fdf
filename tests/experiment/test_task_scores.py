"""Several tasks under any algorithm: their order, and their columns in the log."""

import csv
import pickle

import gymnasium
import numpy as np
import pytest

from garage_lite.core import ConfigError, set_seed
from garage_lite.envs import GymEnv, MultiTaskEnv
from garage_lite.experiment import ExperimentContext, LocalRunner, evaluation_scores
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.sampler import LocalSampler, MultiprocessingSampler


class Pays(gymnasium.Env):
    """Pays `reward` at each of `length` steps. Only a success is reported."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, reward=1.0, length=1, succeeds=False):
        self.reward, self.length, self.succeeds = reward, length, succeeds

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        info = {"success": True} if self.succeeds else {}
        return np.zeros(1, np.float32), self.reward, self.steps == self.length, False, info


class OnlyActs:
    def __init__(self, spec):
        self.policy = CategoricalMLPPolicy(spec, hidden_sizes=())

    def train(self, runner):
        for _ in runner.step_epochs():
            runner.obtain_steps()


def three_tasks(**options):
    envs = [Pays(1.0, 1, succeeds=True), Pays(2.0, 2), Pays(3.0, 3)]
    return GymEnv(MultiTaskEnv(envs, task_names=["a", "b", "c"], **options))


def set_up(folder, env, **options):
    set_seed(1)
    runner = LocalRunner(ExperimentContext(folder, snapshot_mode="all"), console=False)
    runner.setup(OnlyActs(env.spec), env, **options)
    return runner


def rows_of(folder):
    with (folder / "progress.csv").open() as file:
        rows = list(csv.DictReader(file))
    return [{k: float(v) for k, v in row.items() if v and k != "TotalTime"} for row in rows]


def tasks_visited(sampler, n_rows):
    policy = CategoricalMLPPolicy(sampler.spec, hidden_sizes=())
    steps = sampler.obtain_steps(policy, n_rows * sampler.n_envs, infos=["task_id"])
    return steps.env_infos["task_id"].tolist()


@pytest.mark.parametrize(
    "make",
    [LocalSampler, lambda env, n_envs: MultiprocessingSampler(env, n_envs=n_envs, n_workers=2)],
)
def test_tasks_are_dealt_out_over_envs_and_workers_and_go_on_from_a_state(make):
    env = MultiTaskEnv([Pays] * 5, task_order="in_turn")
    with make(env, n_envs=3) as sampler:
        assert tasks_visited(sampler, 2) == [[0, 1, 2], [3, 4, 0]]
        state = sampler.get_state()
        assert tasks_visited(sampler, 2) == [[1, 2, 3], [4, 0, 1]]
        sampler.close()
        assert tasks_visited(sampler, 1) == [[2, 3, 4]]
        sampler.set_state(state)
        assert tasks_visited(sampler, 2) == [[1, 2, 3], [4, 0, 1]]


def test_with_an_env_for_each_task_the_steps_are_balanced():
    sampler = LocalSampler(three_tasks(task_order="in_turn"), n_envs=3)
    assert tasks_visited(sampler, 7) == [[0, 1, 2]] * 7


def test_each_task_is_logged_and_repeats_its_figures_when_it_finishes_no_episode(tmp_path):
    set_up(tmp_path, three_tasks(task_order="in_turn"), n_envs=3).train(4, 3)
    first, _, third, fourth = rows_of(tmp_path)
    assert "Task/b/AverageReturn" not in first
    assert [third[f"Task/{task}/AverageReturn"] for task in "abc"] == [1, 4, 9]
    assert [third[f"Task/{task}/SuccessRate"] for task in "abc"] == [1, 0, 0]
    assert [fourth[f"Task/{task}/NumEpisodes"] for task in "abc"] == [1, 1, 0]
    assert (fourth["AverageReturn"], fourth["SuccessRate"]) == (2.5, 0.5)
    assert fourth["TaskMean/AverageReturn"] == pytest.approx(14 / 3)
    assert fourth["TaskMean/SuccessRate"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("order", ["random", "in_turn"])
def test_a_resumed_run_logs_the_same_for_each_task(tmp_path, order):
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    set_up(whole, three_tasks(task_order=order), n_envs=2, eval_episodes=1).train(8, 2)
    runner = LocalRunner(resumed, console=False)
    runner.restore(whole, 4)
    runner.resume()
    np.testing.assert_equal(rows_of(resumed), rows_of(whole))


def test_evaluation_plays_every_task_equally_often(tmp_path):
    set_up(tmp_path, three_tasks(), eval_episodes=4).train(1, 1)
    (row,) = rows_of(tmp_path)
    assert [row[f"Evaluation/Task/{task}/NumEpisodes"] for task in "abc"] == [2, 2, 2]
    assert [row[f"Evaluation/Task/{task}/AverageReturn"] for task in "abc"] == [1, 4, 9]
    assert row["Evaluation/AverageReturn"] == pytest.approx(14 / 3)
    assert row["Evaluation/TaskMean/SuccessRate"] == pytest.approx(1 / 3)


def test_evaluate_keeps_its_count_and_a_fixed_task_and_leaves_the_env_alone():
    env = three_tasks()
    policy = CategoricalMLPPolicy(env.spec)
    scores = pickle.loads(pickle.dumps(evaluation_scores(policy, env, 5, n_envs=2)))
    assert sorted(score.task for score in scores) == [*"aabbc"]
    assert env.task_order == "random"
    env.set_task(1)
    assert [score.task for score in evaluation_scores(policy, env, 2)] == ["b", "b"]


def test_tasks_are_named_after_their_ids_and_functions():
    def gentle():
        return gymnasium.make("Pendulum-v1", g=1)

    envs = ["Pendulum-v1", gentle, lambda: gentle(), gentle(), GymEnv("Pendulum-v1")]
    env = MultiTaskEnv(envs, task_order="in_turn")
    names = [env.reset()[1]["task_name"] for _ in envs]
    assert names == ["Pendulum-v1-0", "gentle", "2", "3", "Pendulum-v1-4"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task_order": "sorted"}, "'random' or 'in_turn'"),
        ({"task_names": ["a", "a"]}, "2 different texts"),
        ({"task_names": "ab"}, "2 different texts"),
    ],
)
def test_mistakes_are_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        MultiTaskEnv([Pays, Pays], **options)


def test_a_state_from_before_the_turns_still_loads():
    env = MultiTaskEnv([Pays, Pays])
    env.reset(seed=1)
    state = {key: value for key, value in env.get_state().items() if key not in ("turn", "stride")}
    twin = MultiTaskEnv([Pays, Pays])
    twin.set_state(state)
    assert [twin.reset()[1] for _ in range(9)] == [env.reset()[1] for _ in range(9)]
