"""A snapshot keeps all that an algorithm holds, and resuming does not undo its user's changes."""

import collections
import copy
import pickle
import threading

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from garage_lite.algos import A2C, CEM, PPO
from garage_lite.core import Configurable, StateError, Stateful, configurable, new_generator
from garage_lite.core.backend import backend_module
from garage_lite.experiment import LocalRunner
from garage_lite.np.baselines import LinearFeatureBaseline
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.recipes import ALGORITHMS, make_algorithm
from garage_lite.replay_buffer import ReplayBuffer
from garage_lite.spaces import Box
from garage_lite.testing import NoiseEnv
from tests.algos.multi_task.helpers import with_tasks
from tests.experiment.helpers import (
    Crash,
    Drifter,
    assert_same_run,
    crash_at,
    resume,
    set_up,
    train,
    train_and_crash,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
both_ways = pytest.mark.parametrize("is_set_up", [False, True], ids=["cold", "after setup"])


def restored(folder, make, is_set_up, **options):
    runner = set_up(folder, make, **options) if is_set_up else LocalRunner(console=False)
    runner.restore(folder)
    return runner


def resumes_exactly(tmp_path, make, is_set_up, change=None, **options):
    """`change` is called on the algorithm after the first epoch. Gives the resumed algorithm."""

    def callback(runner):
        if change and runner.epoch == 1:
            change(runner.algo)

    whole, broken = tmp_path / "whole", tmp_path / "broken"
    train(whole, make, callbacks=[callback], **options)
    first = set_up(broken, make, gap=2, callbacks=[callback, crash_at(3)], **options)
    with pytest.raises(Crash):
        first.train(6, 30)
    runner = restored(broken, make, is_set_up, **options)
    runner.resume()
    assert_same_run(broken, whole)
    return runner.algo


def ppo(backend, spec, cls=PPO, network=None, **settings):
    policies, baselines = (backend_module(backend, name) for name in ("policies", "baselines"))
    policy = policies.CategoricalMLPPolicy(spec, hidden_sizes=(4,), network=network)
    baseline = baselines.ContinuousMLPBaseline(spec, hidden_sizes=(4,))
    defaults = {"update_epochs": 1, "minibatch_size": 15, "lr": 0.01, "compile": False}
    return cls(spec, policy, baseline, **defaults | settings)


# Without a framework.


class Wandering(CEM):
    """A subclass with a constructor of its own, and one of each kind of attribute."""

    def __init__(self, *args, pull=0.1, **kwargs):
        super().__init__(*args, population_size=2, **kwargs)
        self.pull, self._n_calls, self.rng = pull, 0, new_generator()
        self.recent, self.buffer = collections.deque(maxlen=2), ReplayBuffer(self.env_spec, 9)

    def tell(self, candidates, returns):
        super().tell(candidates, returns)
        self._n_calls += 1
        self.recent.append(self.rng.normal())
        self.past = [*getattr(self, "past", []), self.policy.clone()]  # Made in mid-run.
        oldest = self.past[0].get_param_values()
        self.mean = self.mean + self.pull * (oldest + sum(self.recent) + self._n_calls)


def wandering(spec, **settings):
    return Wandering(spec, CategoricalMLPPolicy(spec, hidden_sizes=(4,)), **settings)


class PartlyNamed(Drifter, Stateful):
    state_fields = ("momentum",)


@configurable
class PartlyNamedWithArguments(Configurable):
    spec: object
    state_fields = ("policy",)
    train, update = Drifter.train, Drifter.update

    def __post_init__(self):
        Drifter.__init__(self, self.spec)


class Friend(Stateful):
    state_fields = ("count",)

    def __init__(self):
        self.count = 0


class HoldingEachOther(Drifter):
    def __init__(self, spec):
        super().__init__(spec)
        self.first, self.second = Friend(), Friend()
        self.first.other, self.second.other = self.second, self.first

    def update(self, steps):
        self.first.other.count += 1
        self.second.other.other.count += 1
        self.momentum += self.second.count
        super().update(steps)


@both_ways
@pytest.mark.parametrize(
    "make",
    [wandering, PartlyNamed, lambda spec: PartlyNamedWithArguments(spec=spec), HoldingEachOther],
)
def test_unnamed_attributes_are_kept(tmp_path, make, is_set_up):
    resumes_exactly(tmp_path, make, is_set_up)


@pytest.mark.parametrize(
    "make_copy", [copy.deepcopy, lambda algo: pickle.loads(cloudpickle.dumps(algo))]
)
def test_a_copy_of_a_subclass_has_its_attributes(tmp_path, make_copy):
    algo = train(tmp_path, wandering).algo
    algo.elite_fraction = 0.5
    twin = make_copy(algo)
    assert (twin.elite_fraction, twin.recent, len(twin.past)) == (0.5, algo.recent, len(algo.past))
    assert twin.past[0] is not algo.past[0]
    assert_array_equal(twin.past[0].get_param_values(), algo.past[0].get_param_values())


def test_the_state_of_a_built_in_algorithm_is_all_named(backend_name):
    for name, recipe in ALGORITHMS.items():
        env = "CartPole-v1" if name in ("dqn", "rainbow", "qrdqn") else "Pendulum-v1"
        env = NoiseEnv(Box(-1, 1, (3,)), Box(-1, 1, (1,))) if recipe.trains_teams else env
        env, config = with_tasks(name, env)
        algo = make_algorithm(name, env.spec, backend=backend_name, config=config)
        assert "unnamed" not in algo.get_state(), recipe


class Hoarding(Drifter):
    def __init__(self, spec):
        super().__init__(spec)
        self.numbers = [1 / 3] * 5_500_000
        self.transitions = [(np.zeros(1), 0.5, {"done": False}) for _ in range(20_000)]


class HoardingByName(Hoarding):
    def get_state(self):
        return {"numbers": self.numbers, "transitions": self.transitions}

    def set_state(self, state):
        vars(self).update(state)


@pytest.mark.parametrize("make", [Hoarding, HoardingByName])
def test_lists_of_millions_of_items_are_kept(tmp_path, make):
    runner = set_up(tmp_path, make)
    runner.algo.numbers[-1], runner.algo.transitions[-1][0][0] = 7.0, 8.0
    runner.save()
    algo = restored(tmp_path, make, True).algo
    assert (len(algo.numbers), algo.numbers[-1], algo.transitions[-1][0][0]) == (5_500_000, 7, 8)


def test_a_transient_attribute_is_left_to_the_constructor(tmp_path):
    class Locking(Wandering):
        transient_fields = ("lock",)

        def __init__(self, spec):
            super().__init__(spec, CategoricalMLPPolicy(spec, hidden_sizes=(4,)))
            self.lock = threading.Lock()

    assert not resumes_exactly(tmp_path, Locking, False).lock.locked()


@both_ways
def test_an_assigned_setting_survives_two_resumes(tmp_path, is_set_up):
    def change(algo):
        algo.extra_std, algo.pull = 2.0, 0.3

    resumes_exactly(tmp_path, wandering, is_set_up, change)
    algo = restored(tmp_path / "broken", wandering, True).algo
    assert (algo.extra_std, algo.pull) == (2.0, 0.3)


def test_a_setting_that_setup_changes_wins_over_the_snapshot(tmp_path):
    train(tmp_path, wandering, callbacks=[lambda runner: setattr(runner.algo, "extra_std", 2.0)])
    runner = restored(tmp_path, lambda spec: wandering(spec, pull=0.7, extra_std=3.0), True)
    assert (runner.algo.pull, runner.algo.extra_std) == (0.7, 3.0)
    assert runner.algo.recent


def test_an_edited_constant_is_reported_and_edited_code_takes_effect(tmp_path):
    class Edited(Drifter):
        def __init__(self, spec):
            super().__init__(spec)
            self.weight = 2.0 if is_edited else 1.0
            self.shape = (lambda x: 2 * x) if is_edited else (lambda x: x)

    is_edited = False
    train(tmp_path, Edited)
    is_edited = True
    with pytest.warns(UserWarning, match=r"Edited\.weight is now built as 2\.0.*after runner"):
        algo = restored(tmp_path, Edited, True).algo
    assert (algo.weight, algo.shape(3)) == (1.0, 6)


def test_a_renamed_subclass_goes_on_with_a_warning(tmp_path):
    renamed = type("Roaming", (CEM,), {})
    train(tmp_path, wandering)
    with pytest.warns(UserWarning, match="of a Wandering run, and goes on as Roaming"):
        restored(tmp_path, lambda s: renamed(s, CategoricalMLPPolicy(s, hidden_sizes=(4,))), True)


# With either framework.


def test_another_algorithm_is_refused(tmp_path, backend):
    train(tmp_path, lambda spec: ppo(backend.name, spec))

    def a2c(spec):
        built = ppo(backend.name, spec)
        return A2C(spec, built.policy, built.baseline)

    for make in (a2c, Drifter):
        with pytest.raises(StateError, match=r"of a PPO run, but .* (A2C|Drifter).*init_from"):
            restored(tmp_path, make, True)


@both_ways
def test_a_replaced_optimizer_comes_back(tmp_path, backend, is_set_up):
    def replace(algo):
        algo.optimizer = backend.optimizer(algo.policy, algo.baseline, beta1=0.5)

    algo = resumes_exactly(tmp_path, lambda spec: ppo(backend.name, spec), is_set_up, replace)
    assert (algo.optimizer.beta1, algo.optimizer.modules[0]) == (0.5, algo.policy)


def only_for(module):
    import torch

    return lambda variables, lr: torch.optim.RMSprop(module.parameters(), lr=lr)


@both_ways
@pytest.mark.parametrize(
    "change",
    [
        lambda algo: setattr(algo.optimizer, "beta1", 0.5),
        lambda algo: setattr(algo, "optimizer", "sgd"),
        lambda algo: setattr(algo, "optimizer", only_for(algo.policy)),
        lambda algo: setattr(algo, "baseline", LinearFeatureBaseline(algo.env_spec)),
        lambda algo: setattr(algo, "policy", algo.policy.clone()),
        lambda algo: setattr(algo, "lr", {"start": 0.1, "end": 0.01, "shape": "cosine"}),
    ],
    ids=["beta1", "kind", "function", "baseline", "policy", "schedule"],
)
@pytest.mark.torch
def test_what_a_callback_changed_comes_back(tmp_path, change, is_set_up):
    resumes_exactly(tmp_path, lambda spec: ppo("torch", spec), is_set_up, change)


def dense(backend_name):
    if backend_name == "torch":
        import torch

        return torch.nn.Linear(4, 4)
    import keras

    return keras.layers.Dense(4, kernel_initializer=keras.initializers.GlorotUniform(seed=1))


def in_sequence(backend_name, *layers):
    if backend_name == "torch":
        import torch

        return torch.nn.Sequential(*layers)
    import keras

    return keras.Sequential(list(layers))


def freeze(layer, is_frozen=True):
    if hasattr(layer, "requires_grad_"):
        layer.requires_grad_(not is_frozen)
    else:
        layer.trainable = not is_frozen


def first_layer(network):
    return getattr(network, "layers", network)[0]


@both_ways
def test_a_layer_that_two_networks_share_stays_shared(tmp_path, backend, is_set_up):
    def make(spec):
        layer, baselines = dense(backend.name), backend_module(backend.name, "baselines")
        policy = ppo(backend.name, spec, network=in_sequence(backend.name, layer)).policy
        baseline = baselines.ContinuousMLPBaseline(spec, network=in_sequence(backend.name, layer))
        algo = PPO(spec, policy, baseline, update_epochs=1, lr=0.01, compile=False)
        algo.probe = in_sequence(backend.name, layer)
        return algo

    algo = resumes_exactly(tmp_path, make, is_set_up)
    networks = algo.policy.network, algo.baseline.network, algo.probe
    assert len({id(first_layer(network)) for network in networks}) == 1


@both_ways
@pytest.mark.parametrize("is_frozen_at_first", [False, True])
def test_freezing_or_thawing_in_mid_run_comes_back(
    tmp_path, backend, is_frozen_at_first, is_set_up
):
    def make(spec):
        algo = ppo(backend.name, spec, network=dense(backend.name))
        freeze(algo.policy.network, is_frozen_at_first)
        return algo

    def switch(algo):
        freeze(algo.policy.network, not is_frozen_at_first)

    algo = resumes_exactly(tmp_path, make, is_set_up, switch)
    trained = algo.policy.named_variables(trainable_only=True)
    assert any(name.startswith("network") for name in trained) == is_frozen_at_first


def test_a_frozen_built_in_network_stays_frozen(tmp_path, backend):
    def freeze_baseline(algo):
        backend.set_trainable(algo.baseline, False)

    algo = resumes_exactly(tmp_path, lambda spec: ppo(backend.name, spec), False, freeze_baseline)
    assert not algo.baseline.named_variables(trainable_only=True)


def test_settings_that_depend_on_each_other_come_back_in_any_order(tmp_path, backend):
    def make(spec):
        config = {"buffer_size": 100, "min_buffer_size": 50, "hidden_sizes": (4,), "compile": False}
        return make_algorithm("dqn", spec, backend=backend.name, config=config)

    def shrink(algo):
        algo.min_buffer_size = 10
        algo.buffer_size = 20

    assert len(resumes_exactly(tmp_path, make, True, shrink).buffer) == 20


def test_other_settings_of_a_frameworks_optimizer_are_reported(tmp_path, backend):
    class WithOptimizer(Drifter):
        def __init__(self, spec, lr=0.1):
            super().__init__(spec)
            if backend.name == "torch":
                import torch

                self.optimizer = torch.optim.Adam(dense("torch").parameters(), lr=lr)
            else:
                import keras

                self.optimizer = keras.optimizers.Adam(lr)

    train(tmp_path, WithOptimizer)
    restored(tmp_path, WithOptimizer, True)
    with pytest.warns(UserWarning, match=r"WithOptimizer\.optimizer is now built with other"):
        restored(tmp_path, lambda spec: WithOptimizer(spec, lr=0.5), True)


@both_ways
def test_an_assigned_critic_comes_back(tmp_path, backend, is_set_up):
    def make(spec):
        config = {"min_buffer_size": 10, "minibatch_size": 4, "train_every": 10, "compile": False}
        return make_algorithm("sac", spec, backend=backend.name, config=config)

    def replace(algo):
        algo.qf1 = algo.qf2.clone()
        backend.set_trainable(algo.qf1, False, ["output_bias"])

    algo = resumes_exactly(tmp_path, make, is_set_up, replace, env="Pendulum-v1")
    assert algo.critics[0] is algo.qf1
    assert "output_bias" not in algo.qf1.clone().named_variables(trainable_only=True)


@pytest.mark.torch
def test_a_reset_after_a_resume_uses_the_users_initialiser(tmp_path):
    import torch

    def make(spec):
        policies = backend_module("torch", "policies")
        policy = policies.CategoricalMLPPolicy(spec, output_b_init=torch.nn.init.ones_)
        return PPO(spec, policy, LinearFeatureBaseline(spec), update_epochs=1)

    train(tmp_path, make)
    policy = restored(tmp_path, make, False).policy
    policy.reinitialize()
    assert policy.output_bias.tolist() == [1, 1]


def test_a_layer_that_setup_freezes_stays_frozen(tmp_path, backend):
    def make(spec, is_frozen=False):
        algo = ppo(backend.name, spec, network=dense(backend.name))
        freeze(algo.policy.network, is_frozen)
        return algo

    train(tmp_path, make)
    runner = restored(tmp_path, lambda spec: make(spec, True), True)
    before = copy.deepcopy(backend.arrays(backend.variables(runner.policy.network)))
    runner.resume(7)
    np.testing.assert_equal(backend.arrays(backend.variables(runner.policy.network)), before)


@both_ways
def test_a_lazy_network_of_a_subclass_comes_back(tmp_path, backend, is_set_up):
    class WithLazyBonus(PPO):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            if backend.name == "torch":
                import torch

                self.bonus = torch.nn.LazyLinear(1)
            else:
                self.bonus = in_sequence("tf", dense("tf"))

        def training_rewards(self, steps):
            bonus = self.bonus(backend.tensor(steps.observations.reshape(-1, 4)))
            for variable in backend.variables(self.bonus).values():
                backend.assign(variable, backend.numpy(variable) + 0.1)
            return steps.rewards + backend.numpy(bonus)[:, 0].reshape(steps.rewards.shape)

    resumes_exactly(tmp_path, lambda spec: ppo(backend.name, spec, WithLazyBonus), is_set_up)


# With torch.


@pytest.mark.torch
@both_ways
def test_modes_gradients_and_plain_attributes_of_modules_come_back(tmp_path, is_set_up):
    import torch

    class Counting(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.dropout = torch.nn.Linear(4, 1), torch.nn.Dropout(0.5)
            self._n_calls, self.sums, self.last = 0, [], torch.zeros(())

        def forward(self, x):
            self._n_calls += 1
            self.sums.append(float(x.sum()))
            result = self.layer(self.dropout(x)) * self._n_calls + sum(self.sums) + self.last
            self.last = result.mean().detach() / 100
            return result

    class Accumulating(PPO):
        """It steps its own optimizer on the gradients of three epochs."""

        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.net, self.n_epochs = torch.nn.Sequential(Counting(), torch.nn.Dropout()), 0
            self.scale = torch.nn.Parameter(torch.ones(()))
            self.own_optimizer = torch.optim.Adam([*self.net.parameters(), self.scale], lr=0.1)

        def training_rewards(self, steps):
            bonus = self.scale * self.net(torch.tensor(steps.observations))[..., 0]
            bonus.square().mean().backward()
            self.n_epochs += 1
            if self.n_epochs % 3 == 0:
                self.own_optimizer.step()
                self.own_optimizer.zero_grad()
            return steps.rewards + bonus.detach().numpy()

    def change(algo):
        algo.net[1].eval()
        algo.net[0].dropout.p = 0.2
        algo.policy.output_bias.requires_grad_(False)

    algo = resumes_exactly(tmp_path, lambda s: ppo("torch", s, Accumulating), is_set_up, change)
    assert algo.own_optimizer.param_groups[0]["params"][0] is algo.net[0].layer.weight


@pytest.mark.torch
@both_ways
def test_views_of_weights_stay_views(tmp_path, is_set_up):
    class Averaging(PPO):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.live = self.policy.state_dict()
            self.row = self.live["output_kernel"].T[1]

    algo = resumes_exactly(tmp_path, lambda spec: ppo("torch", spec, Averaging), is_set_up)
    for name, weight in algo.policy.state_dict().items():
        assert_array_equal(algo.live[name], weight)
    assert_array_equal(algo.row, algo.policy.state_dict()["output_kernel"][:, 1])


@pytest.mark.torch
def test_a_network_that_is_now_built_differently_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(Resized, "width", 2)
    train(tmp_path, lambda spec: ppo("torch", spec, Resized))
    monkeypatch.setattr(Resized, "width", 3)
    with pytest.raises(StateError, match=r"Resized's extra is not like this one's.*'bias'"):
        restored(tmp_path, lambda spec: ppo("torch", spec, Resized), True)
    with pytest.warns(UserWarning, match="builds its extra differently"):
        assert restored(tmp_path, None, False).algo.extra.out_features == 2


class Resized(PPO):
    width = 1

    def __post_init__(self):
        import torch

        super().__post_init__()
        self.extra = torch.nn.Linear(1, self.width)


@pytest.mark.both
def test_a_subclass_over_the_backend_changes_back_end(tmp_path):
    def make(spec):
        algo = ppo("torch", spec)
        algo.extra = backend_module("torch", "modules").MLP(2, 2)
        algo.extra_optimizer = algo.backend.optimizer(algo.extra)
        return algo

    train_and_crash(tmp_path, make)
    before = restored(tmp_path, None, False).algo.extra.get_param_values()
    algo = resume(tmp_path, backend="tf").algo
    assert (algo.extra.backend_name, algo.extra_optimizer.modules[0]) == ("tf", algo.extra)
    assert_array_equal(algo.extra.get_param_values(), before)
