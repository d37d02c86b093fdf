"""What an algorithm can tell the runner by inheriting from `Trainable`."""

import numpy as np
import pytest

from garage_lite.algos import BC, Trainable
from garage_lite.core import ConfigError, get_backend, logger
from garage_lite.core._dowel import dowel
from garage_lite.core.backend import backend_module
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner, load_policy, save_policy
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.sampler import LocalSampler
from garage_lite.tools import plot
from tests.experiment.helpers import (
    Drifter,
    assert_same_run,
    read_config,
    resume,
    rows,
    set_up,
    train,
    train_and_crash,
)


def column(folder, name):
    return [float(row[name] or "nan") for row in rows(folder)]


class Offline(Trainable):
    """An epoch is `batch_size` updates, and no env is stepped."""

    def __init__(self, spec):
        self.policy = CategoricalMLPPolicy(spec, hidden_sizes=(4,))
        self.n_updates, self.shares = 0, []

    def train(self, runner):
        for _ in runner.step_epochs():
            for _ in range(runner.batch_size):
                self.shares.append(runner.progress)
                self.n_updates += 1

    def planned_gradient_steps(self, batch_size):
        return batch_size

    def count_gradient_steps(self):
        return self.n_updates


def test_the_defaults_train_as_a_plain_object_does(tmp_path, unbroken):
    class Inheriting(Drifter, Trainable):
        pass

    train(tmp_path, Inheriting)
    assert_same_run(tmp_path, unbroken)


def test_a_plain_object_may_use_the_protocols_names_for_other_things(tmp_path):
    def fail(*arguments, **options):
        raise AssertionError("This is the user's own method.")

    names = [name for name in vars(Trainable) if not name.startswith("_")]
    train(tmp_path, type("Clashing", (Drifter,), dict.fromkeys(names, fail)), eval_episodes=1)
    assert len(column(tmp_path, "Evaluation/AverageReturn")) == 6


@pytest.mark.parametrize("own", [{"a": 1}, lambda self: "text", lambda self, key: key])
def test_a_subclass_may_have_other_things_named_settings_and_init_from(tmp_path, own):
    class Older(Drifter, Trainable):
        settings = own

        def __init__(self, spec, speed=2):
            super().__init__(spec)
            self.speed = speed

        def init_from(self, other):
            raise AssertionError("This is the user's own method.")

    train(tmp_path, Older)
    assert read_config(tmp_path)["algo"] == {"class": "Older", "speed": 2}


def test_it_chooses_its_sampler_and_its_evaluation(tmp_path):
    class Choosy(Drifter, Trainable):
        def sampler_for_run(self, env, sampler, *, n_envs, n_workers):
            return LocalSampler(env, n_envs=3 * n_envs)

        def check_evaluation_env(self, env):
            raise ConfigError(f"{env} will not do.")

        def evaluation_returns(self, sampler, n_episodes, *, seed):
            return np.arange(n_episodes)

    assert train(tmp_path, Choosy, eval_episodes=3).sampler.n_envs == 6
    assert column(tmp_path, "Evaluation/AverageReturn") == [1.0] * 6
    with pytest.raises(ConfigError, match="Acrobot-v1 will not do"):
        set_up(None, Choosy, eval_env="Acrobot-v1")


def test_the_policy_that_it_names_is_evaluated_and_saved(tmp_path):
    class Averaging(Drifter, Trainable):
        def __init__(self, spec):
            super().__init__(spec)
            self.average = self.policy.clone()

        def policy_to_save(self):
            return self.average

    algo = train(tmp_path / "run", Averaging, eval_episodes=2).algo
    save_policy(algo, tmp_path / "file")
    stored = [load_policy(tmp_path / "run", best=best) for best in (False, True)]
    for policy in (*stored, load_policy(tmp_path / "file")):
        np.testing.assert_array_equal(policy.get_param_values(), algo.average.get_param_values())
    assert len(set(column(tmp_path / "run", "Evaluation/AverageReturn"))) == 1


def test_its_own_files_follow_it_into_a_branch(tmp_path):
    class Writing(Drifter, Trainable):
        def further_run_files(self):
            return ["notes/a.txt", "elites", "never_written"]

    train(first := tmp_path / "first", Writing)
    for name in ("notes/a.txt", "notes/b.txt", "elites/1"):
        (first / name).parent.mkdir(exist_ok=True)
        (first / name).write_text(name)
    runner = LocalRunner(branch := tmp_path / "branch", console=False)
    runner.restore(first)
    runner.resume(7)
    assert (branch / "notes/a.txt").read_text() == "notes/a.txt"
    assert (branch / "elites/1").exists()
    assert not (branch / "notes/b.txt").exists()


