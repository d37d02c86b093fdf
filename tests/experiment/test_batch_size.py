"""A run whose epochs change their size, and the runner as a context manager."""

import numpy as np
import pytest
from typer.testing import CliRunner

import garage_lite
from garage_lite.algos import BC, CEM, Trainable
from garage_lite.cli.app import app
from garage_lite.core import ConfigError
from garage_lite.core.backend import backend_module
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner, tabular
from garage_lite.multiagent import NaiveSelfPlay, RandomGameAgent, SelfPlay, generate_task
from garage_lite.np.policies import CategoricalMLPPolicy, UniformRandomPolicy
from tests.experiment.helpers import (
    Crash,
    Drifter,
    assert_same_run,
    crash_at,
    read_config,
    resume,
    rows,
    set_up,
    train,
    train_and_crash,
    train_built_in,
)
from tests.sampler.helpers import Counter


class Telling(Drifter):
    def train(self, runner):
        for _ in runner.step_epochs():
            tabular.record("Progress", runner.progress)
            tabular.record("Planned", runner.planned_env_steps)
            self.update(runner.obtain_steps())


class Offline(Trainable):
    """It cannot count its gradient steps, of which an epoch has ten and one for every ten rows."""

    def __init__(self, spec):
        self.policy = CategoricalMLPPolicy(spec)

    def planned_gradient_steps(self, batch_size):
        return 10 + batch_size // 10

    def train(self, runner):
        for _ in runner.step_epochs():
            tabular.record("Progress", runner.progress)


def column(folder, name):
    return [float(row[name]) for row in rows(folder)]


def plan_in_config(folder):
    return read_config(folder)["steps"], read_config(folder)["batch_size"]


def test_a_with_block_closes_the_runner_even_after_an_error():
    env = Counter()
    with pytest.raises(Crash), LocalRunner(console=False) as runner:  # noqa: PT012
        runner.setup(Drifter(GymEnv(env).spec), lambda: env, callbacks=[crash_at(1)])
        runner.train(2, 4)
    assert env.is_closed
    with LocalRunner():
        pass


def test_progress_and_the_plan_add_up_the_epochs(tmp_path, capsys):
    runner = set_up(tmp_path, Telling)
    runner.train(2, 10)
    runner.resume(3, batch_size=60)
    seen = []
    runner = LocalRunner(callbacks=[lambda runner: seen.append(runner.planned_env_steps)])
    runner.restore(tmp_path)
    runner.resume(5, batch_size=40)
    assert (
        column(tmp_path, "Planned") == column(tmp_path, "TotalEnvSteps") == [10, 20, 80, 120, 160]
    )
    assert column(tmp_path, "Progress") == [0, 10 / 20, 20 / 80, 80 / 160, 120 / 160]
    assert (seen, runner.planned_env_steps, runner.progress) == ([120, 160], 160, 1)
    assert plan_in_config(tmp_path) == (160, 40)
    assert "160/160 steps" in capsys.readouterr().out


def test_progress_in_gradient_steps(tmp_path):
    runner = set_up(tmp_path, Offline)
    runner.train(2, 10)
    runner.resume(4, batch_size=40)
    assert column(tmp_path, "GradientSteps") == [11, 22, 36, 50]
    assert column(tmp_path, "Progress") == pytest.approx([0, 0.5, 0.2, 0.6])


def test_the_runner_keeps_the_number_of_epochs(tmp_path):
    train_and_crash(tmp_path)
    runner = LocalRunner(console=False)
    runner.restore(tmp_path)
    runner.resume(batch_size=10)
    assert column(tmp_path, "TotalEnvSteps") == [30, 60, 70, 80, 90, 100]


@pytest.mark.parametrize(
    ("options", "totals", "plan"),
    [
        ({"batch_size": 60}, [120, 180], (180, 60)),
        ({"batch_size": 49}, [110, 160, 210], (180, 50)),
        ({"batch_size": 10, "steps": 75}, [70, 80], (75, 10)),
    ],
)
def test_resume_by_name_keeps_the_total_of_steps(tmp_path, options, totals, plan):
    train_and_crash(tmp_path)
    resume(tmp_path, **options)
    assert column(tmp_path, "TotalEnvSteps") == [30, 60, *totals]
    assert plan_in_config(tmp_path) == plan


def test_a_later_total_counts_the_earlier_sizes(tmp_path):
    train_and_crash(tmp_path)
    result = CliRunner().invoke(app, ["resume", str(tmp_path), "--batch-size", "120"])
    assert "Finished 180 steps" in result.stdout
    assert resume(tmp_path, steps=400).total_env_steps == 420
    with pytest.raises(ConfigError, match=r"\(2 epochs, 60 steps\) is less .* 420 steps"):
        resume(tmp_path, steps=50)


