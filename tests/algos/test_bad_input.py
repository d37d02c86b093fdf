"""What algorithms say to settings, networks and calls that they cannot work with."""

import numpy as np
import pytest

from garage_lite import EnvSpec
from garage_lite.algos import BC, PEARL, PPO, SAC, TEPPO
from garage_lite.algos.meta.original_pearl import OriginalPEARL
from garage_lite.algos.off_policy.caps import CAPS
from garage_lite.core import ConfigError, NonFiniteError, StateError
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner
from garage_lite.np.baselines import LinearFeatureBaseline
from garage_lite.recipes import make_algorithm
from garage_lite.sampler import LocalSampler
from garage_lite.spaces import Box, Discrete
from garage_lite.testing import NoiseEnv, NoiseTeam
from tests.algos.offline.helpers import bandit, build

pytestmark = pytest.mark.torch

VECTOR = Box(-1, 1, (2,))
CONTINUOUS, DISCRETE = EnvSpec(VECTOR, VECTOR), EnvSpec(VECTOR, Discrete(2))
PINNED = EnvSpec(VECTOR, Box([0.0, 1.0], [1.0, 1.0]))


def small(name, spec=CONTINUOUS, **config):
    return make_algorithm(name, spec, backend="torch", config={"hidden_sizes": (4,), **config})


def changed(algo, cls=None, **arguments):
    return (cls or type(algo))(**{**algo.arguments(), **arguments})


def some_steps(algo, env):
    with LocalSampler(env, seed=0) as sampler:
        return sampler.obtain_steps(algo.policy, 4)


@pytest.mark.parametrize(
    ("name", "spec", "config", "cause"),
    [
        ("crossq", CONTINUOUS, {"adam_beta1": 1.0}, "adam_beta1 must be below 1"),
        ("cql", DISCRETE, {"n_action_samples": 3}, "n_action_samples would have no effect"),
        ("iql", PINNED, {}, "IQL fits a density.* has equal bounds"),
    ],
)
def test_settings_that_cannot_work_are_refused(name, spec, config, cause):
    with pytest.raises(ConfigError, match=cause):
        small(name, spec, **config)


def test_a_replay_buffer_cannot_keep_all_infos():
    class Nosy(SAC):
        info_keys = True

    sac = small("sac")
    steps = some_steps(sac, NoiseEnv(VECTOR, VECTOR))
    with pytest.raises(ConfigError, match="name them in info_keys"):
        changed(sac, Nosy).learn(steps)


def test_a_metric_that_is_not_finite_is_named():
    algo = small("ppo")
    algo.record_metrics({"Bonus": np.inf})
    with pytest.raises(NonFiniteError, match="PPO diverged: its Bonus is inf"):
        algo.take_metrics()


def test_a_baseline_that_fits_itself_has_no_rate():
    baseline = LinearFeatureBaseline(CONTINUOUS)
    with pytest.raises(ConfigError, match=r"value_lr .* LinearFeatureBaseline fits itself"):
        PPO(CONTINUOUS, small("ppo").policy, baseline, value_lr=0.1)


def test_the_second_critic_must_be_a_q_function():
    sac = small("sac")
    with pytest.raises(ConfigError, match="qf2 must be a continuous Q-function"):
        SAC(CONTINUOUS, sac.policy, sac.qf1, small("ppo").baseline)


def test_smoothness_in_space_needs_floats():
    sac = small("sac", EnvSpec(Discrete(3), VECTOR))
    with pytest.raises(ConfigError, match="spatial_weight needs observations of floats"):
        changed(sac, CAPS, spatial_weight=1.0)


def test_cloning_needs_demonstrations():
    algo = BC(CONTINUOUS, small("ppo").policy)
    with LocalRunner() as runner, pytest.raises(ConfigError, match="BC has no source"):
        algo.demonstrations(runner)


