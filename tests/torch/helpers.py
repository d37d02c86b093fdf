"""Small runs of real algorithms on torch."""

from garage_lite.core import set_seed
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner
from garage_lite.recipes import ALGORITHMS, make_algorithm
from garage_lite.spaces import Box, Discrete
from garage_lite.testing import NoiseEnv


def small_run(name, folder=None, runner_options=None, **config):
    """A runner that is set up. An epoch of 16 steps has 8 gradient steps."""
    set_seed(1)
    takes_box = Box in ALGORITHMS[name].action_spaces
    env = GymEnv(NoiseEnv(Box(-1, 1, (3,)), Box(0, 5, (2,)) if takes_box else Discrete(3)))
    if "min_buffer_size" in ALGORITHMS[name].algorithm.__dataclass_fields__:
        own = {"min_buffer_size": 0, "minibatch_size": 8, "train_every": 2, "gradient_steps": 1}
    else:
        own = {"minibatch_size": 8, "update_epochs": 4}
    config = {"hidden_sizes": (8,), **own, **config}
    runner = LocalRunner(folder, console=False, **(runner_options or {}))
    runner.setup(make_algorithm(name, env.spec, backend="torch", config=config), env)
    return runner


def weights_after(runner, n_epochs):
    runner.train(n_epochs, 16)
    return runner.policy.get_param_values()


def count_python_steps(monkeypatch):
    """A list that grows whenever Python takes a gradient step."""
    from garage_lite.core import Optimizer

    steps, minimize = [], Optimizer.minimize
    monkeypatch.setattr(Optimizer, "minimize", lambda *a, **k: steps.append(1) or minimize(*a, **k))
    return steps


def pretend_cpu_has(monkeypatch, **features):
    """torch's kernels still see the true CPU, and do without the instructions that it lacks."""
    import torch

    found = {**torch.cpu.get_capabilities(), **features}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: found)


def operations_of(function):
    """The name of each operation that a call runs, with the dtype of its result."""
    from torch.utils._python_dispatch import TorchDispatchMode

    seen = []

    class Listing(TorchDispatchMode):
        @classmethod
        def _should_skip_dynamo(cls):
            return False

        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            result = op(*args, **(kwargs or {}))
            dtype = str(getattr(result, "dtype", "")).removeprefix("torch.")
            seen.append((op.overloadpacket.__name__, dtype))
            return result

    with Listing():
        function()
    return seen
