"""`call`, `get_attr` and `set_attr` reach every env, and what they change lasts."""

import os
import signal
import threading

import gymnasium
import numpy as np
import pytest

from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv, MultiTaskEnv, PointEnv, normalize
from garage_lite.experiment import ExperimentContext, LocalRunner, set_seed
from garage_lite.sampler import LocalSampler, MAMLSampler, MultiprocessingSampler
from tests.experiment.helpers import Crash, Drifter, crash_at, rows
from tests.sampler.helpers import Constant, Counter


class Levels(Counter):
    """Pays its level at each of two steps."""

    def __init__(self):
        super().__init__(length=2)
        self.level = 1

    def harder(self, by=1):
        self.level += by
        return self.level

    def randomize(self):
        self.level = self.np_random.uniform()

    def note(self, file):
        with open(file, "a") as opened:
            opened.write("x")

    def process(self):
        return os.getpid()

    def reward(self):
        return float(self.level)


class Unsaved(Levels):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


class PartlySaved(Levels):
    def get_state(self):
        return self.t

    def set_state(self, state):
        self.t = state


def wrapped():
    return gymnasium.wrappers.PassiveEnvChecker(Levels())


def workers(env, **options):
    return MultiprocessingSampler(env, n_workers=2, **options)


def rewards(sampler):
    return sampler.obtain_steps(Constant(), sampler.n_envs).rewards[0].tolist()


def set_up(folder, env, *callbacks, **options):
    runner = LocalRunner(ExperimentContext(folder, snapshot_gap=1), console=False)
    set_seed(1)
    options = {"n_envs": 2, "eval_episodes": 1, "eval_gap": 1, "check_resume": False, **options}
    runner.setup(Drifter(GymEnv(Levels()).spec), env, callbacks=callbacks, **options)
    return runner


def column(folder, name):
    return [float(row[name]) for row in rows(folder)]


def harder(runner):
    runner.sampler.call("harder")


@pytest.mark.parametrize("make", [LocalSampler, workers])
def test_every_env_is_reached_through_its_wrappers(make):
    with make(wrapped, n_envs=3) as sampler:
        assert sampler.call("harder", by=2) == [3] * 3
        assert rewards(sampler) == sampler.get_attr("level") == [3] * 3
        sampler.set_attr("level", 7)
        assert rewards(sampler) == [7] * 3


def test_a_meta_sampler_reaches_its_envs():
    with MAMLSampler(PointEnv(), meta_batch_size=2) as sampler:
        sampler.call("set_task", {"goal": np.array([3.0, 4.0])})
        assert np.array(sampler.get_attr("goal")).tolist() == [[3, 4]] * 2


def test_each_task_of_a_multi_task_env_is_reached():
    sampler = LocalSampler(lambda: MultiTaskEnv([Levels, Levels, Levels]), n_envs=2)
    assert sampler.call("harder") == [[2] * 3] * 2
    assert rewards(sampler) == [2] * 2


