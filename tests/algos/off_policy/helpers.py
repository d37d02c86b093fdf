"""Linear networks with known weights, and single updates on known steps."""

import numpy as np

from garage_lite import EnvSpec, algos, spaces
from garage_lite.core.backend import backend_module
from tests.replay_buffer.helpers import SCALAR, SPEC

DISCRETE = ["DQN", "Rainbow", "QRDQN"]
CONTINUOUS = ["DDPG", "TD3", "SAC"]
BOX_SPEC = EnvSpec(SCALAR, spaces.Box(-1, 1, (1,)))

#: Each env step brings one update, which moves no weight.
ONE_UPDATE = {
    "compile": False,
    "buffer_size": 100,
    "min_buffer_size": 1,
    "train_every": 1,
    "minibatch_size": 4,
    "discount": 0.9,
    "lr": 0.0,
}


def assign(network, **values):
    for name, value in values.items():
        variable = network.named_variables()[name]
        value = np.broadcast_to(np.float32(value), tuple(variable.shape)).copy()
        network.backend.assign(variable, value)
    return network


def linear(backend, name, spec, kernel=0, bias=0, **arguments):
    home = backend_module(backend.name, "policies" if name.endswith("Policy") else "q_functions")
    network = getattr(home, name)(spec, hidden_sizes=(), output_w_init="zeros", **arguments)
    return assign(network, output_kernel=kernel, output_bias=bias)


def q_learner(name, qf, **settings):
    policies = backend_module(qf.backend.name, "policies")
    policy = policies.DiscreteQFArgmaxPolicy(qf.env_spec, qf)
    return getattr(algos, name)(qf.env_spec, policy, **ONE_UPDATE | settings)


def actor_critic(backend, name, spec=BOX_SPEC, *, policy=None, critics=None, **settings):
    """`policy` and `critics` hold arguments of `linear`."""
    family = "TanhGaussian" if name == "SAC" else "Deterministic"
    kind = "CNN" if isinstance(spec.observation_space, spaces.Image) else "MLP"
    networks = [linear(backend, f"{family}{kind}Policy", spec, **policy or {})]
    for arguments in (critics or [{}, {}])[: 1 if name == "DDPG" else 2]:
        networks.append(linear(backend, f"Continuous{kind}QFunction", spec, **arguments))
    return getattr(algos, name)(spec, *networks, **ONE_UPDATE | settings)


def blank(backend, name, **settings):
    """Any of the algorithms, with networks that give only zeros."""
    if name in CONTINUOUS:
        return actor_critic(backend, name, **settings)
    heads = {"Rainbow": {"n_atoms": 2, "v_min": 1, "v_max": 9}, "QRDQN": {"n_quantiles": 2}}
    qf = linear(backend, "DiscreteMLPQFunction", SPEC, **heads.get(name, {}))
    return q_learner(name, qf, **settings)


def metrics_after(algo, steps):
    algo.learn(steps)
    return algo.take_metrics()
