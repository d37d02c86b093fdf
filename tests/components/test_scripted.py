import copy
import functools
import pickle

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from garage_lite import EnvSpec, rollout, spaces
from garage_lite.algos import BC
from garage_lite.core import ConfigError
from garage_lite.core.backend import backend_module
from garage_lite.envs import CartPoleEnv, GridWorld, GymEnv, make_vec_env
from garage_lite.envs.wrappers import ObserveActionMask
from garage_lite.experiment import (
    ExperimentContext,
    LocalRunner,
    evaluate,
    load_policy,
    save_policy,
    set_seed,
)
from garage_lite.np.policies import FixedPolicy, ScriptedPolicy, UniformRandomPolicy
from garage_lite.sampler import LocalSampler, MultiprocessingSampler
from tests.sampler.helpers import Counter

GRID = "garage_lite/GridWorld-v0"
SPEC = GymEnv(GRID).spec
PATH = [2, 2, 1, 1, 1, 2]
TABLE = dict(zip([0, 1, 2, 6, 10, 14], PATH, strict=True))
MAKERS = {
    "fixed": lambda: FixedPolicy(SPEC, PATH, agent_infos=[{"t": t} for t in range(6)]),
    "scripted": lambda: ScriptedPolicy(SPEC, TABLE, agent_infos={k: {"t": k} for k in TABLE}),
    "random": lambda: UniformRandomPolicy(SPEC),
}
each_policy = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


class WithoutDown(GridWorld):
    def action_masks(self):
        return np.array([1, 0, 1, 1])


def test_a_fixed_policy_follows_its_list_and_starts_again():
    policy = MAKERS["fixed"]()
    assert [policy.get_action(0) for _ in range(3)] == [(2, {"t": 0}), (2, {"t": 1}), (1, {"t": 2})]
    policy.reset()
    policy.get_actions([0, 0]), policy.get_actions([0, 0])
    policy.reset([True, False])
    assert_array_equal(policy.get_actions([0, 0])[1]["t"], [0, 2])


def test_each_env_has_its_own_place_in_the_list():
    policy = FixedPolicy(GymEnv(Counter()).spec, [0, 1, 1, 0, 1])
    sampler = LocalSampler([Counter(2), Counter(5)])
    assert_array_equal(sampler.obtain_steps(policy, 6).actions.T, [[0, 1, 0], [0, 1, 1]])
    twin = LocalSampler([Counter(2), Counter(5)])
    twin.set_state(sampler.get_state())
    assert_array_equal(twin.obtain_steps(policy, 6).actions.T, [[1, 0, 1], [0, 1, 0]])


def test_an_env_that_waits_for_others_keeps_its_place():
    policy = FixedPolicy(GymEnv(Counter()).spec, [0, 1, 1, 1])
    sampler = LocalSampler([Counter(1), Counter(4)])
    for n_episodes in (2, 2, 5):
        batch = sampler.obtain_episodes(policy, n_episodes=n_episodes)
        assert_array_equal(batch.actions, batch.timesteps > 0)


def test_a_list_that_is_too_short_is_an_error():
    policy = FixedPolicy(SPEC, [0, 0])
    assert rollout(GRID, policy, max_episode_length=2).lengths == [2]
    with pytest.raises(ConfigError, match=r"used up its 2 actions.*max_episode_length=2"):
        rollout(GRID, policy)


def test_nested_actions():
    space = spaces.Dict(push=spaces.Box(-1, 1, (1,)), gear=spaces.Discrete(3, start=1))
    script = [{"push": [0.5], "gear": 3}, {"push": [7.0], "gear": 1}]
    policy = FixedPolicy(EnvSpec(SPEC.observation_space, space), script).clone()
    assert_equal([policy.get_action(0)[0] for _ in script], [script[0], {"push": [1], "gear": 1}])


def test_a_scripted_policy_takes_a_list_and_tuples_as_keys():
    assert_array_equal(ScriptedPolicy(SPEC, [3, 1, 2]).get_actions([2, 0])[0], [2, 3])
    spec = GymEnv("Blackjack-v1").spec
    policy = ScriptedPolicy(spec, {(20, 5, 0): 0, (5, 10, 1): 1})
    assert_array_equal(policy.get_actions([(5, 10, 1), (20, 5, 0)])[0], [1, 0])
    with pytest.raises(ConfigError, match=r"no action for the observation \(4, 4, 0\)"):
        policy.get_action((4, 4, 0))


