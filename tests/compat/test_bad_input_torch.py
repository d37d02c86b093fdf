"""Mistakes in a torch script for garage, and the errors that name them."""

import importlib

import numpy as np
import pytest

from garage_lite.compat import EnvSpec, InOutSpec, Trainer
from garage_lite.compat.experiment.task_sampler import SetTaskSampler
from garage_lite.compat.replay_buffer import PathBuffer
from garage_lite.compat.sampler import LocalSampler
from garage_lite.core import ConfigError
from garage_lite.spaces import Box, Discrete
from tests.compat.own_parts import Corridor
from tests.compat.test_meta_learning import Countdown, countdown, make_maml, make_pearl
from tests.compat.test_off_policy import corridor, make

pytestmark = pytest.mark.torch

SPEC = Corridor(limit=10).spec
IMAGES = Box(0, 1, (1, 4, 4))


@pytest.fixture
def own():
    return importlib.import_module("tests.compat.own_torch_networks")


@pytest.fixture
def functions():
    return importlib.import_module("garage_lite.compat.torch")


@pytest.mark.parametrize(
    ("spaces", "image_format", "channels", "words"),
    [
        ((IMAGES, None), "CHW", (2,), "image_format 'CHW'"),
        ((Box(0, 1, (4,)), None), "NCHW", (2,), "takes a Box with three axes"),
        ((IMAGES, IMAGES), "NCHW", (2,), "gives a Box with one axis"),
        ((IMAGES, None), "NCHW", (), "hidden_channels is empty"),
    ],
)
def test_a_cnn_module_checks_its_arguments(own, spaces, image_format, channels, words):
    with pytest.raises(ConfigError, match=words):
        own.modules.CNNModule(InOutSpec(*spaces), image_format, channels, kernel_sizes=1, strides=1)


def test_a_policy_checks_its_arguments(own):
    with pytest.raises(ConfigError, match="must be an env's spec, not 'CartPole-v1'"):
        own.policies.GaussianMLPPolicy("CartPole-v1")
    with pytest.raises(ConfigError, match="needs hidden_channels, kernel_sizes and strides"):
        own.policies.DiscreteCNNPolicy(EnvSpec(IMAGES, Discrete(2)), "NCHW")
    with pytest.raises(ConfigError, match="needs images, but the observations are Discrete"):
        own.policies.DiscreteCNNPolicy(EnvSpec(Discrete(3), Discrete(2)), "NCHW", (1,), (2,), (1,))


def test_the_helper_functions_check_their_arguments(own, functions):
    rewards = own.torch.zeros(1, 3)
    with pytest.raises(ValueError, match="3 steps, but max_episode_length is 2"):
        functions.compute_advantages(1.0, 1.0, 2, rewards, rewards)
    with pytest.raises(ConfigError, match="'relu' is not a nonlinearity"):
        functions.NonLinearity("relu")


@pytest.mark.parametrize("path", ["0.kernel", "1.weight"])
def test_an_unknown_parameter_is_named_and_none_is_replaced(own, functions, path):
    module = own.nn.Sequential(own.nn.Linear(1, 1))
    bias, new = module[0].bias, own.torch.zeros(1)
    with pytest.raises(ConfigError, match=f"Sequential has no parameter '{path}'"):
        functions.update_module_params(module, {"0.bias": new, path: new})
    assert module[0].bias is bias


def test_a_nested_state_dict_keeps_its_values_when_it_is_moved(own, functions):
    state = {"weight": own.torch.ones(1), "inner": {"bias": own.torch.zeros(1), "step": 3}}
    assert functions.state_dict_to(state, "cpu") is state
    assert state == {"weight": 1, "inner": {"bias": 0, "step": 3}}


def test_a_natural_step_needs_trainable_parameters(own):
    from garage_lite.compat.torch.optimizers import ConjugateGradientOptimizer

    frozen = own.torch.zeros(1)
    with pytest.raises(ConfigError, match="no parameters that require gradients"):
        ConjugateGradientOptimizer([frozen], 0.01).step(frozen.sum, frozen.sum)


def test_a_value_function_of_ones_own_needs_compute_loss(own):
    with pytest.raises(ConfigError, match="Linear needs the method compute_loss"):
        own.algos.VPG(SPEC, own.OwnGaussian(SPEC), own.nn.Linear(1, 1), None)


def test_a_gaussian_cannot_be_trained_on_discrete_actions(own):
    core = own.OwnGaussian(EnvSpec(SPEC.observation_space, Discrete(2))).to_core()
    with pytest.raises(ConfigError, match="does not fit Discrete"):
        core(np.zeros((1, 1), np.float32))


def test_a_policy_whose_get_action_is_a_stub_acts_by_get_actions(own):
    class Batched(own.Expert):
        def get_action(self, observation):
            raise NotImplementedError

        def get_actions(self, observations):
            return np.full((len(observations), 1), 0.5), {}

    assert Batched(SPEC).to_core().get_action(np.zeros(1))[0] == 0.5


def test_a_policy_whose_get_actions_is_a_stub_acts_by_get_action(own):
    actions, _ = own.Expert(SPEC).to_core().get_actions(np.zeros((2, 1)))
    assert actions.tolist() == [[3], [3]]


def test_a_replay_buffer_must_give_every_column():
    class WithoutRewards(PathBuffer):
        def sample_transitions(self, batch_size):
            rows = super().sample_transitions(batch_size)
            return {key: column for key, column in rows.items() if "reward" not in key}

    env, trainer = corridor(), Trainer(None)
    trainer.setup(make("torch", "DDPG", env, replay_buffer=WithoutRewards(100)), env)
    with pytest.raises(ConfigError, match="the algorithm needs 'rewards' too"):
        trainer.train(1, 4)


def test_maml_needs_an_optimizer_and_a_batch_size(own):
    from garage_lite.compat.torch.algos.maml import MAML

    env, trainer = countdown(), Trainer(None)
    policy = own.policies.GaussianMLPPolicy(env.spec, ())
    values = own.values.GaussianMLPValueFunction(env.spec, ())
    inner = own.algos.VPG(env.spec, policy, values, LocalSampler(policy, env))
    with pytest.raises(ConfigError, match="MAML needs a meta_optimizer"):
        MAML(inner, env, policy)
    trainer.setup(make_maml("MAMLVPG", env, None), env)
    with pytest.raises(ConfigError, match="MAML needs train's batch_size"):
        trainer.train(1)


def test_pearl_checks_its_arguments(own):
    with pytest.raises(ConfigError, match="cannot be counted: pass num_test_tasks"):
        make_pearl(SetTaskSampler(Countdown, wrapper=countdown), num_test_tasks=None)
    with pytest.raises(ConfigError, match=r"module 'qf'.*vf"):
        own.algos.PEARL.get_env_spec(SPEC, 2, "qf")
