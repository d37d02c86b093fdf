"""Tiny networks with known weights, and batches written out by hand."""

import numpy as np

from garage_lite import EnvSpec, spaces
from garage_lite.algos import A2C, PPO, TRPO, VPG, OnPolicyAlgorithm
from garage_lite.core import StepBatch, tree
from garage_lite.np.baselines import ZeroBaseline
from tests.components.helpers import class_of

ALGORITHMS = [VPG, A2C, TRPO, PPO]
SPEC = EnvSpec(spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2))
BOX_SPEC = EnvSpec(SPEC.observation_space, spaces.Box(-1, 1, (1,)))


class Watching(OnPolicyAlgorithm):
    """Keeps what it is asked to learn from."""

    def update(self, samples):
        self.samples = samples


def make(cls, policy, baseline=None, **settings):
    """Unless told otherwise: one pass, and advantages as they are."""
    defaults = {"compile": False, "center_adv": False, "update_epochs": 1}
    known = {key: value for key, value in defaults.items() if key in cls.__dataclass_fields__}
    spec = policy.env_spec
    return cls(spec, policy, baseline or ZeroBaseline(spec), **known | settings)


def linear(backend, name, spec=SPEC, *, kernel=0.0, bias=0.0, **arguments):
    """A component whose output is `observation * kernel + bias`."""
    component = class_of(backend, name)(spec, hidden_sizes=(), **arguments)
    for key, value in (("output_kernel", kernel), ("output_bias", bias)):
        variable = component.named_variables()[key]
        backend.assign(variable, np.full(tuple(variable.shape), value, np.float32))
    return component


def coin(backend, probs=(0.25, 0.75), **arguments):
    return linear(backend, "CategoricalMLPPolicy", bias=np.log(probs), **arguments)


def identity_baseline(backend, spec=SPEC, **arguments):
    """The value of an observation is that observation."""
    return linear(backend, "ContinuousMLPBaseline", spec, kernel=1.0, **arguments)


def episode(rewards, actions=None, observations=None, *, ending="terminal", first_timestep=0):
    """One env's steps. `observations` has one more than there are rewards."""
    n = len(rewards)
    seen = np.zeros(n + 1) if observations is None else observations
    seen = np.asarray(seen, np.float32)[:, None]
    is_last = np.arange(n) == n - 1
    columns = {
        "observations": seen[:-1],
        "next_observations": seen[1:],
        "actions": np.zeros(n, int) if actions is None else np.array(actions),
        "rewards": np.array(rewards, float),
        "terminals": is_last & (ending == "terminal"),
        "timeouts": is_last & (ending == "timeout"),
        "timesteps": first_timestep + np.arange(n),
    }
    return StepBatch.from_transitions(**tree.index(columns, np.s_[:, None]))


def learned(algo, steps, progress=0.0):
    algo.learn(steps, progress)
    return algo.take_metrics()
