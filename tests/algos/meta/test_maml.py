"""The inner and outer steps, on answers worked by hand."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from garage_lite.algos import MAML, MAMLPPO, MAMLTRPO, MAMLVPG, ProMP
from garage_lite.core import ConfigError, EpisodeBatch, NonFiniteError, StepType
from garage_lite.core.backend import backend_module
from garage_lite.envs import GymEnv, normalize
from garage_lite.experiment import LocalRunner, tabular
from garage_lite.np.baselines import LinearFeatureBaseline, ZeroBaseline
from garage_lite.sampler import LocalSampler, MAMLSampler
from garage_lite.spaces import Box
from garage_lite.testing import NoiseEnv
from tests.algos.meta.helpers import POINT, Target, gaussian_policy, mean_of, on_targets, sampler_of

EXACT = {"center_adv": False}
# Evenly spaced quantiles in place of samples, so that means are all but exact.
QUANTILES = norm.ppf((np.arange(2000) + 0.5) / 2000)


class ExactSampler:
    """Plays `Target` with the policy's own mean and spread, at the quantiles of its normal."""

    def __init__(self, *tasks):
        self.tasks = tasks or [(1.0, 1.0, 0.0)]

    def sample_tasks(self):
        return self.tasks

    def unscored(self):
        return contextlib.nullcontext()

    def obtain_task_episodes(self, policy, tasks, param_values=None):
        twin, batches = policy.to_backend("np"), []
        for number, (target, scale, offset) in enumerate(tasks):
            if param_values is not None:
                twin.set_param_values(param_values[number])
            info = twin.get_action(np.zeros(1))[1]
            actions = info["mean"] + np.exp(info["log_std"]) * QUANTILES
            zeros = np.zeros((len(actions), 1), np.float32)
            step_types = np.full(len(actions), StepType.TERMINAL)
            # As one path, which discount=0 makes the same as many and is faster to fit.
            batches.append(
                EpisodeBatch(
                    env_spec=policy.env_spec,
                    observations=zeros,
                    last_observations=zeros[:1],
                    actions=actions[:, None],
                    rewards=offset - scale * (actions - target) ** 2,
                    step_types=step_types,
                    lengths=np.array([len(actions)]),
                    env_infos={},
                    agent_infos={},
                )
            )
        return batches


class Mean:
    """A baseline that centres the returns."""

    def __init__(self, spec):
        self.mean = 0.0

    def fit(self, paths):
        self.mean += np.concatenate([path["returns"] for path in paths]).mean()  # It never forgets.

    def predict(self, path):
        return np.full(len(path["rewards"]), self.mean)


def exact(cls, backend_name, **settings):
    return on_targets(cls, backend_name, baseline=Mean, discount=0.0, **{**EXACT, **settings})


def gradient_of_next_update(algo, sampler):
    """By variable, uphill. Adam's first moment after one step is a tenth of the gradient."""
    algo.learn(sampler)
    moments = algo.optimizer.get_state()["first_moments"]
    return {name: -10 * value for name, value in moments.items()}


@pytest.mark.parametrize(
    ("cls", "settings", "expected"),
    [
        (MAMLVPG, {"compile": None}, 1.28),
        (MAMLPPO, {"update_epochs": 1}, 1.28),
        (ProMP, {"update_epochs": 1}, 1.28),
        (MAMLVPG, {"first_order": True}, 1.6),
        # The mean goes to 0.2 and then 0.36, where the slope is 1.28. Each step shrinks it by 0.8.
        (MAMLVPG, {"inner_steps": 2}, 1.28 * 0.8**2),
    ],
)
def test_the_known_meta_gradient(backend_name, cls, settings, expected):
    gradient = gradient_of_next_update(exact(cls, backend_name, **settings), ExactSampler())
    assert gradient["0.output_bias"] == pytest.approx(expected, abs=0.01)


def test_the_known_meta_gradient_from_sampled_episodes(backend_name):
    algo = on_targets(MAMLVPG, backend_name, rollouts_per_meta_task=1000, envs_per_task=50, **EXACT)
    gradient = gradient_of_next_update(algo, sampler_of(algo, *[(1.0, 1.0, 0.0)] * 4))
    assert gradient["0.output_bias"] == pytest.approx(1.28, abs=0.15)


def test_the_gradient_of_a_learned_inner_step_size(backend_name):
    """The adapted mean is twice the size, and the slope there is 1.6."""
    algo = exact(MAMLVPG, backend_name, learn_inner_lr=True, lr=0.01)
    assert gradient_of_next_update(algo, ExactSampler())["1.value"] == pytest.approx(3.2, abs=0.02)
    assert algo.take_metrics()["InnerLearningRate"] == pytest.approx(0.11)
    adapted = algo.adapted_policy(ExactSampler(), (1.0, 1.0, 0.0))
    assert mean_of(adapted) == pytest.approx(0.01 + 0.11 * 2 * 0.99, abs=2e-3)


