"""What an env says in its infos reaches the log and the algorithm, and returns are its own."""

import random

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers

from garage_lite.algos import Trainable
from garage_lite.core import ConfigError, EnvError, Score
from garage_lite.envs import GymEnv, MultiTaskEnv, normalize
from garage_lite.envs.wrappers import ClipReward
from garage_lite.experiment import (
    ExperimentContext,
    LocalRunner,
    evaluate,
    evaluation_scores,
    set_seed,
    stored_statistics,
)
from garage_lite.sampler import LocalSampler, MultiprocessingSampler, worker
from tests.experiment.helpers import Crash, Drifter, crash_at, resume, rows
from tests.sampler.helpers import Constant, Counter, GloballyNoisy


class Telling(Counter):
    """Episodes of three steps, whose infos come from `tell(episode, step)`."""

    def __init__(self, tell):
        super().__init__()
        self.tell, self.episode = tell, -1

    def reset(self, **options):
        self.episode += 1
        return super().reset(**options)

    def step(self, action):
        *values, _ = super().step(action)
        return *values, self.tell(self.episode, self.t)


def train(folder, env, n_epochs=2, batch_size=12, make=Drifter, **options):
    runner = LocalRunner(ExperimentContext(folder, snapshot_gap=1), console=False)
    set_seed(1)
    runner.setup(make(GymEnv(env).spec), env, **options)
    try:
        runner.train(n_epochs, batch_size)
    finally:
        runner.close()
    return runner


def column(folder, name):
    return [float(row[name] or "nan") for row in rows(folder)]


# Success.


@pytest.mark.parametrize(
    ("tell", "rate"),
    [
        (lambda episode, t: {"is_success": episode % 4 == 0}, 0.25),
        (lambda episode, t: {"is_success": np.float32(t == 2)}, 0),
        (lambda episode, t: {"success": float(t == 2 and episode % 2)}, 0.5),
        (lambda episode, t: {"is_success": True} if episode % 4 and t == 3 else {}, 0.75),
    ],
    ids=["share", "is_success at the end", "success at any step", "only on success"],
)
def test_the_success_rate(tmp_path, tell, rate):
    train(tmp_path, lambda: Telling(tell), eval_episodes=4)
    assert column(tmp_path, "SuccessRate") == [rate] * 2
    assert column(tmp_path, "Evaluation/SuccessRate") == [rate] * 2


def test_an_env_that_tells_of_no_success_gets_no_column(tmp_path):
    train(tmp_path, lambda: Telling(lambda *_: {"success": "perhaps"}), eval_episodes=1)
    assert not [name for name in rows(tmp_path)[0] if "Success" in name]


def test_a_success_before_a_snapshot_counts_after_it(tmp_path):
    env = Telling(lambda episode, t: {"success": t == 1})
    with pytest.raises(Crash):
        train(tmp_path, env, 3, 2, callbacks=[crash_at(2)])
    resume(tmp_path)
    assert column(tmp_path, "SuccessRate")[1:] == [1, 1]


def test_a_score_has_its_success_and_still_unpacks():
    (score,) = evaluation_scores(Constant(), Telling(lambda *_: {"is_success": 1}), 1)
    value, length = score
    assert (value, length, score.success, score) == (3, 3, True, Score(3, 3))


# Logged keys.


def costs(episode, t):
    return {"cost": t, "parts": {"speed": np.array([2.0 * t])}, "name": "x"}


@pytest.mark.parametrize("options", [{}, {"sampler": "multiprocessing", "n_workers": 2}])
def test_logged_keys_are_averaged_over_steps_and_over_last_steps(tmp_path, options):
    train(tmp_path, lambda: Telling(costs), n_envs=2, log_info=["cost", "parts.speed"], **options)
    resume(tmp_path, steps=36)
    expected = {"Info/cost": 2, "FinalInfo/cost": 3, "Info/parts.speed": 4}
    assert {name: column(tmp_path, name) for name in expected} == {
        name: [value] * 3 for name, value in expected.items()
    }


def test_a_logged_key_that_is_missing_or_no_number_is_reported():
    with pytest.warns(UserWarning, match=r"log_info key 'cots'.*\['cost', 'name', 'parts'\]"):
        train(None, Telling(costs), log_info=["cots"])
    with pytest.raises(EnvError, match=r"info\['parts'\] is logged.*parts\.NAME"):
        train(None, Telling(costs), log_info=["parts"])
    with pytest.raises(ConfigError, match="log_info must be a list"):
        train(None, Telling(costs), log_info="cost")


# Infos in batches.


@pytest.mark.parametrize("cls", [LocalSampler, MultiprocessingSampler])
def test_a_batch_has_the_infos_that_are_asked_for(cls):
    with cls(lambda: Telling(costs), n_envs=2) as sampler:
        assert sampler.obtain_steps(Constant(), 2).env_infos == {}
        infos = sampler.obtain_steps(Constant(), 6, infos=["parts.speed"]).env_infos
        np.testing.assert_equal(infos, {"parts.speed": [[[4], [4]], [[6], [6]], [[2], [2]]]})
        np.testing.assert_equal(
            sampler.obtain_steps(Constant(), 2, infos=True).env_infos, {"cost": [[2, 2]]}
        )
        with pytest.raises(EnvError, match=r"'cots'\. Did you mean 'cost'"):
            sampler.obtain_steps(Constant(), 2, infos=["cots"])


