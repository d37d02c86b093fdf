import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

from garage_lite.core import EnvError, NonFiniteError
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.sampler import LocalSampler
from tests.sampler.helpers import Constant, Counter, Faulty, in_turn

collecting = pytest.mark.parametrize("method", ["obtain_steps", "obtain_episodes", "play"])


@collecting
@pytest.mark.parametrize("is_vector", [False, True])
@pytest.mark.parametrize("length", [3, 5])
@pytest.mark.parametrize("field", ["observation", "reward"])
@pytest.mark.parametrize(("value", "kind"), [(np.nan, "NaN"), (-np.inf, "infinite")])
def test_a_bad_number_is_named_with_env_step_and_field(
    method, is_vector, length, field, value, kind
):
    source = in_turn(Counter(5), Faulty(field, value, length))
    sampler = LocalSampler(SyncVectorEnv([source] * 2) if is_vector else source, n_envs=2)
    with pytest.raises(NonFiniteError, match=f"The {field} is {kind} in env 1, step 3 "):
        getattr(sampler, method)(CategoricalMLPPolicy(sampler.spec), 12)
    assert sampler.total_env_steps == 0


@collecting
def test_a_nan_action_is_blamed_on_the_policy(method):
    class Paying(Counter):
        def reward(self):
            return float(self.actions[-1][0])

    sampler = LocalSampler(Paying(action_space=spaces.Box(-1, 1, (1,))))
    with pytest.raises(NonFiniteError, match=r"The action is NaN in env 0, step 1 .*policy"):
        getattr(sampler, method)(Constant([np.nan]), 4)


@collecting
def test_a_wrong_shape_is_not_broadcast(method):
    class Shrinking(Counter):
        observation_space = spaces.Box(0, 9, (3,))

        def observe(self):
            return np.zeros(1 if self.t == 3 else 3, np.float32)

    sampler = LocalSampler(in_turn(Shrinking(2), Shrinking(5)), n_envs=2)
    with pytest.raises(EnvError, match=r"env 1, step 3 .*observation of shape \(1,\).*\(3,\)"):
        getattr(sampler, method)(Constant(), 12)


def test_an_envs_own_error_keeps_its_type_and_gains_its_place():
    class Raising(Counter):
        def reward(self):
            return 1 / (3 - self.t)

    with pytest.raises(ZeroDivisionError, match="env 1, step 3 "):
        LocalSampler(in_turn(Counter(), Raising()), n_envs=2).obtain_steps(Constant(), 12)