def test_a_requeued_script_changes_the_size_once(tmp_path):
    def script(folder, *callbacks):
        runner = set_up(folder, Telling, resume=True, gap=1, callbacks=callbacks)
        runner.train(2, 30)
        runner.resume(4, batch_size=10)
        runner.resume(6, batch_size=20)

    script(tmp_path / "whole")
    for epoch in (2, 3, 4, 5, 6):
        with pytest.raises(Crash):
            script(tmp_path / "cut", crash_at(epoch))
    for _ in range(2):
        script(tmp_path / "cut")
        assert_same_run(tmp_path / "cut", tmp_path / "whole")
    assert column(tmp_path / "cut", "TotalEnvSteps") == [30, 60, 70, 80, 100, 120]


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_a_requeued_command_goes_on_exactly_with_the_new_size(tmp_path, algo, backend_name):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    for folder in (whole, cut):
        with pytest.raises(Crash):
            train_built_in(algo, backend_name, folder, n_epochs=4, callbacks=[crash_at(3)])
    resume(whole, batch_size=32)
    with pytest.raises(Crash):
        resume(cut, batch_size=32, callbacks=[crash_at(5)])
    config = read_config(cut) | {"batch_size": 64}
    garage_lite.train(algo, "CartPole-v1", out=cut, config=config, resume=True, console=False)
    assert_same_run(cut, whole)
    assert column(cut, "TotalEnvSteps") == [64, 128, 160, 192, 224, 256]


def check_epochs_follow_the_plan(folder, first, overshoot):
    """Two epochs of the first size, two of half of it, and one of twice it."""
    resume(folder, steps=3 * first, batch_size=first // 2)
    resume(folder, steps=5 * first, batch_size=2 * first)
    surplus = np.array(column(folder, "TotalEnvSteps")) - first * np.array([1, 2, 2.5, 3, 5])
    assert 0 <= surplus.min() <= surplus.max() <= overshoot


@pytest.mark.torch
@pytest.mark.parametrize(
    ("algo", "env", "config"),
    [
        ("a2c", "CartPole-v1", {"n_envs": 2}),
        (
            "maml-vpg",
            "garage_lite/PointNavigation-v0",
            {"meta_batch_size": 2, "rollouts_per_meta_task": 1},
        ),
    ],
)
def test_algorithms_that_step_up_to_a_target(tmp_path, algo, env, config):
    config = {**config, "batch_size": 160, "compile": False, "eval_episodes": 0}
    garage_lite.train(algo, env, steps=320, out=tmp_path, config=config, console=False)
    check_epochs_follow_the_plan(tmp_path, 160, overshoot=0)


def test_evolution_steps_up_to_the_target(tmp_path):
    set_up(tmp_path, lambda spec: CEM(spec, CategoricalMLPPolicy(spec))).train(2, 200)
    check_epochs_follow_the_plan(tmp_path, 200, overshoot=50)


class Watching(RandomGameAgent):
    def take_metrics(self):
        return {"Progress": self.progress}


def test_self_play_steps_up_to_the_target(tmp_path):
    task, runner = generate_task("TicTacToe-v0"), LocalRunner(tmp_path, console=False)
    runner.setup(SelfPlay(task, Watching(task), NaiveSelfPlay(), eval_episodes=0), task, n_envs=1)
    runner.train(2, 100)
    check_epochs_follow_the_plan(tmp_path, 100, overshoot=9)
    assert column(tmp_path, "Progress") == pytest.approx([1 / 2, 1, 5 / 6, 1, 1], abs=0.05)


@pytest.mark.torch
def test_the_schedules_of_bc_follow_the_steps(tmp_path):
    def make(spec):
        policy = backend_module("torch", "policies").CategoricalMLPPolicy(spec)
        return BC(spec, policy, UniformRandomPolicy(spec), compile=False)

    train_and_crash(tmp_path, make)
    seen = []
    resume(tmp_path, batch_size=60, callbacks=[lambda run: seen.append(run.algo.run_progress)])
    assert seen == pytest.approx([1 / 3, 2 / 3])


@pytest.mark.parametrize("size", [0, -1, 2.5, "many", True, 10**9])
def test_a_bad_size_is_refused_and_changes_nothing(size, tmp_path):
    runner = train(tmp_path)
    with pytest.raises(ConfigError, match="batch_size must be"):
        runner.resume(9, batch_size=size)
    with pytest.raises(ConfigError, match="batch_size must be"):
        resume(tmp_path, steps=500, batch_size=size)
    assert (runner.n_epochs, runner.batch_size, plan_in_config(tmp_path)) == (6, 30, (180, 30))


@pytest.mark.parametrize("callbacks", [[], [LocalRunner.stop]], ids=["finished", "stopped"])
def test_a_size_that_no_epoch_would_get_is_refused(tmp_path, callbacks):
    runner = train(tmp_path, callbacks=callbacks)
    for go_on in (runner.resume, lambda **size: resume(tmp_path, **size)):
        with pytest.raises(ConfigError, match="no epoch would get the new batch_size"):
            go_on(batch_size=10)
    assert runner.batch_size == 30
