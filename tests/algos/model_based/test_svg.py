import numpy as np
import pytest
from numpy.testing import assert_allclose

from garage_lite import EnvSpec, spaces
from garage_lite.algos import SVG1
from garage_lite.core import ConfigError, StepBatch
from garage_lite.core.backend import backend_module
from garage_lite.envs import GymEnv
from garage_lite.recipes import make_algorithm
from garage_lite.replay_buffer import Transitions
from garage_lite.sampler import LocalSampler
from tests.algos.model_based.helpers import LinearSystem, linear_reward, tiny_model_based

SPEC = GymEnv(LinearSystem()).spec


def build(backend, *, policy=None, dynamics=None, spec=SPEC, **settings):
    def find(module):
        return backend_module(backend.name, module)

    policy = {"hidden_sizes": (), "init_std": 0.5, "learn_std": False, **(policy or {})}
    kind = policy.pop("kind", "GaussianMLPPolicy")
    dynamics = {
        "hidden_sizes": (),
        "num_models": 2,
        "lr": 0.03,
        "reward_fn": linear_reward,
        **(dynamics or {}),
    }
    return SVG1(
        spec,
        getattr(find("policies"), kind)(spec, **policy),
        find("baselines").ContinuousMLPBaseline(
            spec, hidden_sizes=(32,), hidden_nonlinearity="silu"
        ),
        find("dynamics").MLPDynamicsEnsemble(spec, **dynamics),
        **settings,
    )


def test_it_finds_the_best_gain(backend):
    algo = build(backend, discount=0.9, lr=3e-3, value_lr=1e-2, tau=0.1, kl_weight=0.1)
    with LocalSampler(LinearSystem(), n_envs=10) as sampler:
        for _ in range(8):
            algo.learn(sampler.obtain_steps(algo.policy, 250))
    actions, _ = algo.policy.get_actions([[0.0], [1.0]], deterministic=True)
    assert actions[1, 0] - actions[0, 0] == pytest.approx(-0.5884, abs=0.05)


@pytest.mark.parametrize("gaussian", [False, True])
@pytest.mark.parametrize("kind", ["GaussianMLPPolicy", "TanhGaussianMLPPolicy"])
def test_the_rebuilt_step_is_the_observed_one_however_wrong_the_model(backend, kind, gaussian):
    spec = EnvSpec(SPEC.observation_space, spaces.Box(-3, 3, (1,)))
    algo = build(backend, spec=spec, policy={"kind": kind}, dynamics={"gaussian": gaussian})
    observations, actions, following = np.random.default_rng(0).uniform(-2, 2, (3, 6, 1))
    batch = Transitions(observations, None, None, None, following, extras={"samples": actions})
    rewards, rebuilt = backend.arrays(algo.rebuild(backend.tensors(batch)))
    assert_allclose(rebuilt, following, atol=1e-5)
    assert_allclose(rewards, -(observations**2 + actions**2)[:, 0], atol=1e-4)


def test_the_gradient_flows_through_the_policy_and_the_model(backend):
    algo = build(backend)
    observations, actions = np.random.default_rng(0).normal(size=(2, 400, 1))
    algo.dynamics.fit(observations, actions, observations + actions)
    observed, sampled, following = (backend.tensor([[value]]) for value in (2.0, 0.5, 9.0))
    batch = Transitions(observed, None, None, None, following, extras={"samples": sampled})
    gain = algo.policy.named_variables()["output_kernel"]
    slopes = [
        backend.gradients(lambda i=i: backend.sum(algo.rebuild(batch)[i]), [gain])[0]
        for i in (0, 1)
    ]
    # da/dk = s = 2, so dr/dk = -2 a s = -2 and ds'/dk = 2.
    assert_allclose(np.ravel(backend.arrays(slopes)), [-2, 2], atol=0.05)


def steps_of(actions, *, terminal=False):
    shape = (len(actions), 1)
    return StepBatch.from_transitions(
        observations=np.ones((*shape, 1), np.float32),
        actions=np.reshape(actions, (*shape, 1)).astype(np.float32),
        next_observations=1 + np.reshape(actions, (*shape, 1)).astype(np.float32),
        rewards=np.zeros(shape),
        terminals=np.full(shape, terminal),
        timeouts=np.full(shape, not terminal),
        timesteps=np.zeros(shape, int),
    )


STILL = {"gradient_steps": 1, "value_lr": 0.0, "compile": False, "dynamics": {"max_epochs": 1}}


@pytest.mark.parametrize(("mean", "weight"), [(0.25, np.exp(0.875)), (1.0, 5.0)])
def test_importance_weights_are_capped(backend, mean, weight):
    algo = build(backend, lr=0.0, minibatch_size=4000, **STILL)
    algo.policy.set_param_values([0, 0])
    algo.learn(steps_of([1.0] * 8))
    algo.take_metrics()
    algo.policy.set_param_values([0, mean])  # With std 0.5, the ratio at 1 is exp(4 m - 2 m²).
    algo.learn(steps_of([1.0] * 8))
    assert algo.take_metrics()["ImportanceWeight"] == pytest.approx((weight + 1) / 2, rel=0.05)


@pytest.mark.parametrize("terminal", [False, True])
def test_the_next_value_counts_unless_the_step_is_terminal(backend, terminal):
    algo = build(backend, **STILL)
    before = algo.policy.get_param_values()
    # The reward's own slope is 0 at these actions, so only the value can move the policy.
    algo.dynamics.add([[0.0], [0.0]], [[-1.0], [1.0]], [[-1.0], [1.0]])
    algo.policy.set_param_values(0 * before)
    algo.learn(steps_of([0.0] * 4, terminal=terminal))
    assert (algo.take_metrics()["GradNorm"] == 0) == terminal


def test_the_kl_penalty_holds_the_policy_back(backend):
    def distance(kl_weight):
        algo = build(backend, lr=0.01, kl_weight=kl_weight, gradient_steps=50)
        algo.learn(steps_of(np.linspace(0.5, 1.5, 20)))
        return algo.take_metrics()["KL"]

    assert distance(100.0) < distance(0.0) / 20


@pytest.mark.torch
def test_it_needs_a_baseline_that_it_can_differentiate():
    with pytest.raises(ConfigError, match="value network"):
        make_algorithm("svg1", SPEC, config={**tiny_model_based("svg1"), "baseline": "linear"})


def test_it_needs_a_reward_that_it_can_differentiate(backend):
    with pytest.raises(ConfigError, match="not with NumPy's"):
        build(backend, dynamics={"reward_fn": lambda b, s, a, following: np.square(a).sum(-1)})