def test_the_spread_adapts_too(backend_name):
    """The return is -(mean - 1)² - std², whose slope in log std is -2."""
    algo = exact(MAMLVPG, backend_name, learn_std=True)
    info = algo.adapted_policy(ExactSampler(), (1.0, 1.0, 0.0)).get_action(np.zeros(1))[1]
    assert_allclose([*info["mean"], *info["log_std"]], [0.2, -0.2], atol=3e-3)
    assert mean_of(algo.policy) == 0


def test_baselines_and_advantages_are_each_tasks_own(backend_name):
    """Neither a task's scale and offset, nor the tasks beside it, change how it adapts."""
    tasks = [(1.0, 1.0, 0.0), (-1.0, 50.0, 1000.0), (1.0, 0.01, -7.0)]
    algo = exact(MAMLVPG, backend_name, center_adv=True)
    post = algo.try_tasks(ExactSampler(), tasks).post[:, 0] / len(QUANTILES)
    squared_errors = [
        (offset - r) / scale for r, (_, scale, offset) in zip(post, tasks, strict=True)
    ]
    # The reward's spread is sqrt(6), so the mean moves 0.2 / sqrt(6) towards the target.
    assert_allclose(squared_errors, 1 + (1 - 0.2 / 6**0.5) ** 2, atol=3e-3)
    assert algo.baseline.mean == 0


def test_promp_takes_the_inner_step_again_and_adds_its_penalty(backend_name):
    """Adam's first step is `lr` long, so the second gradient is taken at a mean of 0.1."""

    def second_gradient(**settings):
        algo = exact(ProMP, backend_name, update_epochs=2, lr=0.1, clip_range=100.0, **settings)
        moment = gradient_of_next_update(algo, ExactSampler())["0.output_bias"]
        return moment - 0.9 * 1.28, algo.take_metrics()

    plain, metrics = second_gradient(kl_weight=0.0)
    assert plain == pytest.approx(1.28 * 0.9, abs=0.03)
    assert metrics["InnerKL"] == pytest.approx((0 + 0.1**2 / 2) / 2, rel=1e-3)
    assert plain - second_gradient(kl_weight=3.0)[0] == pytest.approx(3 * 0.1, abs=1e-3)


def test_the_clip_holds_the_adapted_policy_back(backend_name):
    def moved(clip_range):
        algo = exact(MAMLPPO, backend_name, update_epochs=30, lr=0.03, clip_range=clip_range)
        algo.learn(ExactSampler())
        return mean_of(algo.policy)

    assert moved(0.05) < 0.3 < 0.6 < moved(100.0)


@pytest.mark.parametrize("compile", [None, False])
def test_the_trust_region_bounds_the_adapted_policy(backend_name, compile):
    """It moves 0.8 times as far as the meta-policy, and its KL is half that squared."""
    algo = exact(MAMLTRPO, backend_name, max_kl=0.02, cg_damping=1e-3, compile=compile)
    algo.learn(ExactSampler())
    kl = algo.take_metrics()["KL"]
    assert 0.012 < kl <= 0.02
    assert mean_of(algo.policy) == pytest.approx((2 * kl) ** 0.5 / 0.8, rel=0.01)


class Recorder:
    """Keeps the episodes that a sampler gave."""

    def __init__(self, sampler):
        self._sampler, self.stages = sampler, []

    def __getattr__(self, name):
        return getattr(self._sampler, name)

    def obtain_task_episodes(self, *args):
        self.stages.append(self._sampler.obtain_task_episodes(*args))
        return self.stages[-1]


def surrogate(weights, batch):
    """The mean of likelihood ratio times reward, for a 2-3-1 network, in plain float64."""
    kernel, bias, output, output_bias, log_std = np.split(weights, [6, 9, 12, 13])
    mean = np.tanh(batch.observations @ kernel.reshape(2, 3) + bias) @ output + output_bias
    actions, old = batch.actions[:, 0], {k: v[:, 0] for k, v in batch.agent_infos.items()}
    log_probs = norm.logpdf(actions, mean, np.exp(log_std))
    ratios = np.exp(log_probs - norm.logpdf(actions, old["mean"], np.exp(old["log_std"])))
    return np.mean(ratios * batch.rewards)


def differences(function, x, step):
    return np.array([function(x + d) - function(x - d) for d in step * np.eye(len(x))]) / (2 * step)


@pytest.mark.parametrize("subclassed", [False, True], ids=["all_at_once", "task_by_task"])
def test_finite_differences_confirm_the_meta_gradient(backend_name, subclassed):
    env = GymEnv(NoiseEnv(Box(-1, 1, (2,)), Box(-9, 9, (1,))))  # Tasks differ in their lengths.
    cls = backend_module(backend_name, "policies").GaussianMLPPolicy
    cls = type("Own", (cls,), {}) if subclassed else cls
    policy = cls(env.spec, hidden_sizes=(3,), output_w_init="orthogonal")
    settings = {"meta_batch_size": 2, "rollouts_per_meta_task": 3, "discount": 0.0, **EXACT}
    algo = MAMLVPG(
        env.spec, policy, ZeroBaseline(env.spec), inner_lr=0.5, compile=False, **settings
    )
    start, sampler = policy.get_param_values().astype(float), Recorder(algo.make_sampler(env))
    found = np.concatenate([g.ravel() for g in gradient_of_next_update(algo, sampler).values()])

    def objective(weights):
        total = 0
        for before, after in zip(*sampler.stages, strict=True):
            slope = differences(lambda w, batch=before: surrogate(w, batch), weights, 1e-4)
            total += surrogate(weights + 0.5 * slope, after) / 2
        return total

    assert len({len(batch.rewards) for stage in sampler.stages for batch in stage}) > 1
    assert_allclose(found, differences(objective, start, 1e-3), atol=2e-5)
    assert np.abs(found).max() > 0.01


