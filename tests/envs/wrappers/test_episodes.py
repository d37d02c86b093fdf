import itertools

import numpy as np
import pytest

from garage_lite.core import ConfigError, set_seed
from garage_lite.envs import GymEnv, normalize
from garage_lite.envs.scores import GAME_CONTINUES, RAW_RETURN
from garage_lite.envs.wrappers import (
    ClipReward,
    EpisodicLife,
    FireReset,
    MaxAndSkip,
    Noop,
    StackFrames,
)
from garage_lite.testing import DummyDiscretePixelEnv
from tests.envs.helpers import Counter


def noop_counts(env, n_resets=60):
    return [int(env.reset()[0][0]) for _ in range(n_resets)]


def test_noop_takes_from_one_to_noop_max_steps():
    set_seed(0)
    env = Noop(Counter(), noop_max=3)
    assert set(noop_counts(env)) == {1, 2, 3}
    assert set(env.actions) == {0}


def test_noop_follows_set_seed_and_the_seed_of_reset():
    def counts(run_seed, reset_seed):
        set_seed(run_seed)
        env = Noop(Counter())
        env.reset(seed=reset_seed)
        return noop_counts(env, 10)

    assert counts(1, None) == counts(1, None) != counts(2, None)
    assert counts(1, 5) == counts(2, 5) != counts(1, 6)


def test_noop_resets_and_goes_on_when_the_episode_ends():
    endless, short = Noop(Counter(), 10), Noop(DummyDiscretePixelEnv(), 10)
    for seed in range(20):
        n_steps = endless.reset(seed=seed)[0][0]
        observation = short.reset(seed=seed)
        assert short.env.step_called == n_steps % 5
        assert np.all(observation == 1) == (n_steps % 5 == 0)


def test_fire_reset_fires_once():
    env = FireReset(DummyDiscretePixelEnv())
    assert np.all(env.reset() == 2)
    assert env.step_called == 1


def test_fire_reset_starts_afresh_if_firing_ends_the_episode():
    env = FireReset(DummyDiscretePixelEnv())
    env.reset()
    env.step(2)
    assert np.all(env.reset() == 1)
    assert env.step_called == 0


class Lives(Counter):
    """Loses one of three lives every four steps. The whole game scores 1 + ... + 12 = 78."""

    def __init__(self, **arguments):
        super().__init__(**{"length": 12, **arguments})
        self.ale = self

    def lives(self):
        return 3 - len(self.actions) // 4


def finish_episode(env):
    while not (step := env.step(0)).last:
        assert GAME_CONTINUES not in step.env_info
    return step


def test_a_lost_life_ends_the_episode_but_not_the_game():
    env = GymEnv(EpisodicLife(Lives()))
    seen = []
    for _ in range(4):
        start = env.reset()[0][0]
        step = finish_episode(env)
        seen.append((start, step.env_info["n"], step.terminal, GAME_CONTINUES in step.env_info))
    assert seen == [(0, 4, True, True), (5, 8, True, True), (9, 12, True, False), seen[0]]


def test_a_seed_or_an_early_reset_starts_a_new_game():
    env = GymEnv(EpisodicLife(Lives()))
    env.reset()
    finish_episode(env)
    assert env.reset(seed=0)[0][0] == 0
    env.step(0)
    assert env.reset()[0][0] == 0


def test_a_life_lost_as_time_runs_out_ends_the_game():
    env = GymEnv(EpisodicLife(Lives(length=4, cut_off=True)))
    env.reset()
    step = finish_episode(env)
    assert step.terminal
    assert GAME_CONTINUES not in step.env_info


def test_a_game_that_ends_on_the_no_op_is_reset():
    env = GymEnv(EpisodicLife(Lives(length=5)))
    env.reset()
    finish_episode(env)
    assert env.reset()[0][0] == 0


def test_the_whole_unclipped_score_is_reported_in_any_order():
    parts = [ClipReward, EpisodicLife, lambda env: normalize(env, 0.1), GymEnv]
    for order in itertools.permutations(parts):
        env = Lives()
        for part in order:
            env = part(env)
        env = GymEnv(MaxAndSkip(env, 2))
        scores = []
        for _ in range(6):
            env.reset()
            info = finish_episode(env).env_info
            if not info.get(GAME_CONTINUES):
                scores.append(info[RAW_RETURN])
        assert scores == [78, 78]


@pytest.mark.parametrize("wrapper", [Noop, FireReset, EpisodicLife, MaxAndSkip])
def test_hiding_steps_from_a_stack_drops_its_promise_of_consecutive_frames(wrapper):
    assert wrapper(StackFrames(Lives(shape=(6, 6)), 4)).observation_space.stacked_frames == 1


def test_envs_that_are_no_games_are_refused():
    with pytest.raises(ConfigError, match="Discrete actions"):
        Noop(GymEnv("Pendulum-v1"))
    with pytest.raises(ConfigError, match=r"ale\.lives"):
        EpisodicLife(Counter())
    counter = Counter()
    counter.get_action_meanings = lambda: ["NOOP", "UP", "DOWN"]
    with pytest.raises(ConfigError, match="no FIRE action"):
        FireReset(counter)