def test_an_algorithm_names_the_infos_that_it_needs():
    class Constrained(Drifter, Trainable):
        info_keys = ("cost",)

        def update(self, steps):
            self.costs = steps.env_infos["cost"].ravel().tolist()

    assert train(None, Telling(costs), 1, 4, Constrained).algo.costs == [1, 2, 3, 1]


# Returns.


class Tenth(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward / 10


class Shifted(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward - 2, *rest


@pytest.mark.parametrize(
    ("wrap", "expected"),
    [
        (wrappers.NormalizeReward, 3),
        (lambda env: wrappers.ClipReward(env, 0, 0.5), 3),
        (lambda env: wrappers.TransformReward(Tenth(env), np.sqrt), 3),
        (lambda env: ClipReward(normalize(Tenth(env), 5.0)), 3),
        (lambda env: wrappers.RecordEpisodeStatistics(wrappers.NormalizeReward(env)), 3),
        (lambda env: MultiTaskEnv([Tenth(env)]), 3),
        (lambda env: Shifted(wrappers.RecordEpisodeStatistics(env)), 3),
        (lambda env: Tenth(Shifted(env)), -3),
    ],
)
def test_returns_are_the_envs_own_also_across_a_resume(tmp_path, wrap, expected):
    with pytest.raises(Crash):
        train(tmp_path, wrap(Counter()), 3, 4, eval_episodes=1, callbacks=[crash_at(2)])
    resume(tmp_path)
    for name in ("AverageReturn", "Evaluation/AverageReturn"):
        assert column(tmp_path, name) == pytest.approx([expected] * 3)


def test_the_learner_still_gets_the_rescaled_rewards():
    env = Tenth(inner := Counter())
    assert LocalSampler(env).obtain_steps(Constant(), 2).rewards.tolist() == [[0.1], [0.1]]
    assert env.env is inner


# Evaluation.


class Reading(Counter):
    """Each copy reads a constant of its own, from 0 to 100."""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.reading = np.random.default_rng(seed).uniform(0, 100)
        return super().reset(seed=seed)

    def observe(self):
        return np.array([self.reading], np.float32)


class PaysWhatIsShown(gymnasium.Wrapper):
    def step(self, action):
        observation, _, *rest, _ = self.env.step(action)
        return observation, float(observation[0]), *rest, {}


@pytest.mark.parametrize(
    "normalizing", [wrappers.NormalizeObservation, lambda env: normalize(env, normalize_obs=True)]
)
@pytest.mark.parametrize("options", [{}, {"sampler": "multiprocessing", "n_workers": 2}])
def test_evaluation_uses_the_statistics_of_all_training_envs(tmp_path, normalizing, options):
    def make():
        return PaysWhatIsShown(normalizing(Reading()))

    def fixed():
        env = make()
        env.unwrapped.observe = lambda: np.array([50], np.float32)
        return env

    readings = []

    def note(runner):
        readings[:] = runner.sampler.get_attr("reading")

    options = {"n_envs": 4, "eval_episodes": 1, "eval_env": fixed, "callbacks": [note], **options}
    policy = train(tmp_path, make, 1, 48, **options).policy
    expected = pytest.approx([3 * (50 - np.mean(readings)) / np.std(readings)], abs=1e-3)
    assert column(tmp_path, "Evaluation/AverageReturn") == expected
    assert evaluate(policy, fixed, 1, statistics=stored_statistics(tmp_path)) == expected


def test_evaluation_leaves_the_global_generators_alone(tmp_path):
    for n_episodes in (0, 3):
        train(tmp_path / str(n_episodes), GloballyNoisy(), 3, eval_episodes=n_episodes)
    assert column(tmp_path / "0", "AverageReturn") == column(tmp_path / "3", "AverageReturn")
    before = random.getstate()
    first, second = (evaluate(Constant(), GloballyNoisy, 2).tolist() for _ in range(2))
    assert (first, random.getstate()) == (second, before)


# Episodes that never end.


def test_waiting_for_an_endless_episode_is_reported_and_then_refused(monkeypatch):
    monkeypatch.setattr(worker, "_ENDLESS_EPISODE", 20_000)
    with (
        pytest.warns(UserWarning, match="has lasted 10,000 steps"),
        pytest.raises(EnvError, match="give the env a max_episode_length"),
    ):
        LocalSampler(Counter(length=-1)).obtain_episodes(Constant(), 1)


def test_a_run_in_which_no_episode_ends_says_why_it_logs_no_return():
    with pytest.warns(UserWarning, match="No episode has ended in 10,000 steps"):
        train(None, Counter(length=-1), 1, 10_000)
