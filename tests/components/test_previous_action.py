import numpy as np
import pytest

from garage_lite import spaces
from garage_lite.algos import PPO
from garage_lite.core import ConfigError, EnvSpec, set_seed
from garage_lite.envs import GymEnv
from garage_lite.np.baselines import ZeroBaseline
from garage_lite.sampler import LocalSampler

pytestmark = pytest.mark.torch


@pytest.mark.parametrize(
    ("env_id", "kind"),
    [("CartPole-v1", "CategoricalGRUPolicy"), ("Pendulum-v1", "GaussianLSTMPolicy")],
)
def test_the_update_sees_the_actions_that_the_sampler_showed(env_id, kind):
    from garage_lite.torch import policies

    set_seed(0)
    env = GymEnv(env_id, max_episode_length=5)
    options = {"hidden_dim": 3, "output_w_init": "orthogonal", "sees_previous_action": True}
    policy = getattr(policies, kind)(env.spec, **options)
    algo = PPO(env.spec, policy, ZeroBaseline(env.spec), sequence_length=4)
    # Most sequences start in the middle of an episode.
    steps = LocalSampler(env, n_envs=2, seed=0).obtain_episodes(policy, n_episodes=4).to_steps()
    samples = algo.prepare(steps)
    shown = samples.as_rows(steps.agent_infos)
    for name, values in policy.backend.arrays(policy(samples.policy_inputs).info).items():
        np.testing.assert_allclose(values, shown[name], atol=1e-5)
    previous, is_first = steps.agent_infos["prev_action"], steps.timesteps == 0
    taken = env.spec.action_space.flatten_n(steps.actions[:-1, 0])
    np.testing.assert_array_equal(previous[1:, 0], taken * ~is_first[1:, :1])


def test_it_needs_a_memory_and_the_actions_of_a_sequence():
    from garage_lite.torch.policies import GaussianMLPPolicy

    spec = EnvSpec(spaces.Box(-1, 1, (2,)), spaces.Box(-1, 1, (1,)))
    with pytest.raises(ConfigError, match="needs recurrent"):
        GaussianMLPPolicy(spec, sees_previous_action=True)
    policy = GaussianMLPPolicy(spec, sees_previous_action=True, recurrent="gru")
    with pytest.raises(ValueError, match="MemoryAndActions"):
        policy(np.zeros((1, 3, 2), np.float32))
