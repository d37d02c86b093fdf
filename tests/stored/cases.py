"""What is stored: how each object is made, and what is asked of it to tell that it is whole."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from garage_lite import EnvSpec, algos, spaces
from garage_lite.agents import SACAgent
from garage_lite.core import Linear
from garage_lite.core.backend import backend_module
from garage_lite.envs import GymEnv, PointEnv, normalize
from garage_lite.np.baselines import LinearFeatureBaseline
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.replay_buffer import ReplayBuffer
from garage_lite.sampler import LocalSampler
from tests.agents.helpers import play, tiny

FILES = Path(__file__).parent / "files"
VECTORS = 1000 + np.sin(np.arange(20, dtype=np.float32)).reshape(5, 4)
PICTURES = (np.arange(2 * 6 * 8 * 3) * 37 % 256).astype(np.uint8).reshape(2, 6, 8, 3)
VECTOR_SPACE = spaces.Box(-np.inf, np.inf, (4,))
CONTINUOUS = EnvSpec(VECTOR_SPACE, spaces.Box(10, 20, (2,)), max_episode_length=7)
DISCRETE = EnvSpec(VECTOR_SPACE, spaces.Discrete(3, start=1))
PIXELS = EnvSpec(spaces.Image((6, 8, 3)), spaces.Discrete(3))
TINY = {"hidden_sizes": (4,), "output_w_init": "orthogonal"}


class Case(NamedTuple):
    """`probe` gives a dict of numbers, arrays and texts. `backend` is what it takes to open it."""

    make: Callable
    probe: Callable
    backend: str = "np"


def with_statistics(backend, module, name, spec):
    component = getattr(backend_module(backend, module), name)(spec, normalize_obs=True, **TINY)
    component.update_obs_statistics(VECTORS)
    return component


def mlp_policy(backend):
    return with_statistics(backend, "policies", "TanhGaussianMLPPolicy", CONTINUOUS)


def cnn_policy(backend):
    cls = backend_module(backend, "policies").CategoricalCNNPolicy
    return cls(PIXELS, filters=((2, (3, 3)),), strides=2, padding="SAME", **TINY)


def q_function(backend):
    return with_statistics(backend, "q_functions", "DiscreteMLPQFunction", DISCRETE)


def q_policy(backend):
    cls = backend_module(backend, "policies").DiscreteQFArgmaxPolicy
    return cls(DISCRETE, q_function(backend))


def acting(policy):
    observations = PICTURES if policy.env_spec == PIXELS else VECTORS
    actions, info = policy.get_actions(observations, deterministic=True)
    values = {"values": policy.qf.get_qval(observations)} if hasattr(policy, "qf") else {}
    return {"actions": actions, "samples": policy.get_actions(observations)[0], **info, **values}


def nested_space():
    flags = spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3])])
    level = DISCRETE.action_space
    return spaces.Dict({"camera": PIXELS.observation_space, "flags": flags, "level": level})


def fitted(baseline):
    baseline.fit([{"observations": VECTORS - 1000, "returns": np.arange(5.0)}])
    return baseline


def predicting(baseline):
    return {"values": baseline.predict({"observations": VECTORS - 1000})}


def cartpole_steps():
    with LocalSampler(lambda: GymEnv("CartPole-v1", max_episode_length=5), n_envs=2) as sampler:
        return sampler.spec, sampler.obtain_steps(CategoricalMLPPolicy(sampler.spec), 16)


def buffer():
    spec, steps = cartpole_steps()
    filled = ReplayBuffer(spec, 12)
    filled.add(steps)
    return filled


def sampling(buffer):
    sample = buffer.sample(6, discount=0.9)
    names = ("observations", "actions", "rewards", "discounts", "next_observations")
    return {"length": len(buffer), **{name: getattr(sample, name) for name in names}}


def trained_ppo(backend):
    spec, steps = cartpole_steps()
    policy = backend_module(backend, "policies").CategoricalMLPPolicy(spec, **TINY)
    baseline = backend_module(backend, "baselines").ContinuousMLPBaseline(spec, **TINY)
    algo = algos.PPO(spec, policy, baseline, lr=Linear(0.01, 0.0), update_epochs=2, compile=False)
    algo.learn(steps)
    return algo, steps


def learning(algo_and_steps):
    algo, steps = algo_and_steps
    algo.learn(steps, 0.5)
    return {"weights": algo.policy.get_param_values(), "steps": algo.optimizer.steps}


def dynamics(backend):
    cls = backend_module(backend, "dynamics").MLPDynamicsEnsemble
    model = cls(DISCRETE, num_models=2, max_epochs=1, optimize=False, **TINY)
    model.fit(VECTORS, [1, 2, 3, 1, 2], VECTORS[::-1], rewards=np.arange(5))
    return model


def refitting(model):
    model.fit(VECTORS, [3, 3, 3, 1, 2], VECTORS + 1)
    return {"weights": model.get_param_values(), "n_rows": len(model.data)}


def in_mid_episode(env, action):
    env.reset(seed=1)
    env.step(action)
    return env, action


def stepping(env_and_action):
    env, action = env_and_action
    step = env.step(action)
    return {"observation": step.observation, "reward": step.reward, "start": env.reset()[0]}


def trained_agent(backend):
    agent = tiny(SACAgent, backend)
    play(agent, 13)
    return agent


def playing(agent):
    return {"actions": play(agent, 8, seed=1), "weights": agent.policy.get_param_values()}


POLICIES = {
    "mlp": Case(lambda: mlp_policy("torch"), acting),
    "cnn": Case(lambda: cnn_policy("tf"), acting),
    "q": Case(lambda: q_policy("np"), acting),
}
PICKLES = {
    "spec": Case(lambda: CONTINUOUS, lambda spec: {"is_equal": spec == CONTINUOUS}),
    "spaces": Case(nested_space, lambda space: {"is_equal": space == nested_space()}),
    "buffer": Case(buffer, sampling),
    "linear_baseline": Case(lambda: fitted(LinearFeatureBaseline(CONTINUOUS)), predicting),
    "cartpole": Case(lambda: in_mid_episode(GymEnv("CartPole-v1"), 1), stepping),
    "point": Case(
        lambda: in_mid_episode(normalize(PointEnv(), normalize_obs=True), np.ones(2)), stepping
    ),
    "policy_np": Case(lambda: mlp_policy("np"), acting),
}
for name in ("torch", "tf"):
    PICKLES[f"policy_{name}"] = Case(lambda b=name: mlp_policy(b), acting, name)
    PICKLES[f"q_function_{name}"] = Case(
        lambda b=name: q_function(b), lambda qf: {"values": qf.get_qval(VECTORS)}, name
    )
    PICKLES[f"baseline_{name}"] = Case(
        lambda b=name: fitted(
            backend_module(b, "baselines").GaussianMLPBaseline(CONTINUOUS, **TINY)
        ),
        predicting,
        name,
    )
    PICKLES[f"dynamics_{name}"] = Case(lambda b=name: dynamics(b), refitting, name)
    PICKLES[f"agent_{name}"] = Case(lambda b=name: trained_agent(b), playing, name)
    PICKLES[f"ppo_{name}"] = Case(lambda b=name: trained_ppo(b), learning, name)

#: The back end that began each run. They stop after 2 epochs of 4.
RUNS = {"ppo": "torch", "dqn": "tf"}
