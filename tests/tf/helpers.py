import numpy as np

from garage_lite.core import set_seed
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner
from garage_lite.recipes import make_algorithm

OFF_POLICY = {"min_buffer_size": 8, "buffer_size": 100, "train_every": 4, "gradient_steps": 1}
SMALL = {
    "ppo": ("Pendulum-v1", {"update_epochs": 2}),
    "dqn": ("CartPole-v1", OFF_POLICY),
    "sac": ("Pendulum-v1", OFF_POLICY),
}


def trained(name, **settings):
    """The algorithm after two short epochs."""
    set_seed(1)
    env_id, own = SMALL[name]
    env = GymEnv(env_id)
    settings = {"hidden_sizes": (8,), "minibatch_size": 8, **own, **settings}
    algorithm = make_algorithm(name, env.spec, backend="tf", config=settings)
    runner = LocalRunner(console=False)
    runner.setup(algorithm, env)
    runner.train(n_epochs=2, batch_size=16)
    runner.close()
    return algorithm


def draws(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


def note_direct_calls(monkeypatch):
    """A list that gets the definition of each graph that is called by the short way."""
    from tensorflow.python.eager import context

    from garage_lite.tf import internals

    names, call = [], internals.call_directly

    def noting(name, *arguments):
        if outputs := call(name, *arguments):
            names.append(context.context().get_function_def(name))
        return outputs

    monkeypatch.setattr(internals, "call_directly", noting)
    return names
