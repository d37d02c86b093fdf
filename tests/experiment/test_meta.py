"""Training by name, evaluating on held-out tasks, and adapting a stored meta-policy."""

import csv
import functools
import itertools
import json
import threading

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import garage_lite
from garage_lite.algos import MAMLVPG
from garage_lite.core import ConfigError, StorageError, tree
from garage_lite.envs import GymEnv, PointNavigationEnv, TaskDistribution
from garage_lite.experiment import LocalRunner, MetaEvaluator, adapt, evaluate, save_policy
from garage_lite.recipes import make_algorithm
from garage_lite.recipes.scoring import score_run
from tests.algos.meta.helpers import POINT, Target, mean_of, on_targets

TINY = {"meta_batch_size": 2, "rollouts_per_meta_task": 2, "hidden_sizes": (4,), "compile": False}
# With these a step moves the mean about half way to the target.
KEEN = {"rollouts_per_meta_task": 400, "inner_lr": 0.25, "center_adv": False}


def train(out, algo="promp", env=POINT, backend="torch", steps=480, **config):
    options = {"backend": backend, "seed": 1, "out": out, "console": False}
    return garage_lite.train(algo, env, steps=steps, config=config, **options)


def rows(folder):
    return list(csv.DictReader((folder / "progress.csv").read_text().splitlines()))


def test_promp_learns_to_adapt(tmp_path, backend_name):
    config = {"meta_batch_size": 10, "rollouts_per_meta_task": 6, "lr": 5e-3, "inner_lr": 0.3}
    train(tmp_path, backend=backend_name, steps=72_000, eval_gap=100, **config)
    last = rows(tmp_path)[-1]
    pre, post = (float(last[f"Evaluation/{x}Adaptation/AverageReturn"]) for x in ("Pre", "Post"))
    assert float(last["Evaluation/AverageReturn"]) == post > pre + 2
    env, task = GymEnv(POINT), {"goal": [-0.4, 0.4]}
    env.set_task(task)
    adapted = adapt(tmp_path, POINT, task, n_episodes=20)
    assert evaluate(adapted, env, 1) > evaluate(garage_lite.load_policy(tmp_path), env, 1) + 3


def test_each_task_adapts_on_its_own_data_alone(backend_name):
    """Two tasks reward opposite actions, so their data together would teach nothing."""
    algo = on_targets(MAMLVPG, backend_name, meta_batch_size=2, **KEEN)
    before = algo.get_state()
    tasks = [functools.partial(Target, target) for target in (1, -1, 2)]
    evaluator = MetaEvaluator(tasks, n_episodes=2, deterministic=True)
    pre, post = evaluator.evaluate(algo)
    assert (pre.shape, post.shape) == ((3, 400), (3, 2))
    assert_allclose(pre.mean(axis=1), [-2, -2, -5], rtol=0.2)
    assert_allclose(np.sqrt(-post[:, 0]), [0.5, 0.5, 1], rtol=0.35)
    assert_array_equal(evaluator.evaluate(algo).post, post)
    assert tree.equal(algo.get_state(), before)


@pytest.mark.torch
def test_the_evaluator_takes_the_test_tasks_and_says_if_there_are_none():
    algo = on_targets(MAMLVPG, "torch")
    tasks = TaskDistribution(Target, test_tasks=[(0.0, 0.0, 7.0)])
    assert MetaEvaluator(tasks).evaluate(algo).post.tolist() == [[7] * 10]
    with pytest.warns(UserWarning, match="on training tasks"):
        assert len(MetaEvaluator(TaskDistribution(Target)).test_tasks) == 20


def test_a_policy_file_alone_adapts_to_an_env_that_cannot_be_copied(tmp_path, backend_name):
    file, env = tmp_path / "meta.safetensors", Target(-1)
    env.lock = threading.Lock()
    save_policy(on_targets(MAMLVPG, backend_name, **KEEN), file)
    policy = adapt(file, env)
    assert mean_of(policy) == pytest.approx(-0.5, abs=0.15)
    assert mean_of(adapt(file, env, (1.0, 1.0, 0.0))) == pytest.approx(0.5, abs=0.15)
    assert mean_of(garage_lite.load_policy(file, "np")) == 0
    save_policy(policy, file)
    assert mean_of(garage_lite.load_policy(file, "np")) == mean_of(policy)
    with pytest.raises(StorageError, match="not meta-learned"):
        adapt(file, env)


