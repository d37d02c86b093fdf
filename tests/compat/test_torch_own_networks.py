"""Users' own torch networks in garage's style run their own code, in samplers and in training."""

import copy
import importlib
import pickle

import numpy as np
import pytest

from garage_lite.compat import EnvSpec, Trainer
from garage_lite.compat.experiment.deterministic import set_seed
from garage_lite.compat.replay_buffer import PathBuffer
from garage_lite.compat.sampler import LocalSampler
from garage_lite.core import ConfigError
from garage_lite.experiment import load_policy
from garage_lite.spaces import Box, Discrete, Image
from tests.compat.own_parts import Corridor, config

pytestmark = pytest.mark.torch

SPEC = Corridor(limit=10).spec


@pytest.fixture
def own():
    return importlib.import_module("tests.compat.own_torch_networks")


def sampler_for(policy, n_workers=1):
    return LocalSampler(policy, Corridor(4, 10), max_episode_length=10, n_workers=n_workers)


def train(algo, folder, n_epochs=1):
    trainer = Trainer(config(folder))
    trainer.setup(algo, Corridor(4, 10))
    trainer.train(n_epochs, 16)


def test_the_core_gets_the_very_distribution_that_forward_gives(own):
    observations, actions = own.torch.randn(2, 3, 1), own.torch.rand(2, 3, 1) - 0.5
    for kind in (own.torch.distributions.Normal, own.distributions.TanhNormal):
        policy = own.OwnGaussian(SPEC, kind)
        theirs, ours = policy(observations)[0], policy.to_core()(observations)
        np.testing.assert_allclose(ours.mode.detach(), theirs.mean.detach(), atol=1e-6)
        log_probs = [each.log_prob(actions).detach() for each in (ours, theirs)]
        np.testing.assert_allclose(*log_probs, atol=1e-4)


@pytest.mark.parametrize("has_cnn", [False, True])
def test_pixels_are_divided_once_in_acting_and_in_training(own, has_cnn):
    policy = own.OwnCategorical(EnvSpec(Image((2, 2, 1)), Discrete(2)), has_cnn)
    grey = np.full((1, 2, 2, 1), 51, np.uint8)
    assert policy.get_actions(grey)[1]["level"] == pytest.approx([0.2])
    assert policy.to_core()(grey).logits.diff().item() == pytest.approx(0.2)
    assert (grey == 51).all()


def test_a_sampler_records_the_policys_own_info(own):
    episodes = sampler_for(own.OwnGaussian(SPEC), n_workers=2).obtain_samples(0, 8, None)
    np.testing.assert_array_equal(episodes.agent_infos["seen"], episodes.observations)


def test_the_deterministic_action_is_the_infos_mean(own):
    action, info = own.OwnGaussian(SPEC).to_core().get_action([1.0], deterministic=True)
    assert action == info["mean"]


def test_a_policy_that_only_acts_needs_only_get_action(own):
    expert = own.Expert(SPEC)
    assert set(sampler_for(expert, n_workers=2).obtain_samples(0, 8, None).rewards) == {3}
    assert expert.n_resets > 0


def test_a_distribution_that_cannot_be_trained_is_named(own):
    core = own.OwnBeta(SPEC, "beta").to_core()
    assert 0 < core.get_action([1.0])[0] < 1
    with pytest.raises(ConfigError, match=r"cannot be trained.*gives a Beta"):
        core(own.torch.ones(1, 1))


def test_a_subclasses_code_is_never_skipped(own):
    torch = own.torch
    shifted = own.Shifted(SPEC, hidden_sizes=[], **own.ONES)
    assert shifted.to_core()(torch.ones(1, 1)).mode.item() == 6
    assert set(sampler_for(own.Obstinate(SPEC), 2).obtain_samples(0, 8, None).rewards) == {0.25}
    doubled = own.Doubled(SPEC, hidden_sizes=[], **own.ONES)
    assert doubled.to_core()(torch.ones(1, 1), torch.ones(1, 1)).item() == 4
    assert own.Labelled(SPEC).to_core().is_built_in


def test_a_hook_or_a_replaced_module_is_obeyed(own):
    hooked, replaced = (own.policies.DeterministicMLPPolicy(SPEC, hidden_sizes=[]) for _ in "ab")
    hooked.register_forward_hook(lambda module, inputs, output: 0 * output + 3)
    replaced._module = own.modules.MLPModule(1, 1, [3], **own.ONES)
    for policy in (hooked, replaced):
        assert policy.to_core()(own.torch.ones(1, 1)).mode.item() == 3


def test_replacing_a_layer_that_nothing_would_call_is_refused(own):
    critic = own.q_functions.ContinuousMLPQFunction(SPEC, hidden_sizes=[])
    with pytest.raises(ConfigError, match="Override forward"):
        critic._layers = own.nn.ModuleList()


def test_any_module_can_give_the_values_of_a_greedy_policy(own):
    qf = own.nn.Linear(2, 2, bias=False)
    own.nn.init.eye_(qf.weight)
    policy = own.policies.DiscreteQFArgmaxPolicy(qf, EnvSpec(Box(0, 9, (2,)), Discrete(2)))
    for form in (policy, policy.to_core()):
        assert form.get_actions(np.array([[1, 2], [4, 3]]))[0].tolist() == [1, 0]
    policy._qf = own.nn.Linear(2, 3)
    with pytest.raises(ConfigError, match=r"shape \(1, 2\), not shape \(1, 3\)"):
        policy.to_core().get_action([1, 2])


def test_a_copy_keeps_its_adapter(own):
    policy = own.OwnGaussian(SPEC)
    pair = policy, policy.to_core()
    reversed_copy = pickle.loads(pickle.dumps(pair[::-1]))[::-1]
    for facade, core in (pair, copy.deepcopy(pair), reversed_copy):
        assert facade.to_core() is core
        assert {*map(id, core.parameters())} == {*map(id, facade.parameters())}


def test_ppo_trains_own_networks_and_resumes_exactly(own, tmp_path):
    def run(name, n_epochs):
        set_seed(1)
        policy, value = own.OwnGaussian(SPEC), own.OwnValue(SPEC)
        start = own.weights(policy)
        train(own.algos.PPO(SPEC, policy, value, sampler_for(policy)), tmp_path / name, n_epochs)
        assert (own.weights(policy) != start).all()
        assert 6 < value.level.item() < 7
        return own.weights(policy)

    whole, _ = run("whole", 2), run("part", 1)
    trainer = Trainer(config(tmp_path / "rest"))
    trainer.restore(tmp_path / "part")
    trainer.resume(2)
    resumed = load_policy(tmp_path / "rest", allow_pickle=True)
    np.testing.assert_array_equal(own.weights(resumed), whole)


def test_sac_trains_an_own_policy_and_plain_modules(own, tmp_path):
    networks = own.OwnGaussian(SPEC, own.distributions.TanhNormal), own.OwnCritic(), own.OwnCritic()
    starts = [*map(own.weights, networks)]
    settings = {"gradient_steps_per_itr": 2, "min_buffer_size": 8, "num_evaluation_episodes": 1}
    parts = PathBuffer(100), sampler_for(networks[0])
    train(own.algos.SAC(SPEC, *networks, *parts, buffer_batch_size=4, **settings), tmp_path)
    for network, start in zip(networks, starts, strict=True):
        assert (own.weights(network) != start).all()
