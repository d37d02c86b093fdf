"""config.json tells the settings that are in effect."""

import shutil

import pytest

import garage_lite
from garage_lite.algos import PPO
from garage_lite.core import Linear
from garage_lite.core.backend import backend_module
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner, checkpoint_writer
from garage_lite.np.baselines import ZeroBaseline
from tests.experiment.helpers import (
    ROOT,
    Crash,
    Drifter,
    assert_same_run,
    crash_at,
    read_config,
    resume,
    set_up,
    train,
    train_built_in,
)


class Tunable(Drifter):
    def __init__(self, spec, speed=1.0, sizes=(1, 2), schedule=None, data=range(1000)):
        super().__init__(spec)
        self.speed, self._sizes, self.data = speed, sizes, list(data)
        self.schedule, self.counter = schedule or Linear(0.5), 0


class OwnInit(PPO):
    def __init__(self, *args, bonus=0.5, **kwargs):
        super().__init__(*args, **kwargs)
        self.bonus = bonus


def make_scaled(env_spec, backend, speed=1.0):
    return Tunable(env_spec, speed=10 * speed)


def assign(epoch, **settings):
    def callback(runner):
        if runner.epoch == epoch:
            for name, value in settings.items():
                setattr(runner.algo, name, value)

    return callback


def ppo_from_parts(folder, backend_name, cls=PPO, *, eval_episodes=0, **settings):
    env, runner = GymEnv("CartPole-v1"), LocalRunner(folder, console=False)
    policy = backend_module(backend_name, "policies").CategoricalMLPPolicy(env.spec)
    algo = cls(env.spec, policy, ZeroBaseline(env.spec), compile=False, update_epochs=1, **settings)
    runner.setup(algo, env, eval_episodes=eval_episodes)
    return runner


def test_a_plain_algorithm_is_described_by_the_attributes_that_its_constructor_names(tmp_path):
    train(tmp_path, Tunable)
    described = read_config(tmp_path)["algo"]
    assert described.pop("schedule")["start"] == 0.5
    assert described == {"class": "Tunable", "speed": 1.0, "sizes": [1, 2]}


def test_an_assignment_shows_after_its_epoch_and_the_last_one_at_the_end(tmp_path):
    seen = []
    callbacks = [
        lambda runner: seen.append(read_config(tmp_path)["algo"]["speed"]),
        assign(2, speed=2.0),
        assign(6, speed=3.0),
    ]
    train(tmp_path, Tunable, gap=100, callbacks=callbacks)
    assert seen == [1.0, 1.0, 2.0, 2.0, 2.0, 2.0]
    assert read_config(tmp_path)["algo"]["speed"] == 3.0


def test_an_assignment_after_restore_shows(tmp_path):
    train(tmp_path, Tunable)
    runner = LocalRunner(console=False)
    runner.restore(tmp_path)
    runner.algo.speed = 4.0
    runner.save()
    assert read_config(tmp_path)["algo"]["speed"] == 4.0


def test_a_setting_that_a_crash_undid_is_gone_again(tmp_path):
    with pytest.raises(Crash):
        train(tmp_path, Tunable, gap=2, callbacks=[assign(3, speed=2.0), crash_at(4)])
    assert read_config(tmp_path)["algo"]["speed"] == 2.0
    assert resume(tmp_path).algo.speed == read_config(tmp_path)["algo"]["speed"] == 1.0


def test_setup_and_restore_show_the_new_evaluation_settings(tmp_path):
    train(tmp_path, eval_episodes=1)
    runner = set_up(tmp_path, eval_episodes=2, eval_gap=3)
    runner.restore(tmp_path)
    runner.resume(7)
    config = read_config(tmp_path)
    assert (config["eval_episodes"], config["eval_gap"], config["seed"]) == (2, 3, 1)