def test_a_network_baseline_is_fitted_to_each_task_anew(backend_name):
    cls = backend_module(backend_name, "baselines").ContinuousMLPBaseline

    def baseline(spec):
        return cls(spec, hidden_sizes=(2,), update_epochs=1)

    algo = on_targets(MAMLVPG, backend_name, baseline=baseline, rollouts_per_meta_task=200)
    start = algo.baseline.get_param_values()
    returns = algo.learn(sampler_of(algo, (3.0, 1.0, 500.0), (-3.0, 1.0, -500.0)))
    assert (returns.post.mean(axis=1) > returns.pre.mean(axis=1) - 1).all()
    assert_array_equal(algo.baseline.get_param_values(), start)


def point_runner(backend_name, env=POINT, sampler=None, **settings):
    spec = GymEnv(POINT).spec
    policy = gaussian_policy(backend_name, spec, hidden_sizes=(16,))
    runner = LocalRunner(console=False)
    algo = ProMP(spec, policy, LinearFeatureBaseline(spec), **{"compile": False, **settings})
    runner.setup(algo, env, sampler=sampler)
    return runner


@pytest.mark.torch
def test_the_log_has_the_envs_own_returns_and_scores_the_adapted_policy():
    rows = []
    env = normalize(GymEnv(POINT), scale_reward=100.0)
    runner = point_runner("torch", env, meta_batch_size=2, rollouts_per_meta_task=3)
    runner.callbacks.append(lambda _: rows.append(dict(tabular.as_dict)))
    runner.train(2, 480)
    assert [(row["TotalEnvSteps"], row["GradientSteps"]) for row in rows] == [(480, 10), (960, 20)]
    for row in rows:
        assert row["AverageReturn"] == pytest.approx(row["PostAdaptation/AverageReturn"])
        assert -20 < row["PreAdaptation/AverageReturn"] != row["AverageReturn"]


@pytest.mark.torch
def test_a_batch_size_below_one_update_is_pointed_out():
    runner = point_runner("torch", meta_batch_size=2, rollouts_per_meta_task=1)
    with pytest.warns(UserWarning, match="more than batch_size"):
        runner.train(4, 40)
    assert runner.total_env_steps == 160


@pytest.mark.torch
def test_the_settings_of_a_ready_sampler_are_adopted_unless_they_conflict():
    sampler = MAMLSampler(POINT, meta_batch_size=3, rollouts_per_meta_task=2)
    algo = point_runner("torch", None, sampler).algo
    assert (algo.meta_batch_size, algo.rollouts_per_meta_task) == (3, 2)
    with pytest.raises(ConfigError, match="meta_batch_size=5, but its sampler has 3"):
        point_runner("torch", None, sampler, meta_batch_size=5)
    with pytest.raises(ConfigError, match="needs a MAMLSampler"):
        point_runner("torch", None, LocalSampler(POINT))


def test_an_inner_step_that_diverges_is_named_and_leaves_the_weights(backend_name):
    algo = on_targets(MAMLVPG, backend_name, inner_lr=1e38, **EXACT)
    with pytest.raises(NonFiniteError, match="lower inner_lr"):
        algo.learn(sampler_of(algo, (1.0, 1e6, 0.0)))
    assert mean_of(algo.policy) == 0


def test_what_it_cannot_train_is_refused(backend_name):
    spec = GymEnv(Target).spec
    with pytest.raises(ConfigError, match="needs an outer step"):
        on_targets(MAML, backend_name)
    with pytest.raises(ConfigError, match="without memory"):
        ProMP(spec, gaussian_policy(backend_name, spec, recurrent="gru"), ZeroBaseline(spec))


def test_an_entropy_bonus_enters_the_inner_step_and_the_outer_step(backend_name):
    """Without rewards the bonus alone acts, and its gradient by the log std is its weight."""
    settings = {"entropy_weight": 0.5, "optimizer": "sgd", "lr": 0.2, "measure_outer_step": True}
    algo = exact(MAMLVPG, backend_name, learn_std=True, inner_lr=0.1, **settings)
    algo.learn(ExactSampler((1.0, 0.0, 0.0), (2.0, 0.0, 0.0)))
    metrics, unit_entropy = algo.take_metrics(), norm.entropy()
    assert metrics["EntropyBefore"] == pytest.approx(unit_entropy)
    assert metrics["LossBefore"] == pytest.approx(-0.5 * (unit_entropy + 0.1 * 0.5))
    assert metrics["EntropyAfter"] == pytest.approx(unit_entropy + 0.2 * 0.5)