@pytest.mark.torch
@pytest.mark.parametrize("name", ["promp", "rl2"])
def test_an_env_without_a_time_limit_gets_that_of_training(monkeypatch, name):
    monkeypatch.setattr("garage_lite.algos.meta.rl2._CLONING_STEPS", 5)
    algo = make_algorithm(name, GymEnv(POINT, max_episode_length=3).spec, config=TINY)
    far = [{"goal": [50, 0]}]
    for env, length in ((PointNavigationEnv, 3), (POINT, 20)):
        returns = MetaEvaluator(TaskDistribution(env, test_tasks=far)).evaluate(algo)
        assert_allclose(returns.post, -50 * length, rtol=0.05)
    env, steps = PointNavigationEnv(), []
    adapt(algo, gymnasium.wrappers.TransformReward(env, lambda r: steps.append(r) or r))
    assert len(steps) == 3 * 2 * getattr(algo, "episodes_per_trial", 1)


@pytest.mark.torch
def test_adapt_names_what_is_wrong(tmp_path):
    algo = on_targets(MAMLVPG, "torch")
    save_policy(algo, file := tmp_path / "meta.safetensors")
    with pytest.raises(ConfigError, match="does not say how to adapt"):
        adapt(algo.policy, Target)
    with pytest.raises(ConfigError, match="was built for"):
        adapt(algo, POINT)
    with pytest.raises(ConfigError, match="not 'np'"):
        adapt(file, Target, backend="np")
    algo.lr = lambda progress: 0.1
    save_policy(algo, file)
    assert mean_of(garage_lite.load_policy(file)) == 0
    with pytest.raises(StorageError, match="allow_pickle"):
        adapt(file, Target)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("algo", "config"),
    [("maml-trpo", {"learn_inner_lr": True, "inner_steps": 2}), ("rl2", {"batch_size": 80})],
)
def test_a_run_by_name_repeats_resumes_and_is_scored_on_its_test_tasks(tmp_path, algo, config):
    first, again, resumed = (tmp_path / name for name in ("first", "again", "resumed"))
    settings = {
        **TINY,
        **config,
        "test_tasks": [{"goal": [50, 0]}],
        "validation_tasks": [{"goal": [0, 50]}],
        "eval_episodes": 1,
        "eval_gap": 1,
    }
    expected = train(first, algo, **settings).policy.get_param_values()
    stored = json.loads((first / "config.json").read_text())
    repeated = garage_lite.train(algo, POINT, config=stored, out=again, console=False)
    assert_array_equal(repeated.policy.get_param_values(), expected)
    train(resumed, algo, steps=240, **settings)
    runner = garage_lite.resume(resumed, steps=480, console=False)
    assert_array_equal(runner.policy.get_param_values(), expected)
    last = rows(first)[-1]
    assert last["Evaluation/AverageReturn"] == rows(resumed)[-1]["Evaluation/AverageReturn"]
    assert float(last["Evaluation/AverageReturn"]) < -900 < -40 < float(last["AverageReturn"])
    assert_allclose(score_run(first, 3, best=True), [-1000] * 3, rtol=0.05)
    assert score_run(first, 3, env=POINT).min() > -40


@pytest.mark.torch
def test_scoring_a_run_finds_the_tasks_that_were_held_out(tmp_path):
    runner = train(tmp_path, steps=1, eval_episodes=0, **TINY)
    evaluator = MetaEvaluator(runner.sampler.tasks, n_episodes=1, deterministic=True)
    assert_array_equal(score_run(tmp_path, 20), evaluator.evaluate(runner.algo).post[:, 0])


class Unseeded(Target):
    """Pays its task, an array that it draws from a generator which no seed reaches."""

    counter = itertools.count()

    def sample_tasks(self, n):
        return [np.array([next(self.counter)]) for _ in range(n)]

    def set_task(self, task):
        super().set_task((0.0, 0.0, 0.0 if isinstance(task, tuple) else float(task.sum())))


@pytest.mark.torch
@pytest.mark.parametrize("test_tasks", [2, [np.array([-1.0]), np.array([-2.0])]])
def test_scoring_takes_the_very_tasks_that_were_held_out(tmp_path, monkeypatch, test_tasks):
    spec = gymnasium.envs.registration.EnvSpec("Unseeded-v0", Unseeded, max_episode_steps=1)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    runner = train(tmp_path, env=spec.id, steps=1, eval_episodes=0, test_tasks=test_tasks, **TINY)
    assert_array_equal(score_run(tmp_path, 2), np.ravel(runner.sampler.tasks.test_tasks))


