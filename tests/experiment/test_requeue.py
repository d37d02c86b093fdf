"""`resume=True`: one command that starts a run or continues it."""

import argparse
import dataclasses
import errno
import json
import signal
import sys
import time

import filelock
import pytest

import garage_lite
from garage_lite.core import ConfigError, StorageError
from garage_lite.envs import GymEnv
from garage_lite.experiment import ExperimentContext, LocalRunner, set_seed, wrap_experiment
from garage_lite.multiagent import train_self_play
from tests.experiment.helpers import (
    BATCH_SIZE,
    CONFIGS,
    N_EPOCHS,
    Crash,
    Drifter,
    assert_same_run,
    crash_at,
    read_config,
    resume,
    rows,
    set_up,
    snapshot_epochs,
    train,
    train_and_crash,
)


def by_name(folder, backend="torch", *, seed=None, steps=256, callbacks=(), **config):
    return garage_lite.train(
        "ppo",
        "CartPole-v1",
        backend=backend,
        steps=steps,
        seed=seed,
        out=folder,
        config={**CONFIGS["ppo"], "snapshot_gap": 2, "eval_episodes": 0, "compile": False} | config,
        callbacks=callbacks,
        console=False,
        resume=True,
    )


def test_it_starts_continues_and_then_changes_nothing(tmp_path, unbroken):
    train_and_crash(tmp_path, resume=True)
    for expected in ([3, 4, 5, 6], []):
        epochs = []
        train(tmp_path, gap=2, resume=True, callbacks=[lambda r, e=epochs: e.append(r.epoch)])
        assert epochs == expected
        assert_same_run(tmp_path, unbroken)


def test_a_run_without_a_seed_keeps_the_one_that_it_drew(tmp_path, backend_name):
    with pytest.raises(Crash):
        by_name(tmp_path / "a", backend_name, callbacks=[crash_at(4)])
    seed = read_config(tmp_path / "a")["seed"]
    set_seed(99)
    by_name(tmp_path / "a", backend_name)
    by_name(tmp_path / "b", backend_name, seed=seed)
    assert_same_run(tmp_path / "a", tmp_path / "b")
    assert read_config(tmp_path / "a") == read_config(tmp_path / "b")


@pytest.mark.torch
@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"lr": 0.5, "discount": 0.5}, "(?=.*lr is 0.01 there and 0.5 here)(?=.*discount is)"),
        ({"seed": 2}, "seed is 1 there and 2 here"),
        ({"steps": 512}, "steps is 256 there and 512 here.*garage-lite resume"),
        ({"hidden_sizes": [4]}, r"hidden_sizes is \[8\] there and \[4\] here"),
        ({"env_kwargs": {"sutton_barto_reward": True}}, "env_kwargs.sutton_barto_reward"),
    ],
)
def test_other_settings_are_refused_by_name(tmp_path, changed, message):
    by_name(tmp_path, seed=1, lr=0.01)
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    with pytest.raises(ConfigError, match=message):
        by_name(tmp_path, **{"seed": 1, "lr": 0.01, **changed})
    assert {file: file.read_bytes() for file in before} == before


@pytest.mark.torch
def test_what_the_run_itself_has_changed_is_no_other_setting(tmp_path):
    def lower_the_rate(runner):
        if runner.epoch == 1:
            runner.algo.lr = 1e-5

    by_name(tmp_path, seed=1, lr=0.01, callbacks=[lower_the_rate])
    with pytest.raises(Crash):
        resume(tmp_path, steps=512, callbacks=[crash_at(7)])
    runner = by_name(tmp_path, seed=1, lr=0.01)
    assert (runner.algo.lr, runner.total_env_steps) == (1e-5, 512)
    assert by_name(tmp_path, seed=1, lr=0.01, steps=512).epoch == 8


