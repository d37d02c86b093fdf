"""Subclasses as researchers write them, and the settings that they ask for, on known answers."""

import math
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from garage_lite import EnvSpec, spaces
from garage_lite.algos import A2C, PPO, SAC, TD3, TRPO, VPG, Loss
from garage_lite.core import ConfigError, Schedule, configurable
from tests.algos.off_policy import helpers as off
from tests.algos.on_policy.helpers import coin, episode, identity_baseline, learned, make
from tests.components.helpers import class_of
from tests.replay_buffer import helpers as replay

ONE_STEP = episode([1], observations=[1, 0])
REPLAYED = replay.episode([1], actions=[[1.0]])


def moves(network, update):
    before = network.get_param_values()
    update()
    return network.get_param_values() - before


# Hooks.


@pytest.mark.parametrize("cls", [VPG, A2C, TRPO, PPO])
def test_an_on_policy_subclass_replaces_each_loss(backend, cls):
    class Mine(cls):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)

        def policy_loss(self, distribution, batch):
            return backend.mean(distribution.log_prob(batch.actions) * batch.extras["sign"])

        def value_loss(self, values, batch):
            return Loss(backend.mean(values) * 7, {"Mine": 3.0})

        def prepare(self, steps):
            return super().prepare(steps).with_extras(sign=-np.ones(steps.rewards.shape))

    metrics = learned(make(Mine, coin(backend), identity_baseline(backend)), ONE_STEP)
    assert metrics["Loss" if cls is TRPO else "PolicyLoss"] == pytest.approx(-math.log(0.25))
    assert (metrics["ValueLoss"], metrics["Mine"]) == pytest.approx((7, 3))


def test_extras_of_another_shape_are_refused(backend):
    samples = make(PPO, coin(backend)).prepare(episode([1, 2]))
    with pytest.raises(ConfigError, match=r"bonus has the shape \(2,\).*\(time, env"):
        samples.with_extras(bonus=np.ones(2))


@pytest.mark.parametrize("name", ["DQN", "DDPG", "TD3", "SAC"])
def test_a_bare_value_loss_still_sets_priorities(backend, name):
    algo = off.blank(backend, name, prioritized=True, priority_alpha=1.0, min_buffer_size=2)
    algo.targets = lambda batch: batch.rewards
    algo.value_loss = lambda values, targets, batch: backend.mean(backend.abs(values - targets))
    actions = None if name == "DQN" else [[0.0], [0.0]]
    algo.learn(replay.episode([1, 3], actions=actions))
    assert_allclose(algo.buffer.probabilities(), [0.25, 0.75], rtol=1e-5)


def test_a_loss_without_td_errors_is_refused_under_prioritised_replay(backend):
    algo = off.blank(backend, "DQN", prioritized=True)
    algo.loss = lambda batch: backend.mean(algo.predictions(batch))
    with pytest.raises(ConfigError, match="needs the TD errors"):
        algo.learn(replay.episode([1]))


def test_a_compiled_hook_follows_attributes_and_schedules(backend):
    traces = []

    @configurable
    class Mine(A2C):
        extra: Schedule = 0.0

        def policy_loss(self, distribution, batch):
            traces.append(1)
            loss = super().policy_loss(distribution, batch)
            return Loss(loss, {"Plain": loss * 0 + self.plain, "Extra": self.scheduled("extra")})

    algo = make(Mine, coin(backend), compile=None, extra={"start": 4, "end": 0})
    algo.plain = algo.n_updates = 0
    for progress in (0, 0, 0, 0):
        learned(algo, ONE_STEP, progress)
    n_traces = len(traces)
    algo.n_updates, algo.lr = 1, 0.5
    assert learned(algo, ONE_STEP, 0.25)["Extra"] == 3
    assert len(traces) == n_traces
    algo.plain = 2
    assert learned(algo, ONE_STEP)["Plain"] == 2


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda algo, loss: algo.record_metrics({"Mine": loss}), r"Return Loss\(value, metrics\)"),
        (lambda algo, loss: algo.scheduled("clip"), "Unknown schedule 'clip'.*'clip_range'"),
        (lambda algo, loss: loss * algo.backend.tensor([1.0, 2.0]), "must be one number"),
    ],
)
def test_misuse_in_a_compiled_hook_is_refused(backend, misuse, message):
    class Mine(PPO):
        def policy_loss(self, distribution, batch):
            return misuse(self, super().policy_loss(distribution, batch).value)

    with pytest.raises(ConfigError, match=message):
        learned(make(Mine, coin(backend)), ONE_STEP)


