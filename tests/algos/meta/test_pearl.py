"""PEARL's maths on answers worked out by hand, its buffers, and its use through public names."""

import functools
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import garage_lite
from garage_lite import EnvSpec
from garage_lite.algos import PEARL, Minibatch
from garage_lite.algos.meta.original_pearl import OriginalPEARL
from garage_lite.core import ConfigError, StateError, set_seed, tree
from garage_lite.core.backend import backend_module
from garage_lite.envs import GymEnv, TaskDistribution
from garage_lite.experiment import LocalRunner, MetaEvaluator, adapt, load_policy, save_policy
from garage_lite.recipes import make_algorithm
from garage_lite.spaces import Box
from tests.algos.meta.helpers import POINT, TINY_PEARL, Target

SPEC = EnvSpec(Box(-9, 9, (1,)), Box(-1, 1, (1,)))
#: softplus of this is 1.
UNIT = math.log(math.e - 1)


class BoundedTarget(Target):
    action_space = Box(-2, 2, (1,))


def assign(network, **values):
    for name, variable in network.named_variables().items():
        if name in values:
            network.backend.assign(variable, np.reshape(np.float32(values[name]), variable.shape))


def linear_parts(backend_name):
    """The encoder gives N(reward, 1) for a transition, the policy tanh(N(z, 1)), and Q is z + a."""
    native, linear = backend_module(backend_name, "task_embeddings"), {"hidden_sizes": ()}
    seen = native.FixedLatentPolicy.spec_for(SPEC, 1)
    inner = backend_module(backend_name, "policies").TanhGaussianMLPPolicy(
        seen, adaptive_std=False, **linear
    )
    qf = backend_module(backend_name, "q_functions").ContinuousMLPQFunction
    critics, encoder = (
        [qf(seen, **linear), qf(seen, **linear)],
        native.ContextEncoder(SPEC, 1, **linear),
    )
    # Inputs are in the order of their names: latent, observation and then the action.
    assign(inner, output_kernel=[1, 0])
    for critic, bias in zip(critics, (0, 1), strict=True):
        assign(critic, output_kernel=[1, 0, 1], output_bias=bias)
    assign(encoder, output_kernel=[[0, 0], [0, 0], [1, 0]], output_bias=[0, UNIT])
    return SPEC, native.FixedLatentPolicy(SPEC, inner), critics, encoder


def context_with(rewards):
    zeros = np.zeros((*np.shape(rewards), 1), np.float32)
    parts = dict.fromkeys(("observations", "actions", "next_observations"), zeros)
    return {**parts, "rewards": np.float32(rewards)}


def one_transition_each():
    """Of two tasks, whose posteriors are N(2, 1/4) and N(0, 1/4), and latents 2.5 and 0."""
    zeros = np.zeros((2, 1, 1), np.float32)
    noise = {"latents": np.float32([[1], [0]]), "actions": zeros, "next_actions": zeros}
    return Minibatch(
        observations=zeros,
        actions=np.float32([[[0.5]], [[-1]]]),
        rewards=np.float32([[1], [3]]),
        discounts=np.float32([[0.5], [0]]),
        next_observations=zeros,
        noise=noise,
        extras={"context": context_with([[1, 2, 2, 3], [-1, 1, 0, 0]])},
    )


def log_prob_of_mode(z):
    return -0.5 * math.log(2 * math.pi) - math.log(1 - math.tanh(z) ** 2)


def test_the_posterior_is_the_product_of_the_transitions_gaussians(backend_name):
    *_, encoder = linear_parts(backend_name)
    # Rewards of 0 and 3 give N(0, 1) and N(3, 1/2), whose product is N(2, 1/3).
    slope = (math.log(math.exp(0.5) - 1) - UNIT) / 3
    assign(encoder, output_kernel=[[0, 0], [0, 0], [1, slope]])
    posterior = encoder(context_with([[0, 3], [3, 0]]))
    assert_allclose(encoder.backend.numpy(posterior.mean), [[2], [2]], rtol=1e-5)
    assert_allclose(encoder.backend.numpy(posterior.std) ** 2, [[1 / 3], [1 / 3]], rtol=1e-5)


