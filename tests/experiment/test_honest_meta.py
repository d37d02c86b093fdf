"""Test tasks stay unseen until they are asked for, and no env is reset without a task."""

import csv

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose

import garage_lite
from garage_lite.core import ConfigError
from garage_lite.envs import PointNavigationEnv, TaskDistribution
from garage_lite.experiment import MetaEvaluator, adapt
from garage_lite.recipes.scoring import evaluate_run, score_run
from garage_lite.spaces import Box, Discrete
from garage_lite.testing import check_env
from tests.algos.meta.helpers import POINT, Target

TINY = {"meta_batch_size": 2, "rollouts_per_meta_task": 2, "hidden_sizes": (4,), "compile": False}
SMALL = {
    "promp": {},
    "rl2": {"batch_size": 80},
    "rl2-trpo": {"batch_size": 80, "cg_iterations": 2, "sequence_length": 4},
    "pearl": {"gradient_steps": 1, "prior_episodes": 1, "posterior_episodes": 0, "train_tasks": 4},
}


def train(out, algo, env=POINT, **config):
    options = {"backend": "torch", "seed": 1, "out": out, "console": False}
    return garage_lite.train(algo, env, steps=1, config=TINY | SMALL[algo] | config, **options)


def goals(*xs):
    return [{"goal": [x, 0]} for x in xs]


def test_validation_tasks_are_held_out_and_change_no_other_draw():
    split = TaskDistribution(POINT, seed=3)
    without = TaskDistribution(POINT, validation_tasks=0, seed=3)
    assert len(split.validation_tasks) == 20
    assert split.test_tasks == without.test_tasks
    assert (drawn := split.sample(50)) == without.sample(50)
    assert not any(task in [*split.test_tasks, *drawn] for task in split.validation_tasks)


class Ten(Target):
    def sample_tasks(self, n):
        return [(float(number), 1.0, 0.0) for number in self.np_random.integers(10, size=n)]


class Split(PointNavigationEnv):
    def split_tasks(self):
        return goals(1, 2, 3, 4), goals(5, 6)


def test_scarce_tasks_are_held_out_only_on_request():
    assert TaskDistribution(Ten).validation_tasks == []
    split = TaskDistribution(Ten, validation_tasks=3)
    sides = [set(split.test_tasks), set(split.validation_tasks), set(split.sample(300))]
    assert [len(side) for side in sides] == [2, 3, 5]
    assert len(set.union(*sides)) == 10


@pytest.mark.parametrize(
    ("env", "arguments", "expected"),
    [
        ([Target] * 5, {}, ([0, 1, 2, 3], [], [4])),
        ([Target] * 5, {"validation_tasks": 1}, ([0, 1, 2], [3], [4])),
        ([Target] * 5, {"validation_tasks": [4]}, ([0, 1, 2], [4], [3])),
        ([Target] * 5, {"train_tasks": [0, 1]}, ([0, 1], [2], [4])),
        (Split, {}, (goals(1, 2, 3, 4), [], goals(5, 6))),
        (Split, {"validation_tasks": 2}, (goals(1, 2), goals(3, 4), goals(5, 6))),
        (Split, {"train_tasks": 3}, (goals(1, 2, 3), goals(4), goals(5, 6))),
        (Split, {"validation_tasks": goals(1, 5)}, (goals(2, 3, 4), goals(1, 5), goals(6))),
    ],
)
def test_listed_tasks_are_split_three_ways(env, arguments, expected):
    split = TaskDistribution(env, **arguments)
    for each in (split, split.clone()):
        assert (each.train_tasks, each.validation_tasks, each.test_tasks) == expected


def test_splits_that_cannot_hold_are_refused():
    with pytest.raises(ConfigError, match="also in train_tasks or test_tasks"):
        TaskDistribution(POINT, test_tasks=goals(1), validation_tasks=goals(1))
    for arguments in ({"validation_tasks": 4}, {"validation_tasks": 2, "train_tasks": 3}):
        with pytest.raises(ConfigError, match="too few tasks"):
            TaskDistribution(Split, **arguments)


@pytest.mark.torch
@pytest.mark.parametrize("algo", SMALL)
def test_the_run_sees_validation_tasks_and_eval_the_test_tasks(tmp_path, algo):
    """A goal at x costs about 20 x."""
    train(tmp_path, algo, test_tasks=goals(500), validation_tasks=goals(50), eval_episodes=1)
    (row,) = csv.DictReader((tmp_path / "progress.csv").read_text().splitlines())
    assert float(row["Evaluation/AverageReturn"]) == pytest.approx(-1000, rel=0.05)
    assert_allclose(score_run(tmp_path, 1, best=True), [-10_000], rtol=0.05)


