"""garage's NPO and its kin, REPS and RL² on TensorFlow."""

import collections
import csv

import numpy as np
import pytest

from garage_lite.algos.on_policy.solvers import NaturalStep, QuasiNewton
from garage_lite.compat import TFTrainer
from garage_lite.compat.experiment import MetaEvaluator, SetTaskSampler
from garage_lite.compat.experiment.deterministic import set_seed
from garage_lite.compat.np.baselines import LinearFeatureBaseline
from garage_lite.compat.sampler import LocalSampler
from garage_lite.core import ConfigError
from tests.compat.own_parts import Constant, Corridor, config

pytestmark = pytest.mark.tf


class ShortTasks(Corridor):
    def __init__(self):
        super().__init__(length=2, limit=3)

    def sample_tasks(self, n_tasks):
        return np.random.uniform(-1, 1, n_tasks).tolist()


@pytest.fixture(scope="module")
def gtf():
    """garage's tf package, with the subpackages that these tests use."""
    import garage_lite.compat.tf.algos.rl2
    import garage_lite.compat.tf.baselines
    import garage_lite.compat.tf.optimizers
    import garage_lite.compat.tf.policies

    return garage_lite.compat.tf


def build(gtf, name, make_baseline=LinearFeatureBaseline, **arguments):
    env = Corridor(length=7, limit=10)
    policy = gtf.policies.GaussianMLPPolicy(env.spec, name="policy", hidden_sizes=(4,))
    sampler = LocalSampler(policy, env, max_episode_length=10)
    return getattr(gtf.algos, name)(env.spec, policy, make_baseline(env.spec), sampler, **arguments)


def build_rl2(gtf, **worker):
    rl2 = gtf.algos.rl2
    tasks = SetTaskSampler(ShortTasks, wrapper=lambda env, _: rl2.RL2Env(env))
    spec = rl2.RL2Env(ShortTasks()).spec
    policy = gtf.policies.GaussianGRUPolicy(spec, name="policy", hidden_dim=3)
    worker = worker or {"worker_class": rl2.RL2Worker, "worker_args": {"n_episodes_per_trial": 2}}
    sampler = LocalSampler(policy, tasks.sample(2), max_episode_length=3, n_workers=2, **worker)
    return gtf.algos.RL2PPO(
        *(2, tasks, spec, policy, LinearFeatureBaseline(spec), sampler, 2),
        optimizer_args={"max_optimization_epochs": 1},
        meta_evaluator=MetaEvaluator(test_task_sampler=tasks, n_exploration_eps=1, n_test_tasks=1),
        n_epochs_per_eval=2,
    )


def train(algo, folder, n_epochs=1, batch_size=70):
    with TFTrainer(config(folder)) as trainer:
        trainer.setup(algo, Corridor(length=7, limit=10))
        trainer.train(n_epochs, batch_size)
    return trainer


def rows(folder):
    with (folder / "progress.csv").open() as file:
        return [
            {column: float(text) for column, text in row.items() if text}
            for row in csv.DictReader(file)
        ]


def test_the_defaults_are_garages(gtf):
    names = ("NPO", "VPG", "PPO", "TRPO", "TNPG", "ERWR", "REPS")
    npo, vpg, ppo, trpo, tnpg, erwr, reps = (build(gtf, name).core for name in names)
    objectives = [each.objective for each in (npo, vpg, ppo, trpo, tnpg, erwr)]
    assert objectives == ["ratio", "log_prob", "clipped_ratio", "ratio", "ratio", "log_prob"]
    assert (ppo.solver.n_passes, ppo.solver.minibatch_episodes, ppo.clip_range) == (1000, 32, 0.01)
    assert (vpg.solver.n_passes, vpg.solver.minibatch_episodes, vpg.optimizer.lr) == (1, None, 1e-3)
    assert trpo.solver == NaturalStep(limit=0.01, damping=1e-5, max_backtracks=14)
    assert tnpg.solver == NaturalStep(limit=0.01, damping=1e-5, max_backtracks=0)
    assert (erwr.solver, erwr.positive_adv) == (QuasiNewton(max_iterations=20), True)
    assert (reps.solver, reps.weights_kl) == (QuasiNewton(max_iterations=50), 0.5)
    assert build(gtf, "TRPO", kl_constraint="soft").core.solver.max_divergence == 0.01


def test_optimizers_of_tf_1_and_of_keras_are_obeyed(gtf):
    import tensorflow as tf

    def optimizer(**arguments):
        return build(gtf, "VPG", optimizer_args=arguments).core.optimizer

    settings = {"learning_rate": 0.5, "decay": 0.7}
    old = optimizer(optimizer=tf.compat.v1.train.RMSPropOptimizer, learning_rate=settings)
    assert (old.kind, old.lr, old.beta2, old.epsilon) == ("rmsprop", 0.5, 0.7, 1e-10)
    new = optimizer(optimizer=(tf.keras.optimizers.SGD, {"momentum": 0.5}))
    assert (new.kind().momentum, new.lr) == (0.5, 0.01)
    with pytest.raises(ConfigError, match="momentum"):
        optimizer(
            optimizer=tf.compat.v1.train.RMSPropOptimizer, learning_rate={**settings, "momentum": 1}
        )


@pytest.mark.parametrize(
    ("name", "arguments", "named"),
    [
        ("NPO", {"pg_loss": "clipped"}, "pg_loss"),
        ("TRPO", {"kl_constraint": "firm"}, "kl_constraint"),
        ("TRPO", {"optimizer_args": {"accept_violation": True}}, "accept_violation"),
        ("PPO", {"optimizer_args": {"callback": print}}, "callback"),
        ("PPO", {"optimizer": "adam"}, "FirstOrderOptimizer"),
        ("REPS", {"l2_reg_loss": 0.1}, "l2_reg_loss"),
    ],
)
def test_bad_arguments_are_refused_by_name(gtf, name, arguments, named):
    with pytest.raises(ConfigError, match=named):
        build(gtf, name, **arguments)