def test_the_losses_are_those_worked_out_by_hand(backend_name):
    algo = PEARL(*linear_parts(backend_name), temperature=0.1, kl_weight=2.0)
    b = algo.backend
    batch = b.tensors(one_transition_each())
    soft_values = [z + math.tanh(z) - 0.1 * log_prob_of_mode(z) for z in (2.5, 0)]
    targets, values = np.array([1 + 0.5 * soft_values[0], 3]), np.array([3, -1])
    errors = np.mean((values - targets) ** 2) + np.mean((values + 1 - targets) ** 2)
    kl = np.mean([0.5 * (0.25 + mean**2 - 1 - math.log(0.25)) for mean in (2, 0)])
    loss = algo.critic_loss(batch)
    assert float(b.numpy(loss.metrics["KL"])) == pytest.approx(kl, rel=1e-5)
    assert float(b.numpy(loss.value)) == pytest.approx(errors + 2 * kl, rel=1e-4)
    rows = algo.conditioned(batch, b.tensor([[2.5], [0.0]]))
    assert float(b.numpy(algo.policy_loss(rows).value)) == pytest.approx(
        -np.mean(soft_values), 1e-4
    )


def test_the_encoder_learns_from_the_critics_values_and_the_prior_alone(backend_name):
    """Neither the targets nor the policy's loss may pass gradients to it."""
    settings = {"temperature": 0.1, "kl_weight": 2.0, "optimizer": "sgd", "lr": 0.01}
    algo = PEARL(*linear_parts(backend_name), **settings)
    algo.gradient_step(algo.backend.tensors(one_transition_each()))
    first_target = 1 + 0.5 * (2.5 + math.tanh(2.5) - 0.1 * log_prob_of_mode(2.5))
    errors = np.array([3 - first_target, -1 - 3])
    # The bias moves each posterior's mean, and so z and both critics, by as much as itself.
    gradient = 2 * errors.mean() + 2 * (errors + 1).mean() + 2.0 * np.mean([2, 0])
    bias = algo.backend.numpy(algo.encoder.output_bias)[0]
    assert bias == pytest.approx(-0.01 * gradient, rel=1e-3)


def original(backend_name, **settings):
    """As `linear_parts`, on vectors (observation, latent), and with V = 2 z."""
    native, linear = backend_module(backend_name, "task_embeddings"), {"hidden_sizes": ()}
    seen = EnvSpec(Box(-1, 1, (2,)), SPEC.action_space)
    skill = backend_module(backend_name, "policies").TanhGaussianMLPPolicy(
        seen, adaptive_std=False, **linear
    )
    qf = backend_module(backend_name, "q_functions").ContinuousMLPQFunction
    critic, values = qf(seen, **linear), qf(SPEC, **linear)
    assign(skill, output_kernel=[0, 1])
    assign(critic, output_kernel=[0, 1, 1], output_bias=0)
    assign(values, output_kernel=[0, 2], output_bias=0)
    policy, encoder = native.FixedLatentPolicy(SPEC, skill), linear_parts(backend_name)[-1]
    return OriginalPEARL(SPEC, policy, [critic], encoder, values, temperature=0.1, **settings)


def test_the_original_losses_are_those_worked_out_by_hand(backend_name):
    algo = original(backend_name, mean_penalty=0.5, log_std_penalty=3.0, pre_tanh_penalty=0.25)
    b = algo.backend
    rows = algo.conditioned(b.tensors(one_transition_each()), b.tensor([[2.5], [0.0]]))
    assert_allclose(b.numpy(algo.targets(rows)), [1 + 0.5 * 5, 3], rtol=1e-6)
    soft_values = np.array([z + math.tanh(z) - 0.1 * log_prob_of_mode(z) for z in (2.5, 0)])
    value_loss = np.mean((soft_values - [5, 0]) ** 2)
    assert float(b.numpy(algo.value_network_loss(rows))) == pytest.approx(value_loss, rel=1e-4)
    policy_loss = -soft_values.mean() + (0.5 + 0.25) * 2.5**2 / 2
    assert float(b.numpy(algo.policy_loss(rows).value)) == pytest.approx(policy_loss, abs=1e-4)
    assign(algo.policy.skill, log_std=-2)
    with_penalty = float(b.numpy(algo.policy_loss(rows).value))
    algo.log_std_penalty = 0.0
    assert with_penalty - float(b.numpy(algo.policy_loss(rows).value)) == pytest.approx(12, 1e-4)


def test_each_of_the_original_networks_moves_at_its_own_rate(backend_name):
    rates = {"policy_lr": 0.01, "value_lr": 0.02, "encoder_lr": 0.03, "value_network_lr": 0.04}
    algo = original(backend_name, tau=0.25, **rates)
    algo.gradient_step(algo.backend.tensors(one_transition_each()))
    moved = algo.policy.skill, *algo.critics, algo.encoder, algo.value_network
    biases = [algo.backend.numpy(n.output_bias)[0] for n in (*moved, algo.target_value_network)]
    assert_allclose(np.abs(biases), [*rates.values(), 0.25 * 0.04], rtol=1e-3)  # Adam's first step.