@pytest.mark.torch
def test_without_validation_tasks_training_tasks_stand_in_and_never_test_tasks(tmp_path):
    with pytest.warns(UserWarning, match="No validation task is held out"):
        train(tmp_path, "promp", test_tasks=goals(500), validation_tasks=0, eval_episodes=1)
    (row,) = csv.DictReader((tmp_path / "progress.csv").read_text().splitlines())
    assert float(row["Evaluation/AverageReturn"]) > -40


class PaysSuccess(Target):
    def step(self, action):
        return np.zeros(1, np.float32), self.offset, True, False, {"success": self.offset}


@pytest.mark.torch
def test_the_success_rate_is_of_the_very_episodes_that_are_scored(tmp_path):
    tasks = [(number, 0.0, float(number == 0)) for number in range(4)]
    train(tmp_path, "promp", PaysSuccess, test_tasks=tasks, eval_episodes=0)
    scores = evaluate_run(tmp_path, 5, allow_pickle=True)
    assert (scores.returns.tolist(), scores.success_rate) == ([1, 0, 0, 0, 1], 0.4)


class NeedsTask(gymnasium.Env):
    """It notes the resets that come before any task, since some checks would hide an error."""

    observation_space = Box(0, 1, (1,))
    early_resets = 0

    def __init__(self, is_discrete=False):
        self.action_space, self.task = Discrete(2) if is_discrete else Box(-1, 1, (1,)), None

    def sample_tasks(self, n):
        return self.np_random.random(n).tolist()

    def set_task(self, task):
        self.task = task

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        NeedsTask.early_resets += self.task is None
        return np.float32([self.task]), {}

    def step(self, action):
        return np.float32([self.task]), self.task, True, False, {}


@pytest.mark.torch
@pytest.mark.parametrize("algo", ["promp", "rl2", "pearl"])
def test_no_env_is_reset_before_it_has_a_task(tmp_path, monkeypatch, algo):
    kwargs = {"is_discrete": algo != "pearl"}  # With discrete actions it looks for a mask.
    spec = gymnasium.envs.registration.EnvSpec("NeedsTask-v0", NeedsTask, kwargs=kwargs)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    monkeypatch.setattr("garage_lite.algos.meta.rl2._CLONING_STEPS", 5)
    config = {"max_episode_length": 1, "test_tasks": 3, "eval_episodes": 1, "batch_size": 8}
    runner = train(tmp_path, algo, spec.id, **config)
    garage_lite.resume(tmp_path, steps=32, console=False)
    score_run(tmp_path, 3)
    MetaEvaluator(runner.sampler.tasks).evaluate(tmp_path)
    adapt(tmp_path, spec.id, 0.5)
    assert not [finding for finding in check_env(spec.id, n_steps=5) if finding.is_error]
    assert NeedsTask.early_resets == 0


@pytest.mark.torch
@pytest.mark.parametrize(("algo", "n_steps"), [("promp", 20), ("pearl", 20), ("rl2", 40)])
def test_play_shows_a_meta_policy_on_the_test_tasks_in_turn(tmp_path, algo, n_steps):
    imageio_ffmpeg = pytest.importorskip("imageio_ffmpeg")
    train(tmp_path, algo, test_tasks=goals(50, 500), eval_episodes=0)
    film = tmp_path / "film.mp4"
    returns = garage_lite.play(tmp_path, film, n_episodes=3)
    assert_allclose(returns, np.multiply([-50, -500, -50], n_steps), rtol=0.05)
    assert imageio_ffmpeg.count_frames_and_secs(film)[0] == 3 * (n_steps + 1)
    (chosen,) = garage_lite.play(tmp_path, film, task={"goal": [0, 100]})
    assert chosen == pytest.approx(-100 * n_steps, rel=0.05)
    if algo == "rl2":
        with pytest.raises(ConfigError, match="adapts as it plays"):
            garage_lite.play(tmp_path, film, adapt=False)


@pytest.mark.torch
def test_play_shows_the_policy_that_adapt_gives(tmp_path):
    pytest.importorskip("PIL")
    train(tmp_path, "pearl", eval_episodes=0, output_w_init="orthogonal")
    task, env = {"goal": [0.3, 0.3]}, garage_lite.envs.GymEnv(POINT)
    env.set_task(task)
    for adapts, policy in (
        (True, adapt(tmp_path, env)),
        (False, garage_lite.load_policy(tmp_path)),
    ):
        returns = garage_lite.play(tmp_path, tmp_path / "film.gif", task=task, adapt=adapts)
        assert_allclose(returns, garage_lite.experiment.evaluate(policy, env, 1), rtol=1e-5)