@pytest.mark.parametrize(
    ("space", "values"),
    [
        (spaces.Discrete(3, start=-1), [-1, 0, 1]),
        (spaces.MultiDiscrete([2, 2], start=[4, 4]), [4, 5]),
        (spaces.MultiBinary([2, 2]), [0, 1]),
        (spaces.Box(253, 255, (2,), np.uint8), [253, 254, 255]),
    ],
)
def test_random_whole_numbers_are_equally_likely(space, values):
    policy = UniformRandomPolicy(EnvSpec(SPEC.observation_space, space))
    actions, _ = policy.get_actions([0] * 3000, deterministic=True)
    assert actions[0] in space
    found, counts = np.unique(actions, return_counts=True)
    assert_array_equal(found, values)
    assert_allclose(counts / actions.size, 1 / len(values), atol=0.03)


def test_random_floats_fill_their_bounds():
    space = spaces.Tuple([spaces.Box(np.array([0, -8]), np.array([1, 0])), spaces.Discrete(2)])
    (floats, _), _ = UniformRandomPolicy(EnvSpec(spaces.Discrete(1), space)).get_actions([0] * 4000)
    quartiles = np.quantile(floats, [0, 0.25, 0.5, 1], axis=0).T / [[1], [8]]
    assert_allclose(quartiles, [[0, 0.25, 0.5, 1], [-1, -0.75, -0.5, 0]], atol=0.03)


def test_set_seed_fixes_random_actions():
    def actions(seed):
        set_seed(seed)
        policy = UniformRandomPolicy(SPEC)
        sampled = LocalSampler(GRID).obtain_steps(policy, 20).actions
        return policy.get_actions([0] * 20)[0].tolist(), sampled.tolist()

    assert actions(1) == actions(1)
    assert all(first != second for first, second in zip(actions(1), actions(2), strict=True))


def test_masks_are_obeyed_or_the_action_is_refused():
    env = GymEnv(ObserveActionMask(WithoutDown()), max_episode_length=100)
    assert set(rollout(env, UniformRandomPolicy(env.spec)).actions) == {0, 2, 3}
    assert_array_equal(rollout(env, ScriptedPolicy(env.spec, [2, 0])).actions[:4], [2, 0, 2, 0])
    for policy in (FixedPolicy(env.spec, PATH), ScriptedPolicy(env.spec, TABLE)):
        with pytest.raises(ConfigError, match="Policy chose the action 1, which the action_mask"):
            rollout(env, policy)


@pytest.mark.parametrize(
    "make_sampler",
    [
        functools.partial(LocalSampler, GRID, n_envs=3),
        functools.partial(MultiprocessingSampler, GRID, n_envs=3, n_workers=2),
        lambda: LocalSampler(make_vec_env(GRID, 3)),
    ],
    ids=["local", "processes", "vector"],
)
def test_they_act_in_samplers(make_sampler):
    with make_sampler() as sampler:
        for name, told in (("fixed", range(6)), ("scripted", TABLE)):
            policy = MAKERS[name]()
            batch = sampler.obtain_episodes(policy, n_episodes=4)
            assert_array_equal(batch.actions_list, [PATH] * 4)
            assert_array_equal(batch.agent_infos["t"], [*told] * 4)
            rows = np.concatenate([sampler.obtain_steps(policy, 12).actions for _ in range(3)])
            assert_array_equal(rows.T, [PATH * 2] * 3)
        columns = sampler.obtain_steps(MAKERS["random"](), 60).actions.T
        assert len({*map(tuple, columns)}) == 3


def test_they_act_in_a_tensor_env():
    spec = GymEnv(CartPoleEnv()).spec
    steps = LocalSampler(CartPoleEnv(), n_envs=2).obtain_steps(FixedPolicy(spec, [0, 1, 1]), 6)
    assert_array_equal(steps.actions.T, [[0, 1, 1]] * 2)
    assert evaluate(UniformRandomPolicy(spec), CartPoleEnv(), 50).mean() == pytest.approx(22, abs=6)


def test_they_are_evaluated():
    for name in ("fixed", "scripted"):
        assert_array_equal(evaluate(MAKERS[name](), GRID, 3, n_envs=2), [1, 1, 1])


