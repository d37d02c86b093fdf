import copy
import pickle

import numpy as np
import pytest

pytest.importorskip("mpe2")

from gymnasium import spaces
from mpe2 import simple_speaker_listener_v4, simple_spread_v4
from pettingzoo.butterfly import knights_archers_zombies_v11
from pettingzoo.utils import BaseParallelWrapper

from garage_lite.core import ConfigError, EnvError, StateError
from garage_lite.envs import GymEnv, TeamEnv
from garage_lite.envs.wrappers import ClipReward
from garage_lite.sampler import LocalSampler
from tests.teams.helpers import Doors, Shifts, Signals

ALL_ZERO = dict.fromkeys(Shifts.possible_agents, 0)


def play(env, n_steps, seed=0):
    """What it shows over some random steps, across the ends of episodes."""
    env.action_space.seed(seed)
    seen = []
    for _ in range(n_steps):
        step = env.step(env.action_space.sample())
        seen.append((step.observation, step.reward, env.reset()[0] if step.last else None))
    return seen


def test_agents_join_and_leave():
    env = GymEnv(Shifts())
    first, _ = env.reset(seed=0)
    steps = [env.step(ALL_ZERO) for _ in range(4)]
    seen = [first, *(step.observation for step in steps)]

    present = [[1, 0, 1], [1, 1, 1], [0, 1, 1], [0, 0, 1], [0, 0, 0]]  # early, late, whole
    assert [each["agents_present"].tolist() for each in seen] == present
    # One who leaves shows its last observation once.
    assert [each["early"][0] for each in seen] == [1, 2, 3, 0, 0]
    assert [each["late"][0] for each in seen] == [0, 2, 3, 4, 0]
    terminals = [step.env_info["agent_terminals"].tolist() for step in steps]
    assert terminals == [[0, 0, 0], [1, 0, 0], [0, 0, 0], [0, 0, 0]]
    assert [step.reward for step in steps] == pytest.approx([101 / 3, 37, 110 / 3, 100 / 3])
    assert steps[-1].env_info["agent_returns"] == {"early": 2, "late": 20, "whole": 400}
    assert [step.timeout for step in steps] == [False, False, False, True]


def test_an_agent_that_leaves_without_an_observation_keeps_its_previous_one():
    class Terse(Shifts):
        def _see(self, agents):
            return super()._see(self.agents)

    env, restored = GymEnv(Terse), GymEnv(Terse)
    env.reset(seed=0), env.step(ALL_ZERO), env.step(ALL_ZERO)
    restored.set_state(env.get_state())
    assert [each.step(ALL_ZERO).observation["late"][0] for each in (env, restored)] == [3, 3]


def test_a_reward_that_nobody_can_learn_from_is_reported():
    class Pension(Shifts):
        def step(self, actions):
            observations, rewards, *rest = super().step(actions)
            return observations, {"early": 5.0, **rewards}, *rest

    env = GymEnv(Pension)
    env.reset(seed=0), env.step(ALL_ZERO), env.step(ALL_ZERO)
    with pytest.warns(UserWarning, match="took no action"):
        assert env.step(ALL_ZERO).env_info["agent_returns"]["early"] == 7


def test_a_team_succeeds_if_all_agents_that_tell_do():
    class Proud(Shifts):
        def step(self, actions):
            told = {"whole": {"is_success": True}, "late": {"is_success": self.time > 0}}
            return *super().step(actions)[:4], told

    env = GymEnv(Proud)
    env.reset(seed=0)
    assert [env.step(ALL_ZERO).env_info["is_success"] for _ in range(2)] == [False, True]


def test_it_gives_what_the_pettingzoo_env_gives():
    theirs, ours = (
        simple_speaker_listener_v4.parallel_env(),
        simple_speaker_listener_v4.parallel_env,
    )
    ours = GymEnv(ours)
    theirs.reset(seed=5), ours.reset(seed=5)
    while theirs.agents:
        actions = ours.action_space.sample()
        observations, rewards, *_ = theirs.step(actions)
        step = ours.step(actions)
        np.testing.assert_equal({agent: step.observation[agent] for agent in actions}, observations)
        np.testing.assert_equal(step.observation["team_state"], theirs.state())
        assert step.env_info["agent_rewards"].tolist() == [rewards[a] for a in sorted(rewards)]
    assert step.timeout


def test_the_state_is_found_without_a_state_space_and_can_be_left_out():
    assert GymEnv(Doors()).observation_space["team_state"].shape == (8,)
    for env in (TeamEnv(Doors(), with_state=False), Signals(), "pettingzoo/classic/rps-v2"):
        assert "team_state" not in GymEnv(env).observation_space.spaces


def test_a_mask_in_the_info_is_observed_as_one_in_the_observation_is():
    first, second = (GymEnv(Doors(place)).reset(seed=1)[0] for place in ("info", "observation"))
    np.testing.assert_equal(first, second)
    assert first["0"]["action_mask"].sum() == 2