@pytest.mark.torch
def test_a_users_module_in_a_hook_runs_its_python_at_every_step():
    import torch

    from garage_lite.core import get_backend

    class Late(torch.nn.Module):
        n_calls = 0

        def forward(self, x):
            self.n_calls += 1
            return x * 0 + (self.n_calls > 5)

    algo = make(A2C, coin(get_backend("torch")), compile=None)
    algo.late = Late()
    algo.policy_loss = lambda distribution, batch: algo.late(distribution.entropy().mean())
    assert [learned(algo, ONE_STEP)["PolicyLoss"] for _ in range(7)] == [0] * 5 + [1] * 2


def with_entropy_weight(read):
    class Mine(A2C):
        def policy_loss(self, distribution, batch):
            return self.backend.mean(distribution.entropy()) * 0 + read(self)

    return Mine


@pytest.mark.parametrize(
    ("make_holder", "get", "put"),
    [
        (dict, lambda h: h["x"], lambda h, x: h.update(x=x)),
        (lambda: [0], lambda h: h[-1], list.append),
        (lambda: np.zeros(1), lambda h: float(h[0]), np.ndarray.fill),
        (types.SimpleNamespace, lambda h: h.x, lambda h, x: setattr(h, "x", x)),
    ],
    ids=["dict", "list", "array", "object"],
)
def test_a_compiled_hook_follows_a_change_inside_an_attribute(backend, make_holder, get, put):
    algo = make(with_entropy_weight(lambda algo: get(algo.holder)), coin(backend), compile=None)
    algo.holder, losses, values = make_holder(), [], [1.0] * 4 + [2.0]
    for value in values:
        put(algo.holder, value)
        losses.append(learned(algo, ONE_STEP)["PolicyLoss"])
    assert losses == values


def count(algo):
    algo.n_calls += 1
    return float(algo.n_calls > 5)


def draw(algo):
    return float(algo.dice.random() > 0.9)  # With the seed 0, only the sixth number is.


@pytest.mark.parametrize("read", [count, draw])
def test_a_side_effect_of_a_compiled_hook_is_obeyed_or_refused(backend, read):
    algo = make(with_entropy_weight(read), coin(backend), compile=None)
    algo.n_calls, algo.dice = 0, np.random.default_rng(0)
    if backend.name == "torch":
        assert [learned(algo, ONE_STEP)["PolicyLoss"] for _ in range(6)] == [0] * 5 + [1]
        algo.compile = True
    with pytest.raises(ConfigError, match=r"(n_calls is assigned|dice changes) in a compiled"):
        learned(algo, ONE_STEP)


def with_head(cls, hook, backend):
    class Mine(cls):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.head = backend.scalar(1.0)

        def trained_networks(self):
            return [*super().trained_networks(), self.head]

    setattr(Mine, hook, lambda self, *args: Loss.of(getattr(cls, hook)(self, *args)) + self.head())
    return Mine


@pytest.mark.parametrize(("cls", "hook"), [(PPO, "loss"), (VPG, "loss"), (VPG, "value_loss")])
def test_an_on_policy_loss_trains_a_network_that_a_subclass_lists(backend, cls, hook):
    settings = {"optimizer": "sgd", "lr": 0.25, "value_lr": 0.25, "max_grad_norm": None}
    parts = coin(backend), identity_baseline(backend)
    algo = make(with_head(cls, hook, backend), *parts, **settings)
    algo.learn(ONE_STEP)
    assert float(backend.numpy(algo.head())) == 0.75