@pytest.mark.torch
def test_the_default_folder_gets_no_number(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert by_name(None).folder == by_name(None).folder == tmp_path / "runs/ppo-CartPole-v1"


def test_wrap_experiment(tmp_path, unbroken):
    crashes = [crash_at(4)]

    @wrap_experiment(prefix=tmp_path, resume=True, snapshot_gap=2)
    def drift(ctxt, limit=25):
        runner = LocalRunner(ctxt, console=False, callbacks=crashes)
        set_seed(1)
        env = GymEnv("CartPole-v1", max_episode_length=limit)
        runner.setup(Drifter(env.spec), env, n_envs=2)
        runner.train(N_EPOCHS, BATCH_SIZE)

    with pytest.raises(Crash):
        drift()
    crashes[:] = [crash_at(1)]  # A new start would meet it.
    with pytest.raises(ConfigError, match=r"arguments\.limit is 25 there and 30 here"):
        drift(limit=30)
    drift()
    assert_same_run(tmp_path / "drift", unbroken)


@pytest.mark.parametrize("crash", [2, 3, 4, 6, 8])
def test_a_script_of_several_phases(tmp_path, crash):
    def script(folder, *callbacks):
        runner = set_up(folder, gap=1, resume=True, callbacks=callbacks)
        runner.train(2, BATCH_SIZE)
        for total in (4, 6, 8):
            runner.policy.set_param_values(runner.policy.get_param_values() / 2)
            runner.algo.momentum += 1
            runner.resume(total)

    with pytest.raises(Crash):
        script(tmp_path / "a", crash_at(crash))
    script(tmp_path / "b")
    for _ in range(2):
        script(tmp_path / "a")
        assert_same_run(tmp_path / "a", tmp_path / "b")


@pytest.mark.torch
def test_a_setting_that_is_changed_between_phases_is_changed_once(tmp_path):
    def script(folder, *callbacks):
        runner = by_name(folder, seed=1, lr=0.01, steps=128, callbacks=callbacks)
        runner.algo.lr *= 0.5
        runner.resume(6)

    with pytest.raises(Crash):
        script(tmp_path / "a", crash_at(6))
    for name in "ab":
        script(tmp_path / name)
        assert read_config(tmp_path / name)["lr"] == 0.005
    assert_same_run(tmp_path / "a", tmp_path / "b")


@dataclasses.dataclass
class Options:
    decay: float


@pytest.mark.parametrize("bundle", [Options, argparse.Namespace, lambda decay: {decay, 5}])
def test_a_script_without_a_seed_and_with_a_bundle_of_options(tmp_path, bundle):
    @wrap_experiment(log_dir=tmp_path, resume=True, snapshot_gap=2)
    def drift(ctxt, options):
        runner, env = LocalRunner(ctxt, console=False, callbacks=crashes), GymEnv("CartPole-v1")
        runner.setup(Drifter(env.spec), env)
        runner.train(N_EPOCHS, BATCH_SIZE)

    crashes = [crash_at(4)]
    with pytest.raises(Crash):
        drift(bundle(decay=0.9))
    crashes = [crash_at(1)]
    with pytest.raises(ConfigError, match=r"settings: arguments\.options[^;]*0\.9[^;]*0\.1[^;]*$"):
        drift(bundle(decay=0.1))
    drift(bundle(decay=0.9))
    assert len(rows(tmp_path)) == N_EPOCHS


@pytest.mark.torch
def test_self_play(tmp_path):
    def play(name, callbacks=(), **changed):
        config = {"batch_size": 64, "n_envs": 4, "snapshot_gap": 1, "eval_episodes": 2, **changed}
        options = {"steps": 320, "seed": 1, "console": False, "callbacks": callbacks}
        out = tmp_path / name
        train_self_play(
            "TicTacToe-v0", scheme="delta-uniform", out=out, config=config, resume=True, **options
        )

    with pytest.raises(Crash):
        play("a", [crash_at(3)])
    with pytest.raises(ConfigError, match="eval_episodes is 2 there and 4 here"):
        play("a", eval_episodes=4)
    play("a", [crash_at(1)])
    play("b")
    assert_same_run(tmp_path / "a", tmp_path / "b")


def test_logs_without_a_snapshot_are_set_aside(tmp_path, unbroken):
    train_and_crash(tmp_path, mode="none")
    (tmp_path / "slurm.out").write_text("mine")
    for dead_end in (train, resume):
        with pytest.raises(StorageError, match=r"no snapshot.*--resume \(resume=True\)"):
            dead_end(tmp_path)
    with pytest.warns(UserWarning, match="starts again.*earlier_attempt"):
        train(tmp_path, resume=True)
    assert_same_run(tmp_path, unbroken)
    assert len(rows(tmp_path / "earlier_attempt")) == 3
    assert (tmp_path / "slurm.out").read_text() == "mine"


def test_an_imported_policy_is_not_set_aside(tmp_path):
    (tmp_path / "config.json").write_text('{"imported_from": "model.zip"}')
    with pytest.raises(StorageError, match=r"imported policy.*init_from"):
        train(tmp_path, resume=True)


def test_it_needs_a_folder():
    with pytest.raises(ConfigError, match="need a folder"):
        train(None, resume=True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs fcntl")
def test_a_lock_that_a_kill_left_without_flock_is_explained(tmp_path, monkeypatch, unbroken):
    def no_flock(descriptor, operation):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", no_flock)
    # Its holder was on another node, so nothing can tell that it is dead.
    with filelock.SoftFileLock(tmp_path / ".lock"):
        marker = (tmp_path / ".lock").read_bytes()
    (tmp_path / ".lock").write_bytes(marker)
    with pytest.raises(StorageError, match=r"without flock: delete .*\.lock"):
        train(tmp_path, resume=True)
    (tmp_path / ".lock").unlink()
    train(tmp_path, resume=True)
    assert_same_run(tmp_path, unbroken)


COMMAND = "from garage_lite.cli.app import main; main()"


@pytest.mark.torch
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_one_command_killed_ten_times_ends_as_an_unbroken_run(start, tmp_path):
    settings = {**CONFIGS["ppo"], "snapshot_gap": 3, "eval_episodes": 1, "eval_gap": 7}
    (tmp_path / "settings.json").write_text(json.dumps(settings))
    killed, whole = tmp_path / "killed", tmp_path / "whole"

    def run_in(out):
        options = ["--steps", 64 * 300, "--seed", 1, "--config", tmp_path / "settings.json"]
        return start(COMMAND, "train", "ppo", "CartPole-v1", *options, "--out", out, "--resume")

    for kill in range(10):
        process, goal = run_in(killed), max(snapshot_epochs(killed), default=-1) + 1 + kill
        while max(snapshot_epochs(killed), default=-1) < goal:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.002)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    for out in (killed, whole):
        process = run_in(out)
        _, errors = process.communicate()
        assert (process.returncode, errors) == (0, "")
    assert_same_run(killed, whole)
    best = [garage_lite.load_policy(out, best=True).get_param_values() for out in (killed, whole)]
    assert best[0].tolist() == best[1].tolist()


def test_a_context_refuses_what_is_no_flag():
    with pytest.raises(ConfigError, match="resume"):
        ExperimentContext("a", resume="runs/a")


@pytest.mark.torch
def test_a_requeued_run_says_where_it_goes_on_and_what_it_lacks(tmp_path):
    with pytest.raises(Crash):
        by_name(tmp_path, callbacks=[crash_at(2)], snapshot_gap=1)
    assert "Resuming" not in (tmp_path / "debug.log").read_text()
    by_name(tmp_path, snapshot_gap=1)
    by_name(tmp_path, snapshot_gap=1)
    log = (tmp_path / "debug.log").read_text()
    for words in ("Resuming at epoch 1 of", "goes on without them", "nothing left to train"):
        assert log.count(words) == 1