def tiny(backend_name, env=BoundedTarget, **config):
    small = {"hidden_sizes": (16,), "encoder_hidden_sizes": (16,), "compile": False}
    config = {**TINY_PEARL, **small, **config}
    return make_algorithm("pearl", GymEnv(env).spec, backend=backend_name, config=config)


def paying(*offsets):
    return [(0.0, 0.0, float(offset)) for offset in offsets]


@pytest.mark.torch
def test_a_minibatch_pairs_each_tasks_transitions_with_its_own_context():
    algo = tiny("torch", reward_scale=10.0, meta_batch_size=2)
    tasks = TaskDistribution(BoundedTarget, test_tasks=paying(9), train_tasks=paying(1, 2, 3))
    with algo.make_sampler(tasks) as sampler:
        algo.learn(sampler)
        assert set(algo.sample(20).rewards.ravel()) == {10, 20}
        algo.learn(sampler)
    batch = algo.sample(20)
    assert set(batch.rewards.ravel()) == {10, 20, 30}
    assert_array_equal(batch.rewards[..., :4], 10 * batch.extras["context"]["rewards"])
    assert (np.ptp(batch.rewards, axis=-1) == 0).all()
    assert [len(algo.buffers.replay_buffer(task)) for task in range(3)] == [16, 8, 8]


@pytest.mark.torch
def test_the_context_is_the_latest_episodes_from_the_prior():
    class Counting(BoundedTarget):
        n_steps = 0

        def step(self, action):
            self.n_steps += 1
            return np.zeros(1, np.float32), float(self.n_steps), True, False, {}

    algo = tiny("torch", meta_batch_size=1)
    with algo.make_sampler(TaskDistribution(Counting, test_tasks=0, train_tasks=1)) as sampler:
        algo.learn(sampler)
        algo.learn(sampler)
        assert [score.value for score in sampler.take_scores()] == [5, 6, 7, 8, 13, 14, 15, 16]
    batch = algo.sample(30)
    assert set(batch.extras["context"]["rewards"].ravel()) == {9, 10, 11, 12}
    assert set(batch.rewards.ravel()) == set(range(1, 17))


@pytest.mark.torch
def test_a_task_that_is_listed_twice_has_one_buffer_and_loses_nothing():
    algo = tiny("torch")
    with algo.make_sampler(TaskDistribution(BoundedTarget, train_tasks=paying(1, 1))) as sampler:
        algo.learn(sampler)
        algo.learn(sampler)
    assert algo.buffers.visited == [0]
    assert len(algo.buffers.replay_buffer(0)) == sampler.total_env_steps == 16


@pytest.mark.torch
def test_other_training_tasks_drop_the_transitions_of_those_that_are_gone():
    algo = tiny("torch")
    with algo.make_sampler(TaskDistribution(BoundedTarget, train_tasks=paying(1, 2))) as sampler:
        algo.learn(sampler)
    with (
        algo.make_sampler(TaskDistribution(BoundedTarget, train_tasks=paying(2, 3))) as sampler,
        pytest.warns(UserWarning, match="training tasks have changed"),
    ):
        algo.learn(sampler)
    assert set(algo.sample(20).rewards.ravel()) == {2, 3}
    assert len(algo.buffers.replay_buffer(0)) == 16


def test_it_adapts_from_the_test_tasks_own_episodes_alone(backend_name, tmp_path):
    """The linear networks act tanh(mean reward so far), and the tasks pay 1 and -2."""

    class Paying(Target):
        observation_space, action_space = SPEC.observation_space, SPEC.action_space

        def step(self, action):
            played.append(float(action[0]))
            return super().step(action)

    played = []
    algo = PEARL(*linear_parts(backend_name), rollouts_per_meta_task=3, prior_episodes=1)
    before = algo.get_state()
    save_policy(algo, file := tmp_path / "meta.safetensors")
    for source in (algo, file):
        for offset in (1, -2):
            played.clear()
            policy = adapt(source, Paying(0, 0, offset))
            assert len(played) == 3
            for each in (policy, policy.to_backend("np")):
                action, _ = each.get_action(np.zeros(1), deterministic=True)
                assert_allclose(action, [math.tanh(offset)], rtol=1e-5)
    played.clear()
    tasks = [functools.partial(Paying, 0, 0, offset) for offset in (1, -2)]
    pre, post = MetaEvaluator(tasks, n_episodes=1, deterministic=True).evaluate(algo)
    assert (pre.tolist(), post.tolist()) == ([[1], [-2]], [[1], [-2]])
    assert_allclose(played[-2:], np.tanh([1, -2]), rtol=1e-5)
    assert tree.equal(algo.get_state(), before)
    assert load_policy(file, "np").get_action(np.zeros(1), deterministic=True)[0] == 0