@pytest.mark.parametrize(
    ("name", "hook"), [("DQN", "loss"), ("SAC", "critic_loss"), ("DDPG", "policy_loss")]
)
def test_an_off_policy_loss_trains_a_network_that_a_subclass_lists(backend, name, hook):
    plain = off.blank(backend, name, optimizer="sgd", lr=0.25, max_grad_norm=None)
    algo = with_head(type(plain), hook, backend)(**plain.arguments())
    algo.learn(replay.episode([1], actions=[0]) if name == "DQN" else REPLAYED)
    assert float(backend.numpy(algo.head())) == 0.75


def test_trpo_refuses_a_network_that_its_step_would_not_move(backend):
    with pytest.raises(ConfigError, match=r"cannot train the \w+ in trained_networks"):
        make(with_head(TRPO, "loss", backend), coin(backend))


def test_an_assignment_that_would_do_nothing_is_reported(backend):
    algo = make(PPO, coin(backend))
    with pytest.warns(UserWarning, match="gamma is no setting of PPO.*Assign discount"):
        algo.gamma = 0.5
    with pytest.warns(UserWarning, match="batch_size is no setting.*belongs to the run"):
        algo.batch_size = 8
    with pytest.warns(UserWarning, match="normalize_obs is no setting.*belongs to the networks"):
        algo.normalize_obs = True
    with pytest.warns(UserWarning, match="lr will have no effect, since PPO steps it"):
        algo.optimizer.lr = 0.1
    with pytest.raises(ConfigError, match=r"learning_rate is a method.*Assign lr"):
        algo.learning_rate = 0.1
    algo.entropy_weight = backend.tensor(0.25) if backend.name == "torch" else np.array(0.25)
    assert algo.entropy_weight == 0.25


def test_an_override_of_a_former_private_method_is_refused(backend):
    class Old(PPO):
        def _loss(self, batch, clip_range):
            return super()._loss(batch, clip_range)

    with pytest.raises(ConfigError, match=r"Old overrides _loss.*Override loss"):
        make(Old, coin(backend))


def test_a_subclass_may_keep_its_own_attribute_called_optimizer(backend):
    class Mine(TRPO):
        def __post_init__(self):
            super().__post_init__()
            self.optimizer = backend.optimizer(backend.scalar(1.0), kind="sgd")

    algo = make(Mine, coin(backend), identity_baseline(backend))
    assert (algo.optimizer.kind, algo.settings()["optimizer"]) == ("sgd", "adam")
    with pytest.raises(ConfigError, match="optimizer must be one of"):
        make(TRPO, coin(backend)).optimizer = algo.optimizer


# Settings.


@pytest.mark.parametrize("cls", [VPG, A2C, PPO])
def test_the_policy_and_the_baseline_step_at_their_own_rates(backend, cls):
    """Adam's first step moves each weight that has a gradient by its rate."""
    algo = make(cls, coin(backend), identity_baseline(backend), policy_lr=0.1, value_lr=0.01)
    before = [each.get_param_values() for each in (algo.policy, algo.baseline)]
    learned(algo, episode([5], observations=[1, 0]))
    for network, start, rate in zip((algo.policy, algo.baseline), before, (0.1, 0.01), strict=True):
        assert_allclose(np.abs(network.get_param_values() - start), rate, rtol=1e-3)


@pytest.mark.parametrize("name", off.CONTINUOUS)
def test_the_actor_and_the_critics_step_at_their_own_rates(backend, name):
    critics = [{"kernel": [[1], [2]]}] * 2
    algo = off.actor_critic(backend, name, critics=critics, policy_lr=0.1, value_lr=0.01)
    algo.policy_delay = 1
    critic_moves = []
    update = lambda: critic_moves.append(moves(algo.critics[-1], lambda: algo.learn(REPLAYED)))  # noqa: E731
    assert np.abs(moves(algo.policy, update)).max() == pytest.approx(0.1, rel=1e-3)
    assert np.abs(critic_moves).max() == pytest.approx(0.01, rel=1e-3)