@each_policy
def test_copies_and_files_go_on_alike(make, tmp_path):
    policy = make()
    policy.get_action(0)
    save_policy(policy, tmp_path / "policy.safetensors")
    twins = [copy.deepcopy(policy), pickle.loads(pickle.dumps(policy)), load_policy(tmp_path)]
    expected = [policy.get_action(cell) for cell in (1, 2, 6, 10, 14)]
    for twin in twins:
        assert [twin.get_action(cell) for cell in (1, 2, 6, 10, 14)] == expected


@each_policy
def test_bc_learns_from_them_and_resumes(make, backend_name, tmp_path):
    policy = backend_module(backend_name, "policies").CategoricalMLPPolicy(SPEC, hidden_sizes=(16,))
    with LocalRunner(
        ExperimentContext(tmp_path / "a", snapshot_mode="all"), console=False
    ) as runner:
        runner.setup(BC(SPEC, policy, make(), lr=0.05, compile=False), GRID, n_envs=2)
        runner.train(3, 20)
    if make is not MAKERS["random"]:
        assert evaluate(policy, GRID, 1) == [1]
    with LocalRunner(tmp_path / "b", console=False) as runner:
        runner.restore(tmp_path / "a", 1, backend=backend_name)
        runner.resume()
    assert_array_equal(runner.policy.get_param_values(), policy.get_param_values())


def test_a_subclass_can_build_on_get_action():
    class Mirrored(ScriptedPolicy):
        def get_action(self, observation, deterministic=False):
            return 3 - super().get_action(observation)[0]

    policy = Mirrored(SPEC, {cell: 3 - action for cell, action in TABLE.items()})
    assert_array_equal(rollout(GRID, policy).actions, PATH)


def test_the_actions_stay_as_they_were_given():
    script = np.array(PATH)
    policy = FixedPolicy(SPEC, script)
    script[:] = 0
    assert policy.clone().get_action(0)[0] == 2
    with pytest.raises(ConfigError, match="actions cannot change"):
        policy.actions = [0]


BOXES = EnvSpec.from_sizes(2, 2)
UNBOUNDED = EnvSpec(spaces.Discrete(2), spaces.Box(0, np.inf, (1,)))
PAIRS = EnvSpec(spaces.MultiDiscrete([2, 2]), spaces.MultiBinary(2))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: UniformRandomPolicy(UNBOUNDED), "give the actions bounds"),
        (lambda: UniformRandomPolicy(gymnasium.make(GRID)), "EnvSpec first"),
        (lambda: FixedPolicy(SPEC, []), "at least one"),
        (lambda: FixedPolicy(SPEC, 2), "must be a list"),
        (lambda: FixedPolicy(SPEC, TABLE), "must be a list"),
        (lambda: FixedPolicy(SPEC, [1, 4]), "4 is not in Discrete"),
        (lambda: FixedPolicy(SPEC, ["up"]), "do not fit"),
        (lambda: FixedPolicy(PAIRS, [[0, 1], [0, 2]]), r"\[0 2\] is not in"),
        (lambda: FixedPolicy(BOXES, [[0, 0, 0]]), r"pass shape \(2,\)"),
        (lambda: FixedPolicy(BOXES, [[0, np.nan]]), "finite"),
        (lambda: FixedPolicy(SPEC, [1, 2], agent_infos=[{}]), "2 actions and 1 agent_infos"),
        (lambda: FixedPolicy(SPEC, [1, 2], agent_infos=[{"a": 1}, {}]), "same keys"),
        (lambda: FixedPolicy(SPEC, [1], agent_infos=[{"a": "word"}]), "numbers"),
        (lambda: ScriptedPolicy(BOXES, [[0, 0]]), "whole numbers"),
        (lambda: ScriptedPolicy(SPEC, lambda cell: 0), "list or dict"),
        (lambda: ScriptedPolicy(SPEC, {"start": 0}), "the key 'start'"),
        (lambda: ScriptedPolicy(PAIRS, [[0, 1]]), "2 whole numbers"),
        (lambda: ScriptedPolicy(SPEC, TABLE, agent_infos={0: {}}), "has the key 1"),
    ],
)
def test_bad_arguments_are_refused(make, message):
    with pytest.raises(ConfigError, match=message):
        make()