def test_each_env_gets_a_copy_and_a_dotted_name_leads_inside():
    sampler, value = LocalSampler(Levels, n_envs=2), []
    sampler.set_attr("actions", value)
    sampler.call("actions.append", 5)
    assert (value, sampler.get_attr("actions")) == ([], [[5], [5]])


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda s: s.set_attr("levl", 2), "'levl'. Did you mean 'level'"),
        (lambda s: s.get_attr("level.size"), "has no level.size"),
        (lambda s: s.call("level"), "level is no method"),
        (lambda s: s.call("reset"), "calls reset itself"),
        (lambda s: s.set_attr("action_space", None), "cannot change"),
        (lambda s: s.set_attr("level", threading.Lock()), "must pickle"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(use, message):
    with pytest.raises(ConfigError, match=message):
        use(LocalSampler(wrapped))


def test_a_replaced_worker_gets_the_changes():
    with workers(Levels, n_envs=2) as sampler:
        sampler.set_attr("level", 5)
        sampler.call("harder")
        sampler.call("harder")
        os.kill(sampler.call("process")[1], signal.SIGKILL)
        with pytest.warns(UserWarning, match="is replaced"):
            assert rewards(sampler) == [7, 7]


@pytest.mark.parametrize(
    "make",
    [lambda: Levels, Levels, lambda: GymEnv(Levels), lambda: PartlySaved],
    ids=["function", "object", "adapter of a function", "own state"],
)
@pytest.mark.parametrize("is_set_up", [False, True], ids=["cold", "after setup"])
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_curriculum_reaches_evaluation_and_survives_resume(tmp_path, make, is_set_up):
    with pytest.raises(Crash):
        set_up(tmp_path, make(), harder, crash_at(3)).train(4, 4)
    runner = set_up(tmp_path, make()) if is_set_up else LocalRunner(console=False)
    runner.callbacks = [harder]
    runner.restore(tmp_path)
    runner.resume()
    for name in ("AverageReturn", "Evaluation/AverageReturn"):
        assert column(tmp_path, name) == [2, 4, 6, 8]


@pytest.mark.parametrize("options", [{}, {"sampler": "multiprocessing", "n_workers": 1}])
def test_changes_survive_where_the_envs_state_does_not(tmp_path, options):
    first = set_up(tmp_path, Unsaved, harder, **options)
    first.train(2, 4)
    first.close()
    runner = LocalRunner(console=False)
    with pytest.warns(UserWarning, match="does not go on exactly"):
        runner.restore(tmp_path)
    runner.resume(3)
    runner.close()
    assert column(tmp_path, "AverageReturn") == [2, 4, 6]


def test_a_change_before_the_first_step_and_one_of_a_wrappers_setting_survive(tmp_path):
    first = set_up(tmp_path, lambda: normalize(Levels()))
    first.sampler.set_attr("level", 3)
    first.sampler.set_attr("scale_reward", 10.0)
    first.train(1, 4)
    runner = LocalRunner(console=False)
    runner.restore(tmp_path)
    assert rewards(runner.sampler) == [30, 30]


def test_evaluation_can_have_a_level_of_its_own(tmp_path):
    first = set_up(tmp_path, Levels, harder)
    first.eval_sampler.set_attr("level", 10)
    assert first.eval_sampler.call("harder") == first.eval_sampler.get_attr("level") == [11]
    first.train(2, 4)
    runner = LocalRunner(console=False)
    runner.restore(tmp_path)
    runner.resume(3)
    assert column(tmp_path, "AverageReturn") == [2, 4, 6]
    assert column(tmp_path, "Evaluation/AverageReturn") == [22] * 3


def test_a_call_that_draws_random_numbers_gives_the_same_evaluation_each_time(tmp_path):
    set_up(tmp_path, Levels, lambda r: r.epoch == 1 and r.sampler.call("randomize")).train(3, 4)
    before, second, third = column(tmp_path, "Evaluation/AverageReturn")
    assert second == third < before


def test_an_eval_env_is_left_as_it_was_given(tmp_path):
    set_up(tmp_path, Levels, harder, eval_env=Levels).train(2, 4)
    assert column(tmp_path, "Evaluation/AverageReturn") == [2, 2]


def test_a_call_that_changes_nothing_is_not_repeated(tmp_path):
    runner = set_up(None, Levels)
    runner.sampler.call("note", tmp_path / "calls")
    runner.train(2, 4)
    assert (tmp_path / "calls").read_text() == "xx"


def test_large_arguments_do_not_pile_up():
    sampler = LocalSampler(Levels)
    with pytest.warns(UserWarning, match="past 16 MB"):
        [sampler.call("__setattr__", "level", np.full(2**20, float(n))) for n in range(5)]
    assert len(sampler.get_state()["changes"]["entries"].data) < 2**24
