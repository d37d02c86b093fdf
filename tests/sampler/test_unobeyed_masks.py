"""A sampler says so when a mask would not be obeyed."""

import numpy as np
import pytest

from garage_lite import train
from garage_lite.core import ConfigError, EnvError
from garage_lite.envs import GymEnv
from garage_lite.envs.wrappers import ObserveActionMask
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.sampler import Exploration, LocalSampler
from garage_lite.spaces import Box, Discrete, MultiBinary
from tests.envs.test_observation_check import Always
from tests.envs.wrappers.test_masks import Scripted

FIRST_ONLY = {"action_mask": [1, 0]}


def with_method(actions, mask):
    env = Scripted(actions, {})
    env.action_masks = lambda: mask
    return env


def collect(env, policy, **options):
    with LocalSampler(env) as sampler:
        return sampler.obtain_steps(policy, 4, **options)


@pytest.mark.parametrize(
    "env", [Scripted(Discrete(2), FIRST_ONLY, FIRST_ONLY), with_method(Discrete(2), [1, 0])]
)
def test_a_mask_that_the_policy_does_not_see_gets_a_warning(env):
    with pytest.warns(UserWarning, match="wrap the env in .*ObserveActionMask"):
        collect(env, Always(0))


def test_a_mask_that_appears_only_at_a_step_is_refused():
    with pytest.raises(EnvError, match="its first reset gave none"):
        collect(Scripted(Discrete(2), {}, FIRST_ONLY), Always(0))


def test_a_mask_for_box_actions_is_refused():
    with pytest.raises(ConfigError, match="its actions are Box"):
        collect(Scripted(Box(-1, 1, (2,)), FIRST_ONLY), Always(np.zeros(2)))


def test_a_policy_or_an_exploration_that_ignores_the_mask_is_named():
    class Contrary(Exploration):
        def __call__(self, actions, space, rng, **context):
            return 1 - actions

    env = GymEnv(ObserveActionMask(Scripted(Discrete(2), FIRST_ONLY)))
    assert not collect(env, Always(0)).actions.any()
    with pytest.raises(ConfigError, match="Always chose the action 1"):
        collect(env, Always(1))
    with pytest.raises(ConfigError, match="Contrary chose the action 1"):
        collect(env, CategoricalMLPPolicy(env.spec), exploration=Contrary())


@pytest.mark.parametrize("name", ["ppo", "trpo"])
def test_train_obeys_the_method_of_sb3_contrib_for_switches(backend_name, name, tmp_path):
    def make():
        return with_method(MultiBinary(3), [1, 0, 1, 1, 0, 1])

    config = {"batch_size": 16, "hidden_sizes": [4], "eval_episodes": 0, "compile": False}
    options = {"backend": backend_name, "seed": 1, "out": tmp_path, "console": False}
    runner = train(name, make, steps=32, config=config, **options)
    actions = collect(ObserveActionMask(make()), runner.policy).actions
    assert (actions[..., ::2] == [0, 1]).all()
    assert np.isfinite(runner.policy.get_param_values()).all()
