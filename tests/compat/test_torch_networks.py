"""garage's built-in torch networks mean the same as facades, as core components and as files."""

import copy
import importlib
import math
import pickle

import numpy as np
import pytest

from garage_lite.compat import EnvSpec, InOutSpec
from garage_lite.compat.sampler import LocalSampler
from garage_lite.core import ConfigError
from garage_lite.experiment import load_policy, save_policy
from garage_lite.spaces import Box, Discrete, Image
from tests.compat.own_parts import Corridor

pytestmark = pytest.mark.torch

SPEC = EnvSpec(Box(-9, 9, (3,)), Box(-2, 2, (1,)))
PICTURES = EnvSpec(Image((5, 4, 2)), Discrete(3))
ONE = np.ones(3, np.float32)


@pytest.fixture
def own():
    return importlib.import_module("tests.compat.own_torch_networks")


def every_form(policy, tmp_path):
    """The facade, its core component, and what a policy file gives without pickle."""
    save_policy(policy.to_core(), tmp_path / "policy.safetensors")
    return policy, policy.to_core(), load_policy(tmp_path / "policy.safetensors", "np")


def waves(weights):
    """Unequal first weights that depend on the shape alone."""
    values = np.sin(1.7 * np.arange(weights.numel()) + len(weights)) / 3
    weights.copy_(weights.new_tensor(values).reshape(weights.shape))


def test_a_gaussian_policy_does_not_clip_its_actions(own, tmp_path):
    policy = own.policies.GaussianMLPPolicy(SPEC, (2,), None, init_std=1e-4, **own.ONES)
    for form in every_form(policy, tmp_path):
        action, info = form.get_action(ONE)
        assert action == pytest.approx([6], abs=0.01)
        assert info["log_std"] == pytest.approx([math.log(1e-4)])
    distribution, _ = policy(own.torch.ones(5, 3))
    peak = -math.log(1e-4 * math.sqrt(2 * math.pi))
    assert distribution.log_prob(distribution.mean).tolist() == pytest.approx([peak] * 5)


def test_a_sampler_hands_the_env_unclipped_actions(own):
    env = Corridor(length=3)
    policy = own.policies.DeterministicMLPPolicy(env.spec, hidden_sizes=(2,), **own.ONES)
    episodes = LocalSampler(policy, env, n_workers=1).obtain_samples(0, 3, None)
    assert episodes.rewards.tolist() == [0, 2, 4]


def test_a_tanh_policy_acts_within_one_and_reports_a_squashed_mean(own, tmp_path):
    policy = own.policies.TanhGaussianMLPPolicy(SPEC, (2,), max_std=1e-4, **own.ONES)
    for form in every_form(policy, tmp_path):
        action, info = form.get_action(ONE / 10)
        assert [*action, *info["mean"]] == pytest.approx([math.tanh(0.6)] * 2, abs=1e-3)


@pytest.mark.parametrize(("name", "expected"), [(None, 6), ("tanh", math.tanh(6))])
def test_a_deterministic_policy_is_not_stretched(own, tmp_path, name, expected):
    last = name and getattr(own.torch, name)
    policy = own.policies.DeterministicMLPPolicy(
        SPEC, hidden_sizes=(2,), output_nonlinearity=last, **own.ONES
    )
    for form in every_form(policy, tmp_path):
        assert form.get_action(ONE)[0] == pytest.approx([expected])


def test_the_defaults_are_garages(own):
    core = own.policies.GaussianMLPPolicy(SPEC).to_core()
    assert (core.hidden_sizes, core.hidden_nonlinearity) == ((32, 32), "tanh")
    assert core.hidden_w_init == core.output_w_init == "xavier_uniform"
    critic = own.q_functions.ContinuousMLPQFunction(SPEC, hidden_sizes=[4]).to_core()
    assert (critic.hidden_nonlinearity, critic.output_w_init) == ("relu", "xavier_normal")
    assert core.is_built_in
    assert critic.is_built_in


def test_softplus_is_taken_of_the_standard_deviations(own):
    for init_std, used in ((1.0, 1.0), (9.0, 2.0)):
        policy = own.policies.GaussianMLPPolicy(
            SPEC, init_std=init_std, max_std=2.0, std_parameterization="softplus"
        )
        std = np.exp(policy.get_action(ONE)[1]["log_std"])
        assert std == pytest.approx([math.log1p(math.exp(used))])


def test_observations_and_actions_of_any_shape_are_flat(own):
    spec = EnvSpec(Discrete(3), Box(-1, 1, (2, 2)))
    policy = own.policies.DeterministicMLPPolicy(spec, hidden_sizes=(), output_w_init=waves)
    actions, _ = policy.get_actions([0, 2])
    assert actions.shape == (2, 4)
    assert policy(own.torch.tensor([0.0, 0, 1])).tolist() == pytest.approx(actions[1])
    assert policy.to_core().get_action(2)[0].ravel() == pytest.approx(actions[1])


def test_param_values_are_a_state_dict_that_the_core_shares(own):
    source, target = (own.policies.DeterministicMLPPolicy(SPEC, hidden_sizes=[2]) for _ in "ab")
    core = target.to_core()
    target.set_param_values(dict(source.get_param_values()))
    assert core.get_action(ONE)[0] == pytest.approx(source.get_action(ONE)[0])


def test_a_copy_keeps_its_core_and_its_q_function_shared(own):
    spec = EnvSpec(SPEC.observation_space, Discrete(4))
    qf = own.q_functions.DiscreteMLPQFunction(spec, [2], hidden_w_init=lambda w: w.fill_(1))
    policy = own.policies.DiscreteQFArgmaxPolicy(qf, spec)
    parts, best = (policy.to_core(), policy, qf), qf(own.torch.ones(1, 3)).argmax()
    for core, facade, its_qf in (copy.deepcopy(parts), pickle.loads(pickle.dumps(parts))):
        assert facade.to_core() is core
        assert core.qf is its_qf.to_core() is not qf.to_core()
        assert facade.get_action(ONE)[0] == core.get_action(ONE)[0] == best