def test_sgd_with_weight_decay_on_a_known_gradient(backend):
    """Q = s + 2a is 2 and its target 1 + 0.9 * 1, so the bias has the gradient 2 * 0.1."""
    settings = {"optimizer": "sgd", "weight_decay": 0.5, "value_lr": 0.1}
    algo = off.actor_critic(backend, "DDPG", critics=[{"kernel": [[1], [2]]}], **settings)
    expected = -0.1 * (np.array([0, 0.2, 0.2]) + 0.5 * np.array([1, 2, 0]))
    assert_allclose(moves(algo.qf, lambda: algo.learn(REPLAYED)), expected, atol=1e-6)


def test_reward_scale_multiplies_the_rewards(backend):
    samples = make(PPO, coin(backend), reward_scale=3, discount=0.5, gae_lambda=1).prepare(
        episode([1, 2])
    )
    assert_allclose(samples.returns, [6, 6])
    algo = off.blank(backend, "DDPG", reward_scale=3)
    assert off.metrics_after(algo, REPLAYED)["CriticLoss"] == pytest.approx(9)


@pytest.mark.parametrize("name", off.CONTINUOUS)
def test_the_target_takes_the_least_of_n_critics(backend, name):
    own = {"temperature": 1e-12, "learn_temperature": False} if name == "SAC" else {}
    algo = off.actor_critic(backend, name, n_critics=4, **own)
    for target, value in zip(algo.target_critics, [5, 4, -10, 3], strict=True):
        off.assign(target, output_bias=value)
    assert off.metrics_after(algo, REPLAYED)["CriticLoss"] == pytest.approx(4 * (1 - 9) ** 2)


def test_further_critics_get_weights_of_their_own(backend):
    def critic():
        return class_of(backend, "ContinuousMLPQFunction")(off.BOX_SPEC, hidden_sizes=(3,))

    policy = class_of(backend, "DeterministicMLPPolicy")(off.BOX_SPEC)
    algo = TD3(off.BOX_SPEC, policy, critic(), None, n_critics=3)
    assert len({each.get_param_values().tobytes() for each in algo.critics}) == 3
    assert len(TD3(off.BOX_SPEC, policy, critic(), [critic(), critic()]).critics) == 3
    assert len(TD3(off.BOX_SPEC, policy, critic(), None).critics) == 1
    with pytest.raises(ConfigError, match="pass None as qf2"):
        TD3(off.BOX_SPEC, policy, critic(), critic(), n_critics=1)
    with pytest.raises(ConfigError, match="n_critics cannot change"):
        algo.n_critics = 4


def test_clip_fraction_counts_the_ratios_outside_the_range(backend):
    algo = make(PPO, coin(backend), lr=0.0, clip_range=0.2)
    samples = algo.prepare(episode([1] * 4))
    ratios = np.array([0.7, 0.9, 1.1, 1.3], np.float32)
    algo.update(samples._replace(log_probs=samples.log_probs - np.log(ratios)))
    assert algo.take_metrics()["ClipFraction"] == 0.5


@pytest.mark.parametrize(("target_kl", "n_passes"), [(None, 6), (1e-4, 1), (0.01, 2), (9.0, 6)])
def test_target_kl_ends_the_passes(backend, target_kl, n_passes):
    """Each pass moves the logits 0.1 apart. mean(r - 1 - log r) is then 0.003, and then 0.011."""
    algo = make(PPO, coin(backend), lr=0.05, clip_range=9, update_epochs=6, target_kl=target_kl)
    learned(algo, episode([1]))
    assert algo.optimizer.steps == n_passes