@pytest.mark.torch
def test_it_learns_to_infer_the_task_and_its_policy_file_holds_no_transitions(tmp_path):
    set_seed(1)
    settings = {"gradient_steps": 60, "prior_episodes": 8, "lr": 0.01, "kl_weight": 0.01}
    algo = tiny("torch", compile=None, temperature=0.3, rollouts_per_meta_task=4, **settings)
    runner = LocalRunner(tmp_path, console=False)
    runner.setup(algo, TaskDistribution(BoundedTarget, test_tasks=0))
    runner.train(12, 24)
    for target in (-1, 1):
        policy = adapt(tmp_path, BoundedTarget(target))
        action, _ = policy.get_action(np.zeros(1), deterministic=True)
        assert action[0] == pytest.approx(target, abs=0.35)
    assert b"replay" not in (tmp_path / "policy.safetensors").read_bytes()


@pytest.mark.torch
def test_a_run_by_name_resumes_exactly_with_workers(tmp_path):
    config = {**TINY_PEARL, "prior_episodes": 1, "extra_episodes": 1, "eval_episodes": 0}
    config |= {"train_tasks": 3, "sees_next_observations": True, "normalize_obs": True}
    config |= {"sampler": "multiprocessing", "n_workers": 2}

    def train(out, steps):
        options = {"seed": 1, "out": tmp_path / out, "console": False, "backend": "torch"}
        return garage_lite.train("pearl", POINT, steps=steps, config=config, **options)

    whole, _ = train("whole", 320), train("half", 160)
    resumed = garage_lite.resume(tmp_path / "half", steps=320, console=False)
    assert tree.equal(resumed.algo.encoder.get_state(), whole.algo.encoder.get_state())
    assert_array_equal(resumed.policy.get_param_values(), whole.policy.get_param_values())


@pytest.mark.torch
def test_a_new_run_takes_the_encoder_from_a_run_without_snapshots(tmp_path):
    config = {**TINY_PEARL, "hidden_sizes": (8,), "sees_next_observations": True}
    config |= {"snapshot_mode": "none", "eval_episodes": 0}
    options = {"out": tmp_path, "console": False, "backend": "torch"}
    first = garage_lite.train("pearl", POINT, steps=1, config=config, **options).algo
    second = make_algorithm("pearl", first.env_spec, config={"init_from": tmp_path})
    assert_array_equal(second.encoder.get_param_values(), first.encoder.get_param_values())


@pytest.mark.torch
def test_an_array_in_a_state_is_never_unpickled_as_its_tasks():
    """Anyone's policy file may hold arrays."""
    algo = tiny("torch")
    state = algo.state_for_adapting()
    state["buffers"]["tasks"] = np.frombuffer(pickle.dumps([1]), np.uint8)
    with pytest.raises(StateError, match="damaged"):
        algo.set_state(state)
    assert algo.buffers.tasks == []


@pytest.mark.torch
def test_mistakes_in_building_it_are_named():
    spec, policy, critics, encoder = linear_parts("torch")
    with pytest.raises(ConfigError, match=r"FixedLatentPolicy\.spec_for"):
        type(policy)(spec, type(policy.skill)(spec))
    with pytest.raises(ConfigError, match=r"FixedLatentPolicy\.spec_for"):
        PEARL(spec, policy, [type(critics[0])(spec)], encoder)
    with pytest.raises(ConfigError, match="latent_size is 2"):
        PEARL(spec, policy, critics, type(encoder)(spec, 2))
    with pytest.raises(ConfigError, match="separate"):
        PEARL(spec, policy, critics[:1] * 2, encoder)
    with pytest.raises(ConfigError, match="envs_per_task must be 1"):
        PEARL(spec, policy, critics, encoder, envs_per_task=2)
    with pytest.raises(ConfigError, match="the skill takes"):
        policy.with_latent([1, 2])
