import pytest

from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner
from garage_lite.recipes import make_algorithm


@pytest.mark.torch
@pytest.mark.parametrize(("given", "used", "after"), [(None, 1, 3), (2, 2, 2)])
def test_an_mlp_trains_on_one_thread_unless_told_otherwise(given, used, after):
    import torch

    env, seen = GymEnv("CartPole-v1"), []
    torch.set_num_threads(3)
    try:
        callbacks = [lambda _: seen.append(torch.get_num_threads())]
        runner = LocalRunner(n_threads=given, callbacks=callbacks, console=False)
        runner.setup(make_algorithm("vpg", env.spec, backend="torch"), env)
        runner.train(1, 8)
        assert (seen, torch.get_num_threads()) == ([used], after)
    finally:
        torch.set_num_threads(1)