def test_a_team_needs_the_rewards_of_its_agents():
    env = NoiseTeam(NoiseEnv(VECTOR, VECTOR), has_mask=False)
    algo = small("maddpg", GymEnv(env).spec)
    with pytest.raises(ConfigError, match=r"obtained with infos=.*agent_rewards"):
        algo.learn(some_steps(algo, env))


def test_task_embeddings_need_a_spec():
    with pytest.raises(ConfigError, match=r"takes GymEnv\(env\).spec, not a NoiseEnv"):
        TEPPO.specs_for(NoiseEnv(VECTOR, VECTOR), 2)


def test_minibatches_of_the_inference_network_need_its_epochs():
    with pytest.raises(ConfigError, match="inference_minibatch_size needs inference_epochs"):
        small("te_ppo", EnvSpec(Box(0, 1, (3,)), VECTOR), n_tasks=2, inference_minibatch_size=4)


def pearl_parts(spec=CONTINUOUS, seen=None, skill="TanhGaussianMLPPolicy", **of_critic):
    from garage_lite.torch import policies
    from garage_lite.torch.q_functions import ContinuousMLPQFunction
    from garage_lite.torch.task_embeddings import ContextEncoder, FixedLatentPolicy

    seen = seen or FixedLatentPolicy.spec_for(spec, 1)
    policy = FixedLatentPolicy(spec, getattr(policies, skill)(seen, hidden_sizes=()))
    critic = ContinuousMLPQFunction(seen, hidden_sizes=(), **of_critic)
    return spec, policy, [critic], ContextEncoder(spec, 1, hidden_sizes=())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"skill": "GaussianMLPPolicy"}, "tanh-Gaussian policy, not a GaussianMLPPolicy"),
        ({"spec": PINNED}, "PEARL needs room for entropy.* has equal bounds"),
        ({"n_quantiles": 3}, "leave out n_quantiles"),
    ],
)
def test_pearl_refuses_networks_that_it_cannot_train(options, cause):
    parts = pearl_parts(**options)
    with pytest.raises(ConfigError, match=cause):
        PEARL(*parts)


def test_the_original_pearl_takes_the_latent_at_the_end_of_its_inputs():
    from garage_lite.torch.q_functions import ContinuousMLPQFunction

    values = ContinuousMLPQFunction(CONTINUOUS, hidden_sizes=())
    with pytest.raises(ConfigError, match="one vector that ends in the latent"):
        OriginalPEARL(*pearl_parts(), values)
    joined = EnvSpec(Box(-np.inf, np.inf, (3,)), VECTOR)
    with pytest.raises(ConfigError, match=r"sizes \(2, 2\).* must be \(2, 1\)"):
        OriginalPEARL(*pearl_parts(seen=joined), values)


def test_an_offline_algorithm_takes_no_steps_of_an_env():
    algo = small("td3_bc")
    with pytest.raises(ConfigError, match="TD3BC learns from its dataset alone"):
        algo.learn(some_steps(algo, NoiseEnv(VECTOR, VECTOR)))


def test_an_offline_algorithm_refuses_the_buffer_of_an_online_run():
    with pytest.raises(StateError, match="learned from an env, and not from a dataset"):
        small("td3_bc").buffer.set_state(small("td3").buffer.get_state())


def test_iql_needs_a_value_network_without_memory():
    from garage_lite.torch.baselines import GaussianGRUBaseline

    with pytest.raises(ConfigError, match="vf must be a network of its own, without memory"):
        changed(small("iql"), vf=GaussianGRUBaseline(CONTINUOUS))


def test_equal_returns_cannot_be_scaled_to_a_range(tmp_path):
    pytest.importorskip("minari")
    dataset = bandit(tmp_path / "data", DISCRETE, actions=[0, 1], rewards=[1, 1])
    with pytest.raises(ConfigError, match="have the same return, so return_range cannot"):
        build("iql", dataset, return_range=10.0, compile=False).learn_offline(1)