def test_an_initialiser_may_rescale_a_new_layers_weights(own):
    def shrink(weights):
        weights.mul_(0.01)
        return weights.sum()

    qf = own.q_functions.DiscreteMLPQFunction(PICTURES, [], output_w_init=shrink)
    assert 0.5 < abs(own.weights(qf)).max() / (0.01 / math.sqrt(40)) <= 1


def test_an_mlp_facade_computes_what_the_module_does(own):
    x = own.torch.randn(4, 3)
    for options in (
        {"layer_normalization": True},
        {"hidden_nonlinearity": own.nn.PReLU(init=0.3), "output_nonlinearity": own.torch.sin},
    ):
        options.update(hidden_sizes=(4, 2), hidden_w_init=waves, output_w_init=waves)
        policy = own.policies.DeterministicMLPPolicy(SPEC, **options)
        module = own.modules.MLPModule(3, 1, **options)
        own.torch.testing.assert_close(policy(x), module(x))
        assert len(own.weights(policy)) == len(own.weights(module))


def test_a_cnn_facade_computes_what_the_module_does(own):
    pixels = own.torch.randint(0, 256, (3, 5, 4, 2)).float()
    spec = InOutSpec(PICTURES.observation_space, PICTURES.action_space)
    for options, is_portable in (
        ({"paddings": 1, "padding_mode": "reflect", "max_pool": True, "pool_shape": 2}, True),
        ({"layer_normalization": True}, False),
        ({"cnn_hidden_nonlinearity": None, "mlp_hidden_nonlinearity": own.nn.Tanh}, False),
    ):
        options.update(kernel_sizes=2, hidden_channels=(3, 2), strides=(2, 1), hidden_sizes=(4,))
        options.update(hidden_w_init=waves, output_w_init=waves)
        qf = own.q_functions.DiscreteCNNQFunction(PICTURES, "NHWC", **options)
        module = own.modules.DiscreteCNNModule(spec, "NHWC", **options)
        own.torch.testing.assert_close(qf(pixels.flatten(1)), module(pixels))
        assert (qf.to_core().portability_obstacle() is None) == is_portable


def test_a_dueling_network_has_two_mlps(own):
    layers = {"kernel_sizes": 4, "hidden_channels": [1], "strides": 4, "hidden_sizes": [2]}
    qf = own.q_functions.DiscreteDuelingCNNQFunction(PICTURES, "NHWC", **layers, **own.ONES)
    assert qf(own.torch.full((1, 5, 4, 2), 255.0)).tolist() == [[64, 64, 64]]
    assert len(own.weights(qf)) == 33 + 2 * 4 + 9 + 3


def test_a_cnn_policy_divides_pixels_once_and_its_outputs_are_logits(own, tmp_path):
    def ramp(weights):
        weights.copy_(own.torch.arange(3.0)[:, None] / 16)

    class Env:
        spec = PICTURES

    layers = {"kernel_sizes": [4], "hidden_channels": [1], "strides": 4, "hidden_sizes": []}
    layers.update(hidden_w_init=own.nn.init.ones_, output_w_init=ramp, image_format="NHWC")
    white = np.full((5, 4, 2), 255, np.uint8)
    expected = np.exp([0, 2, 4]) / np.exp([0, 2, 4]).sum()
    for policy, shape in (
        (own.policies.CategoricalCNNPolicy(env=Env(), hidden_nonlinearity=None, **layers), ()),
        (own.policies.DiscreteCNNPolicy(PICTURES, **layers), (1,)),
    ):
        assert policy(own.torch.tensor(white))[0].probs[0].tolist() == pytest.approx(expected)
        assert every_form(policy, tmp_path)[2].get_action(white)[1]["prob"] == pytest.approx(
            expected
        )
        actions, _ = policy.get_actions([white] * 300)
        assert actions.shape[1:] == shape
        assert np.mean(actions == 2) > 0.75


def test_values_have_garages_shapes_and_loss(own):
    torch = own.torch
    critic = own.q_functions.ContinuousMLPQFunction(SPEC, hidden_sizes=[2], **own.ONES)
    assert critic(torch.ones(2, 3), torch.ones(2, 1)).tolist() == [[8], [8]]
    value = own.values.GaussianMLPValueFunction(SPEC, [2], None, init_std=2.0, **own.ONES)
    assert value(torch.ones(2, 1, 3)).tolist() == [[6], [6]]
    for loss in (value.compute_loss, value.to_core().regression_loss):
        expected = 0.5 + math.log(2 * math.sqrt(2 * math.pi))
        assert loss(torch.ones(2, 3), torch.tensor([4.0, 8])).item() == pytest.approx(expected)


def test_bad_arguments_are_named(own):
    with pytest.raises(ConfigError, match="env_spec or env"):
        own.policies.CategoricalCNNPolicy(kernel_sizes=1, hidden_channels=[1])
    with pytest.raises(ConfigError, match="pool_shape"):
        own.policies.DiscreteCNNPolicy(PICTURES, "NHWC", 1, [1], 1, max_pool=True)
    with pytest.raises(ConfigError, match="strides has 2 entries"):
        own.policies.DiscreteCNNPolicy(PICTURES, "NHWC", 1, [1], (1, 1))
    with pytest.raises(NotImplementedError, match="softplus"):
        own.policies.GaussianMLPPolicy(SPEC, std_parameterization="softpuls")