def test_trpo_keeps_to_its_limit_and_has_garages_columns(gtf, tmp_path):
    train(build(gtf, "TRPO", max_kl_step=0.002), tmp_path, n_epochs=2, batch_size=65)
    first, second = rows(tmp_path)
    assert (second["TotalEnvSteps"], second["Evaluation/NumEpisodes"]) == (140, 10)
    assert 0.001 < second["policy/KL"] <= 0.002
    assert second["policy/Perplexity"] == pytest.approx(np.exp(second["policy/Entropy"]), 1e-4)
    assert first["LinearFeatureBaseline/ExplainedVariance"] == pytest.approx(0, abs=1e-6)
    mean_return = (first["Evaluation/AverageReturn"] + second["Evaluation/AverageReturn"]) / 2
    assert second["Extras/EpisodeRewardMean"] == pytest.approx(mean_return, 1e-4)


def test_rl2_env_shows_the_last_action_reward_and_terminal_flag(gtf):
    env = gtf.algos.rl2.RL2Env(ShortTasks())
    env.set_task(2.0)
    seen = [env.reset()[0], *(env.step(np.array([a])).observation for a in (0.5, -1.0))]
    np.testing.assert_array_equal(seen, [[0, 0, 0, 0], [1, 0.5, 2.5, 0], [2, -1, 1, 1]])


def test_rl2_learns_from_whole_trials_with_the_memory_that_acted(gtf, monkeypatch):
    algo, seen = build_rl2(gtf), []
    monkeypatch.setattr(type(algo.core), "update", lambda _, samples: seen.append(samples))
    monkeypatch.setattr(type(algo.core), "take_metrics", lambda _: collections.defaultdict(float))
    algo.discount = 1.0
    with TFTrainer(None) as trainer:
        trainer.setup(algo, None)
        trainer.train(1, batch_size=12)
    episodes, (samples,) = trainer.step_episode, seen
    assert episodes.lengths.tolist() == [2] * 6
    assert episodes.agent_infos["batch_idx"].tolist() == [0] * 4 + [1] * 4 + [2] * 4
    bonuses = (episodes.rewards - episodes.actions[:, 0]).reshape(3, 4)
    np.testing.assert_allclose(bonuses, bonuses[[0, 1, 0], :1].repeat(4, 1), atol=1e-6)
    assert bonuses[0, 0] != pytest.approx(bonuses[1, 0])
    trial_returns = episodes.rewards.reshape(3, 4).sum(axis=1)
    np.testing.assert_allclose(samples.returns.ravel()[::4], trial_returns, atol=1e-5)
    # The standard deviation starts at 1.
    errors = (episodes.actions - episodes.agent_infos["mean"])[:, 0]
    log_probs = -(errors**2 + np.log(2 * np.pi)) / 2
    np.testing.assert_allclose(samples.log_probs.ravel(), log_probs, atol=1e-5)


def test_an_adapted_policy_starts_each_episode_from_what_it_explored(gtf):
    algo, observation = build_rl2(gtf), np.ones(4)

    def first_mean(policy):
        policy.reset()
        return policy.get_action(observation)[1]["mean"]

    explorer = algo.get_exploration_policy()
    fresh = first_mean(explorer)
    adapted = algo.adapt_policy(explorer, None)
    assert first_mean(adapted) == first_mean(adapted) == first_mean(explorer) != fresh
    assert first_mean(algo.get_exploration_policy()) == fresh


def test_an_rl2_worker_resets_its_policy_once_for_each_trial(gtf):
    class Counting(Constant):
        def reset(self, do_resets=None):
            self.value = self.value * 0

        def get_action(self, observation):
            self.value = self.value + 1
            return self.value, {}

    worker = gtf.algos.rl2.RL2Worker(seed=1, max_episode_length=3, worker_number=5)
    worker.update_agent(Counting())
    worker.update_env(ShortTasks())
    for trial in (worker.rollout(), worker.rollout()):
        assert (trial.lengths.tolist(), trial.rewards.tolist()) == ([2, 2], [1, 2, 3, 4])
        assert trial.agent_infos["batch_idx"].tolist() == [5] * 4


def test_rl2_refuses_a_sampler_that_plays_no_trials(gtf, tmp_path):
    with pytest.raises(ConfigError, match="RL2Worker"):
        train(build_rl2(gtf, worker_args={}), tmp_path)


def ppo_with_a_network_baseline(gtf):
    def baseline(spec):
        return gtf.baselines.ContinuousMLPBaseline(spec, hidden_sizes=(4,))

    arguments = {"batch_size": 1, "max_optimization_epochs": 1}
    return build(gtf, "PPO", baseline, optimizer_args=arguments)


@pytest.mark.parametrize("make", [ppo_with_a_network_baseline, build_rl2])
def test_a_resumed_run_equals_an_unbroken_one(gtf, tmp_path, make):
    set_seed(1)
    with TFTrainer(config(tmp_path / "whole", "all")) as trainer:
        trainer.setup(make(gtf), None)
        trainer.train(3, batch_size=8)
    with TFTrainer(config(tmp_path / "rest")) as trainer:
        trainer.restore(tmp_path / "whole", 0)
        trainer.resume()
    whole, resumed = (
        {column: value for column, value in rows(tmp_path / name)[-1].items() if "/" in column}
        for name in ("whole", "rest")
    )
    assert resumed == whole
    assert ("MetaTest/Average/AverageReturn" in whole) == (make is build_rl2)