def test_schedules_and_logs_follow_gradient_steps(tmp_path, capsys):
    env, runner = GymEnv("CartPole-v1"), LocalRunner(tmp_path)
    runner.setup(Offline(env.spec), env)
    assert runner.progress == 0
    runner.train(2, 4)
    assert runner.algo.shares == [step / 8 for step in range(8)]
    assert runner.progress == 1
    assert column(tmp_path, "GradientSteps") == [4, 8]
    assert column(tmp_path, "TotalEnvSteps") == [0, 0]
    assert capsys.readouterr().out.splitlines()[-1].startswith("8/8 gradient steps")
    config = read_config(tmp_path)
    assert (config["progress_column"], config["steps"]) == ("GradientSteps", 8)


def test_gradient_steps_resume_exactly_and_stretch_over_a_new_total(tmp_path):
    whole = train(tmp_path / "whole", Offline)
    train_and_crash(tmp_path / "broken", Offline)
    assert resume(tmp_path / "broken").algo.shares == whole.algo.shares
    assert_same_run(tmp_path / "broken", tmp_path / "whole")
    assert resume(tmp_path / "whole", steps=360).algo.shares[180] == 0.5


def test_uncounted_gradient_steps_are_taken_to_be_as_planned(tmp_path):
    class Uncounted(Offline):
        def count_gradient_steps(self):
            return None

    assert train(tmp_path, Uncounted).algo.shares[30] == 1 / 6
    assert column(tmp_path, "GradientSteps") == [30, 60, 90, 120, 150, 180]


def test_a_plan_of_no_steps_is_refused():
    class Idle(Offline):
        def planned_gradient_steps(self, batch_size):
            return 0

    with pytest.raises(ConfigError, match="planned_gradient_steps"):
        train(None, Idle)


def test_plots_take_each_runs_own_unit(tmp_path, unbroken):
    pytest.importorskip("matplotlib")

    class AlsoSampling(Offline):
        def train(self, runner):
            runner.obtain_steps()
            super().train(runner)

    train(tmp_path / "a", AlsoSampling)
    panels = plot([tmp_path / "a", unbroken], columns="Epoch").axes
    assert [panel.get_xlabel() for panel in panels] == ["GradientSteps", "TotalEnvSteps"]
    assert list(panels[0].lines[0].get_xdata()) == [30, 60, 90, 120, 150, 180]
    assert len(plot([tmp_path / "a", unbroken], columns="Epoch", x="TotalTime").axes) == 1
    (bare := tmp_path / "bare.csv").write_text("TotalEnvSteps,GradientSteps,Loss\n0,5,1\n0,10,2")
    assert plot(bare, columns="Loss").axes[0].get_xlabel() == "GradientSteps"


@pytest.mark.parametrize(("batch_size", "per_epoch"), [(3, 2), (40, 4), (70, 8)])
def test_cloning_recorded_episodes_counts_gradient_steps(
    backend_name, tmp_path, capsys, batch_size, per_epoch
):
    class Steps(dowel.LogOutput):
        def record(self, data, prefix=""): ...

        def dump(self, step=None):
            steps.append(step)

    env, steps = GymEnv("CartPole-v1"), []
    policy = backend_module(backend_name, "policies").CategoricalMLPPolicy(env.spec)
    with LocalSampler(env) as sampler:
        episodes = sampler.obtain_episodes(policy, n_episodes=2)
    algo = BC(env.spec, policy, episodes, minibatch_size=16, update_epochs=2, compile=False)
    runner = LocalRunner(tmp_path)
    runner.setup(algo, env)
    logger.add_output(Steps())
    try:
        runner.train(2, batch_size)
    finally:
        logger.remove_output_type(Steps)
    total = 2 * per_epoch
    assert steps == column(tmp_path, "GradientSteps") == [per_epoch, total]
    assert f"{total}/{total} gradient steps" in capsys.readouterr().out


def test_the_busiest_optimizer_is_found_in_lists_and_dicts(backend_name, tmp_path):
    backend = get_backend(backend_name)

    class Ensemble:
        def __init__(self, spec):
            self.policy = backend_module(backend_name, "policies").CategoricalMLPPolicy(spec)
            self.groups = {"all": [backend.optimizer(self.policy) for _ in range(2)]}
            self.cycle = []
            self.cycle.append(self.cycle)

        def train(self, runner):
            observations = backend.tensor(np.zeros((1, 4), np.float32))
            for _ in runner.step_epochs():
                self.groups["all"][1].minimize(lambda: self.policy(observations).entropy()[0])

    train(tmp_path, Ensemble, mode="none")
    assert column(tmp_path, "GradientSteps") == [1, 2, 3, 4, 5, 6]