@pytest.mark.torch
def test_the_actor_does_not_train_an_encoder_that_it_shares_with_a_critic():
    import torch

    from garage_lite.torch.policies import TanhGaussianMLPPolicy
    from garage_lite.torch.q_functions import ContinuousMLPQFunction

    class WithAction(torch.nn.Sequential):
        def forward(self, observations, actions):
            return torch.cat([self[0](observations), actions], 1)

    encoder, spec = torch.nn.Linear(1, 2), off.BOX_SPEC
    policy = TanhGaussianMLPPolicy(spec, network=encoder)
    critic = ContinuousMLPQFunction(spec, network=WithAction(encoder))
    algo = SAC(spec, policy, critic, None, **off.ONE_UPDATE, policy_lr=0.1)
    assert not moves(critic, lambda: algo.learn(REPLAYED)).any()
    assert moves(policy, lambda: algo.learn(REPLAYED)).any()
    with pytest.raises(ConfigError, match="would not share its layers"):
        SAC(spec, policy, critic, None, n_critics=2)


@pytest.mark.torch
def test_a_rate_that_an_optimizer_would_not_follow_is_reported():
    import torch

    from garage_lite.core import get_backend

    b, fixed = get_backend("torch"), lambda variables: torch.optim.SGD(variables, lr=0.1)
    with pytest.warns(UserWarning, match="lr will have no effect"):
        algo = make(PPO, coin(b), optimizer=fixed, lr=0.5)
    with pytest.raises(ConfigError, match="lr would have no effect"):
        algo.lr = 0.2
    with pytest.warns(UserWarning, match=r"lr \(0.3\) will have no effect"):
        algo.optimizer = b.optimizer(algo.policy, lr=0.3)


# Assigning them.


def test_a_refused_assignment_changes_nothing(backend):
    algo = off.blank(backend, "DQN", min_buffer_size=50)
    for name, value, message in [
        ("discount", 2, "discount must be a number from 0 to 1"),
        ("buffer_size", 10, "learning would never start"),
        ("optimizer", "adma", "optimizer must be one of"),
        ("env_spec", EnvSpec(replay.SCALAR, spaces.Discrete(3)), "env_spec cannot change"),
        ("qf", algo.target_qf, "must be the one that its policy uses"),
    ]:
        before = algo.arguments()
        with pytest.raises(ConfigError, match=message):
            setattr(algo, name, value)
        assert algo.arguments() == before


def test_trpo_without_a_value_network_refuses_an_optimizer(backend):
    with pytest.raises(ConfigError, match="for a value network"):
        make(TRPO, coin(backend), optimizer="sgd")
    with pytest.raises(ConfigError, match="no network that sgd could train"):
        make(TRPO, coin(backend)).optimizer = "sgd"


def test_an_assigned_temperature_is_the_one_in_use(backend):
    algo = off.blank(backend, "SAC")
    algo.learn(REPLAYED)
    algo.take_metrics()
    algo.temperature = 0.25
    assert off.metrics_after(algo, REPLAYED)["Temperature"] == pytest.approx(0.25)


def test_a_longer_target_period_goes_on_copying(backend):
    algo = off.blank(backend, "DQN", target_update_every=1, lr=0.1)
    algo.learn(replay.episode([1] * 9))
    algo.target_update_every = 5
    algo.learn(replay.episode([1] * 5))
    at_step_14 = algo.qf.get_param_values()
    algo.learn(replay.episode([1] * 2))
    assert_array_equal(algo.target_qf.get_param_values(), at_step_14)


def test_an_assigned_network_is_the_one_that_learns(backend):
    algo = off.blank(backend, "DDPG", lr=0.1)
    algo.learn(REPLAYED)
    old, algo.qf = algo.qf, algo.qf.clone()
    assert not moves(old, lambda: algo.learn(REPLAYED)).any()
    assert moves(algo.qf, lambda: algo.learn(REPLAYED)).any()


def test_a_divided_loss_keeps_its_metrics():
    assert Loss(3.0).logged_as("Cost") / 2 == Loss(1.5, {"Cost": 3.0})