@pytest.mark.parametrize("cls", [PPO, OwnInit])
def test_setup_and_restore_show_the_new_settings(backend_name, tmp_path, cls):
    ppo_from_parts(tmp_path, backend_name, cls, lr=1e-3).train(1, 32)
    runner = ppo_from_parts(tmp_path, backend_name, cls, lr=5e-2)
    runner.restore(tmp_path)
    runner.callbacks.append(assign(2, discount=0.5))
    runner.resume(2)
    described = read_config(tmp_path)["algo"]
    assert (described["class"], described["lr"], described["discount"]) == (cls.__name__, 5e-2, 0.5)
    assert "kwargs" not in described


def test_the_config_of_a_run_by_name_repeats_what_was_assigned(backend_name, tmp_path):
    first, again, given = tmp_path / "first", tmp_path / "again", tmp_path / "given"
    changes = {"lr": Linear(0.01, 0.001), "discount": 0.5}
    train_built_in("ppo", backend_name, first, n_epochs=1, callbacks=[assign(1, **changes)])
    garage_lite.train("ppo", "CartPole-v1", config=read_config(first), out=again, console=False)
    train_built_in("ppo", backend_name, given, n_epochs=1, **changes)
    assert_same_run(again, given)


def test_parts_that_take_over_a_run_by_name_replace_its_entries(tmp_path):
    options = {"backend": "np", "out": tmp_path, "console": False, "steps": 60}
    config = {"batch_size": 30, "n_envs": 2, "eval_episodes": 1}
    garage_lite.train(f"{__name__}:make_scaled", "CartPole-v1", config=config, **options)
    runner = LocalRunner(tmp_path, console=False, n_threads=2)
    runner.setup(Tunable((env := GymEnv("CartPole-v1")).spec), env, n_envs=2, eval_episodes=3)
    runner.restore(tmp_path)
    runner.resume(3)
    stored = read_config(tmp_path)
    assert (stored["eval_episodes"], stored["n_threads"], stored["n_envs"]) == (3, 2, 2)
    assert (stored["env"], stored["sampler"]) == ("CartPole-v1", "local")


def test_a_makers_argument_stands_until_the_setting_of_its_name_changes(tmp_path):
    name, first = f"{__name__}:make_scaled", tmp_path / "first"
    config = {"speed": 2.0, "batch_size": 30, "eval_episodes": 0}
    garage_lite.train(
        name, "CartPole-v1", backend="np", steps=60, config=config, out=first, console=False
    )
    resume(first, steps=90)
    stored = read_config(first)
    assert stored["speed"] == 2.0
    again = garage_lite.train(name, "CartPole-v1", config=stored, out=tmp_path / "b", console=False)
    assert again.algo.speed == 20.0
    resume(first, steps=120, callbacks=[assign(4, speed=7.0)])
    assert read_config(first)["speed"] == 7.0
    resume(first, steps=150, callbacks=[assign(5, speed=20.0)])
    assert read_config(first)["speed"] == 20.0


def test_a_released_run_keeps_its_entries_and_shows_an_assignment(backend_name, tmp_path):
    shutil.copytree(ROOT / "tests/stored/files/ppo", folder := tmp_path / "run")
    before, runner = read_config(folder), LocalRunner(console=False)
    runner.restore(folder, backend=backend_name)
    runner.algo.discount = 0.25
    runner.save()
    after = read_config(folder)
    changed = {name for name in before | after if before.get(name) != after.get(name)}
    assert changed - {"versions", "backend"} == {"discount"}


def test_a_setting_that_changes_in_place_shows_between_snapshots(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint_writer, "_SECONDS_BETWEEN_CONFIGS", 0.0)
    seen = []
    callbacks = [
        lambda runner: seen.append(read_config(tmp_path)["algo"]["sizes"]),
        lambda runner: runner.algo._sizes.append(runner.epoch),
    ]
    train(tmp_path, lambda spec: Tunable(spec, sizes=[]), gap=100, callbacks=callbacks)
    assert seen[:4] == [[], [1], [1, 2], [1, 2, 3]]
