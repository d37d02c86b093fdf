"""`to`, before and after something was built for a network."""

import numpy as np
import pytest

from garage_lite.algos import DQN
from garage_lite.core import ConfigError, get_backend, set_seed
from tests.algos.test_contract import contract_for
from tests.devices.helpers import (
    OBSERVATIONS,
    SPEC,
    assert_close,
    devices_of,
    set_up,
    train,
    weights,
)


def test_a_target_network_is_where_its_subclass_was_moved(gpu, users):
    from garage_lite.torch.policies import DiscreteQFArgmaxPolicy

    def make(spec):
        policy = DiscreteQFArgmaxPolicy(spec, users.NarrowQ(spec).to(gpu.device))
        return DQN(spec, policy, min_buffer_size=16, buffer_size=50, train_every=8)

    algo = train(make).algo
    assert devices_of(algo.policy, algo.target_qf) == {gpu.device}
    assert algo.optimizer.steps


@pytest.mark.parametrize("kind", ["adam", "nadam"])
def test_an_optimizer_follows_with_its_moments(gpu, users, kind):
    def learn(route):
        set_seed(1)
        policy = users.POLICIES["built-in"](SPEC, "cpu")
        optimizer = policy.backend.optimizer(policy, kind=getattr(users, kind, kind), lr=0.1)
        for device in route:
            policy.to(device)
            optimizer.minimize(lambda: (policy(OBSERVATIONS).logits - 1).square().mean())
        assert optimizer.steps == len(route)
        return policy.get_param_values()

    assert_close(gpu, learn(["cpu", gpu.device, gpu.device, "cpu"]), learn(["cpu"] * 4))


def test_an_optimizer_refuses_networks_on_two_devices(gpu, users):
    b = get_backend("torch")
    first, second = b.scalar(1.0), b.scalar(2.0)
    optimizer = b.optimizer(first, second)
    first.to(gpu.device)
    with pytest.raises(ConfigError, match="Move all of them"):
        optimizer.minimize(lambda: first() * second())
    second.to(gpu.device)
    optimizer.minimize(lambda: first() * second())
    assert first().item() < 1.0


def test_a_baseline_keeps_the_moments_of_its_fitting(gpu, users):
    def fit(route):
        set_seed(1)
        baseline = users.GaussianMLPBaseline(SPEC, update_epochs=3, lr=0.05, **users.SMALL)
        for device in route:
            baseline.to(device).fit([{"observations": OBSERVATIONS, "returns": np.arange(4.0)}])
        return baseline.get_param_values()

    assert_close(gpu, fit(["cpu", gpu.device]), fit(["cpu", "cpu"]))


def test_a_dynamics_model_keeps_the_moments_of_its_fitting(gpu):
    from garage_lite.torch.dynamics import MLPDynamicsEnsemble

    model = MLPDynamicsEnsemble(SPEC, num_models=2, hidden_sizes=(4,), max_epochs=1)
    observations = np.tile(OBSERVATIONS, (8, 1))
    model.fit(observations, np.zeros(32, int), -observations)
    before = model.get_state()["optimizer"]
    np.testing.assert_equal(model.to(gpu.device).get_state()["optimizer"], before)


def test_a_compiled_function_sees_the_variables_that_came_back(gpu, users):
    policy = users.CategoricalMLPPolicy(SPEC, normalize_obs=True, **users.SMALL)
    logits = policy.backend.compile(lambda x: policy(x).logits.detach())
    for _ in range(4):
        logits(OBSERVATIONS)
    policy.to(gpu.device).cpu().update_obs_statistics(OBSERVATIONS + 5)
    assert logits(OBSERVATIONS).tolist() == policy(OBSERVATIONS).logits.tolist()


def test_a_component_follows_the_module_around_it_with_or_without_weights(gpu, users):
    import torch

    around = torch.nn.ModuleList([users.POLICIES["built-in"](SPEC, "cpu"), users.Weightless(SPEC)])
    assert devices_of(around.to(gpu.device)) == {gpu.device}


@pytest.mark.parametrize("case", ["ppo", "trpo", "dqn"])
def test_an_algorithm_refuses_moved_networks_and_its_clone_takes_them(gpu, case):
    contract = contract_for(case)

    def go_on(algo):
        return train(lambda spec: algo, batch_size=contract.batch_size).algo

    def move(algo, device):
        for name in algo.network_names:
            getattr(algo, name).to(device)
        return algo

    algo = go_on(set_up(lambda spec: contract.make_algorithm(spec, "torch")).algo)
    stayed, refused = algo.clone(), move(algo.clone(), gpu.device)
    with pytest.raises(ConfigError, match=r"was moved to .* algo\.clone\(\)"):
        go_on(refused)
    followed = move(algo, gpu.device).clone()
    expected = weights(go_on(stayed))
    assert_close(gpu, weights(go_on(followed)), expected)
    assert devices_of(followed.policy) == {gpu.device}
    np.testing.assert_array_equal(weights(go_on(move(algo, "cpu"))), expected)