def test_envs_that_get_no_seed_play_different_episodes():
    first, second = (GymEnv(Doors()).reset()[0]["0"]["observation"] for _ in range(2))
    assert not np.array_equal(first, second)


@pytest.mark.parametrize(
    "make",
    [
        lambda: simple_spread_v4.parallel_env(max_cycles=8),
        lambda: BaseParallelWrapper(simple_spread_v4.parallel_env(max_cycles=8)),
        # Its sprites cannot be pickled, so its episode is played again.
        lambda: knights_archers_zombies_v11.parallel_env(max_cycles=8),
    ],
    ids=["pickled", "wrapped", "replayed"],
)
def test_a_state_continues_exactly_in_a_new_env(make):
    env, new = GymEnv(make), GymEnv(make)
    env.reset(seed=3)
    play(env, 11)
    new.set_state(env.get_state())
    np.testing.assert_equal(play(new, 12, seed=1), play(env, 12, seed=1))


@pytest.mark.parametrize("adapt", [GymEnv, lambda env: GymEnv(TeamEnv(env))])
def test_copies_go_on_from_the_middle_of_an_episode(adapt):
    env = adapt(simple_spread_v4.parallel_env(max_cycles=8))
    env.reset(seed=3)
    play(env, 3)
    twins = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = play(env, 9)
    for twin in twins:
        np.testing.assert_equal(play(twin, 9), expected)


def test_a_users_env_that_cannot_be_saved_is_never_stepped_to_restore_it():
    class Robots(Shifts):
        def __init__(self):
            self.connection = (word for word in "cannot be pickled")

    env = GymEnv(Robots)
    env.reset(seed=0)
    with pytest.raises(StateError, match="get_state"):
        env.get_state()


def test_a_sampler_reaches_the_env_inside_pettingzoos_wrappers():
    with LocalSampler(simple_spread_v4.parallel_env, n_envs=2) as sampler:
        sampler.set_attr("max_cycles", 3)
        assert sampler.get_attr("unwrapped.max_cycles") == [3, 3]


class Stranger(Shifts):
    possible_agents = ("whole", "early")

    def step(self, actions):
        result = super().step(actions)
        self.agents.append("late")
        return result


class Blind(Shifts):
    def _see(self, agents):
        return super()._see(set(agents) - {"late"})


class OldProtocol(Shifts):
    def step(self, actions):
        observations, rewards, dones, _, infos = super().step(actions)
        return observations, rewards, dones, infos


class LateMask(Shifts):
    def step(self, actions):
        return *super().step(actions)[:4], {"whole": {"action_mask": [1, 0]}}


class OtherKeys(Shifts):
    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, {agent.upper(): value for agent, value in rewards.items()}, *rest


class AllDone(Shifts):
    def step(self, actions):
        observations, rewards, _, *rest = super().step(actions)
        return observations, rewards, {"__all__": True}, *rest


class GrowingState(Shifts):
    def state(self):
        return np.zeros(len(self.agents))


class Stuck(Doors):
    def step(self, actions):
        self.masks = dict.fromkeys(actions, np.ones(4))
        return *super().step(actions)[:4], {1: {"action_mask": [0, 0, 0, 0]}}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (Stranger, "'late' has joined, but is not among the env's possible_agents"),
        (Blind, "no observation for 'late'"),
        (OldProtocol, "rewards, terminations, truncations, infos"),
        (LateMask, "whole has an action_mask, but no agent's had one"),
        (OtherKeys, "rewards have the key '[A-Z]+', which is none of its possible_agents"),
        (AllDone, "terminations have the key '__all__'"),
        (GrowingState, r"state\(\) gave the shape \(3,\), and not \(2,\)"),
        (Stuck, "action_mask of 1 allows no action"),
    ],
)
def test_a_broken_step_is_named(make, message):
    env = GymEnv(make)
    env.reset(seed=0)
    with pytest.raises(EnvError, match=message):
        env.step(env.action_space.sample())


class Texts(Shifts):
    def observation_space(self, agent):
        return spaces.Text(3)


class Nobody(Shifts):
    possible_agents = ()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (simple_spread_v4.env, "take turns.*parallel_env"),
        ("pettingzoo/classic/chess-v6", "take turns: use garage-lite selfplay"),
        ("pettingzoo/mpe/simple_spred-v4", "pettingzoo/mpe/simple_spread-v4"),
        (lambda: ClipReward(Shifts()), "wraps an env with one agent"),
        (Texts, "not a supported space"),
        (Nobody, "no possible_agents"),
    ],
)
def test_an_env_that_is_no_team_is_refused(source, message):
    with pytest.raises(ConfigError, match=message):
        GymEnv(source)
