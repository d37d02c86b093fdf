"""Builds any component on any back end, and reads what it computes."""

import copy
import importlib
import pickle

import cloudpickle
import numpy as np

from garage_lite import EnvSpec, spaces
from garage_lite.components import ContinuousQFunction, Policy, ValueNetwork
from garage_lite.core import tree
from garage_lite.core.backend import backend_module

POLICIES = [
    "CategoricalCNNPolicy",
    "CategoricalGRUPolicy",
    "CategoricalLSTMPolicy",
    "CategoricalMLPPolicy",
    "DeterministicCNNPolicy",
    "DeterministicMLPPolicy",
    "DiscreteCNNPolicy",
    "DiscreteQFArgmaxPolicy",
    "GaussianCNNPolicy",
    "GaussianGRUPolicy",
    "GaussianLSTMPolicy",
    "GaussianMLPPolicy",
    "JointCNNPolicy",
    "JointMLPPolicy",
    "TanhGaussianCNNPolicy",
    "TanhGaussianMLPPolicy",
]
Q_FUNCTIONS = [
    "ContinuousCNNQFunction",
    "ContinuousMLPQFunction",
    "DiscreteCNNQFunction",
    "DiscreteMLPQFunction",
]
BASELINES = [
    "ContinuousMLPBaseline",
    "GaussianCNNBaseline",
    "GaussianGRUBaseline",
    "GaussianLSTMBaseline",
    "GaussianMLPBaseline",
]
COMPONENTS = POLICIES + Q_FUNCTIONS + BASELINES
RECURRENT = [name for name in COMPONENTS if "GRU" in name or "LSTM" in name]

VECTOR = spaces.Box(-1, 1, (3,))
IMAGE = spaces.Image((6, 5, 3))
MIXED = spaces.Dict(camera=IMAGE, parts=spaces.Tuple([VECTOR, spaces.Discrete(3, start=1)]))

COPIERS = {
    "clone": lambda value: value.clone(),
    "deepcopy": copy.deepcopy,
    "pickle": lambda value: pickle.loads(pickle.dumps(value)),
    "cloudpickle": lambda value: pickle.loads(cloudpickle.dumps(value)),
}


def class_of(backend, name):
    homes = {"Policy": "policies", "QFunction": "q_functions", "Baseline": "baselines"}
    home = next((home for end, home in homes.items() if name.endswith(end)), "modules")
    return getattr(backend_module(backend.name, home), name)


def users_code(backend):
    """The same networks and subclasses, written in the back end's framework."""
    return importlib.import_module(f"tests.components.users_{backend.name}")


def spec_for(name, observations=None, actions=None):
    if observations is None:
        observations = IMAGE if "CNN" in name else VECTOR
    if actions is None and name.startswith("Joint"):
        actions = spaces.Dict(gear=spaces.Discrete(4), steer=spaces.Box(-2, 2, (2,)))
    elif actions is None:
        is_discrete = name.startswith(("Categorical", "Discrete"))
        actions = spaces.Discrete(4) if is_discrete else spaces.Box(-2, 2, (2,))
    return EnvSpec(observations, actions)


def build(backend, name, /, observations=None, actions=None, **arguments):
    """A small component whose outputs differ clearly from one observation to the next."""
    spec = spec_for(name, observations, actions)
    if name == "DiscreteQFArgmaxPolicy":
        qf = build(backend, "DiscreteMLPQFunction", observations, actions, **arguments)
        return class_of(backend, name)(spec, qf)
    small = {"hidden_sizes": (5,), "output_w_init": "orthogonal", "hidden_b_init": "ones:0.1"}
    if "CNN" in name and "hidden_channels" not in arguments and "network" not in arguments:
        small["filters"] = ((3, (3, 3)),)
    if name in RECURRENT:
        small["hidden_dim"] = 5
    return class_of(backend, name)(spec, **{**small, **arguments})


def samples(space, n=4):
    space = copy.deepcopy(space)
    space.seed(0)
    return [space.sample() for _ in range(n)]


def inputs_of(component, n=4):
    """Batches of arrays to call it with."""
    spec = component.env_spec
    needed = [spec.observation_space]
    if isinstance(component, ContinuousQFunction):
        needed.append(spec.action_space)
    return [space.batch(samples(space, n)) for space in needed]


def main_tensor(result):
    """The logits, mean or values in what a call gives."""
    return next(iter(result.parameters.values())) if hasattr(result, "parameters") else result


def called(component, *inputs):
    b = component.backend
    with b.no_grad():
        return b.numpy(main_tensor(component(*b.tensors(inputs or inputs_of(component)))))


def outputs(component, observations=None):
    """What its NumPy interface gives, one row for each observation."""
    if observations is None:
        observations = inputs_of(component)[0]
    if isinstance(component, ValueNetwork):
        return component.predict({"observations": observations})[:, None]
    if isinstance(component, Policy):
        component.reset()
        info = component.get_actions(observations, deterministic=True)[1]
        if hasattr(component, "qf"):
            info["values"] = component.qf.get_qval(observations)
        return np.hstack([info[key] for key in sorted(info)])
    if isinstance(component, ContinuousQFunction):
        n = tree.length(component.env_spec.observation_space.batch(observations))
        return component.get_qval(observations, inputs_of(component, n)[1])
    return component.get_qval(observations)


def loss_of(component):
    b = component.backend
    inputs = b.tensors(inputs_of(component))
    return lambda: b.mean(b.square(main_tensor(component(*inputs)) - 1.0))


def train(component, steps=2):
    optimizer = component.backend.optimizer(component, lr=0.01)
    for _ in range(steps):
        optimizer.minimize(loss_of(component))


def weights(component):
    return component.get_state()["variables"]


def assert_close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