@pytest.mark.torch
def test_a_run_without_snapshots_is_scored_on_the_split_of_its_settings(tmp_path):
    settings = {**TINY, "test_tasks": [{"goal": [50, 0]}], "snapshot_mode": "none"}
    train(tmp_path, steps=1, eval_episodes=0, **settings)
    assert_allclose(score_run(tmp_path, 1), [-1000], rtol=0.05)


@pytest.mark.torch
def test_scoring_takes_all_of_an_evaluation_env(tmp_path):
    runner, algo = LocalRunner(tmp_path, console=False), on_targets(MAMLVPG, "torch")
    eval_env = [functools.partial(Target, 0.0, 0.0, offset) for offset in range(5)]
    runner.setup(algo, Target, eval_env=eval_env)
    runner.train(1, 400)
    assert score_run(tmp_path, 5, allow_pickle=True).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.torch
def test_an_env_without_tasks_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(ConfigError, match="lacks sample_tasks"):
        train(tmp_path / "run", env="Pendulum-v1")
    assert not (tmp_path / "run").exists()


def test_promp_runs_on_the_random_hopper_in_two_processes(tmp_path, backend_name):
    pytest.importorskip("mujoco")
    env = "garage_lite/HopperRandomParameters-v0"
    config = {**TINY, "sampler": "multiprocessing", "n_workers": 2, "eval_episodes": 0}
    runner = train(tmp_path, env=env, backend=backend_name, steps=300, batch_size=300, **config)
    assert list(runner.sampler.envs_per_worker) == [1, 1]
    assert runner.algo.optimizer.steps >= 5
    assert float(rows(tmp_path)[-1]["PostAdaptation/AverageReturn"]) > 0


def test_any_number_of_tasks_can_be_evaluated(backend_name):
    algo = make_algorithm("promp", GymEnv(POINT).spec, backend=backend_name, config=TINY)
    tasks = TaskDistribution(POINT, test_tasks=3)
    assert MetaEvaluator(tasks).evaluate(algo).post.shape == (3, 2)


@pytest.mark.torch
def test_the_policy_is_written_even_if_its_baseline_cannot_be(tmp_path):
    class Locked:
        fit, predict = (lambda self, paths: None), (lambda self, path: 0 * path["rewards"])
        get_state, set_state = (lambda self: {}), (lambda self, state: None)

        def __init__(self, spec):
            self.lock = threading.Lock()

    runner = LocalRunner(tmp_path, console=False)
    algo = on_targets(MAMLVPG, "torch", baseline=Locked, meta_batch_size=1)
    with pytest.raises(ConfigError, match="lacks sample_tasks"):
        runner.setup(algo, Target, eval_env="Pendulum-v1", eval_episodes=1)
    runner.setup(algo, Target)
    with pytest.warns(UserWarning, match="will not say how to adapt"):
        runner.train(1, 20)
    assert mean_of(garage_lite.load_policy(tmp_path)) == mean_of(algo.policy) != 0


@pytest.mark.parametrize(
    ("name", "setting"),
    [("promp", "meta_batch_size"), ("promp", "envs_per_task"), ("rl2", "episodes_per_trial")],
)
def test_the_settings_that_shaped_the_sampler_are_refused_afterwards(
    backend_name, tmp_path, name, setting
):
    env = GymEnv(POINT, max_episode_length=3)
    algo = make_algorithm(name, env.spec, backend=backend_name, config=TINY)
    algo.meta_batch_size = 3
    runner, restored = LocalRunner(tmp_path, console=False), LocalRunner(console=False)
    runner.setup(algo, env)
    runner.save()
    restored.restore(tmp_path)
    for each in (runner, restored):
        assert each.sampler.meta_batch_size == each.algo.meta_batch_size == 3
        with pytest.raises(ConfigError, match=f"{setting} cannot change"):
            setattr(each.algo, setting, 5)
        assert getattr(each.algo, setting) != 5
    setattr(algo.clone(), setting, 5)
    adapt(tmp_path, env)  # The policy file still needs no pickle.
