"""What a run says when a file is in its way, or when a part cannot do what is asked of it."""

import contextlib
import io
import re
import shutil
import threading

import pytest

import garage_lite
from garage_lite.core import ConfigError, StateError, StorageError
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner, init_from, load_policy, wrap_experiment
from tests.experiment.helpers import (
    N_EPOCHS,
    Drifter,
    assert_same_run,
    resume,
    rows,
    set_up,
    snapshot_epochs,
    train,
    train_and_crash,
)
from tests.sampler.helpers import Constant


def at_epoch(epoch, action):
    return lambda runner: runner.epoch == epoch and action()


def replace_by_folder(file):
    file.unlink(missing_ok=True)
    (file / "mine").mkdir(parents=True)


def test_a_new_run_leaves_a_stored_one_alone(tmp_path, unbroken):
    train(tmp_path)
    with pytest.raises(StorageError, match=r"holds a run already.*garage-lite resume"):
        train(tmp_path, seed=2)
    assert_same_run(tmp_path, unbroken)


@pytest.mark.parametrize(
    "block", [lambda path: path.touch(), lambda path: path.symlink_to("unmounted")]
)
def test_a_default_folder_that_cannot_be_made_is_an_error(tmp_path, monkeypatch, block):
    @wrap_experiment
    def experiment(ctxt):
        pass

    monkeypatch.chdir(tmp_path)
    block(tmp_path / "runs")
    with pytest.raises(StorageError, match=r"Cannot make the folder .*experiment"):
        experiment()


class Improving(Drifter):
    def evaluation_returns(self, sampler, n_episodes, seed):
        self.score = getattr(self, "score", 0) + 1
        return [self.score]


def test_a_best_policy_that_cannot_be_written_is_a_warning(tmp_path):
    file = tmp_path / "best_policy.safetensors"
    callbacks = [
        at_epoch(1, lambda: replace_by_folder(file)),
        at_epoch(5, lambda: shutil.rmtree(file)),
    ]
    with pytest.warns(UserWarning, match=r"^Cannot write .*best_policy\.safetensors"):
        train(tmp_path, Improving, eval_episodes=1, callbacks=callbacks)
    assert load_policy(tmp_path, best=True).get_param_values().any()


class Tuned(Drifter):
    def __init__(self, spec, rate=1.0):
        super().__init__(spec)
        self.rate = rate


def test_a_config_that_cannot_be_written_is_a_warning(tmp_path):
    file = tmp_path / "config.json"

    def change(runner):
        if runner.epoch == 2:
            replace_by_folder(file)
            runner.algo.rate = 0.5

    with pytest.warns(UserWarning, match=r"^Cannot write .*config\.json"):
        train(
            tmp_path, Tuned, gap=100, callbacks=[change, at_epoch(5, lambda: shutil.rmtree(file))]
        )
    assert '"rate": 0.5' in file.read_text()


def test_a_run_goes_on_while_a_file_has_its_folders_name(tmp_path, unbroken):
    run = tmp_path / "run"
    callbacks = [at_epoch(2, lambda: (shutil.rmtree(run), run.touch())), at_epoch(5, run.unlink)]
    with pytest.warns(UserWarning) as said:  # noqa: PT030
        train(run, callbacks=callbacks)
    assert sum("folder is gone; training goes on" in str(each.message) for each in said) == 1
    assert_same_run(run, unbroken)


def test_a_folder_that_is_partly_deleted_is_used_again(tmp_path, unbroken):
    run, copy = tmp_path / "run", tmp_path / "copy"

    def replace_by_part():
        shutil.copytree(run, copy, ignore=shutil.ignore_patterns("config.json"))
        shutil.rmtree(run)
        copy.rename(run)

    with pytest.warns(UserWarning, match="deleted or replaced in mid-run"):
        assert train(run, callbacks=[at_epoch(3, replace_by_part)]).folder == run
    assert_same_run(run, unbroken)


def test_a_branch_that_cannot_copy_the_log_says_so(tmp_path):
    train_and_crash(tmp_path / "run")
    (tmp_path / "branch").mkdir()
    (tmp_path / "branch" / "progress.csv").symlink_to("unmounted/progress.csv")
    runner = LocalRunner(tmp_path / "branch", console=False)
    runner.restore(tmp_path / "run")
    with pytest.raises(StorageError, match=r"Cannot copy the run's files to .*branch"):
        runner.resume()


def test_a_number_that_a_spreadsheet_made_unclear_is_refused(tmp_path):
    train_and_crash(tmp_path)
    file = tmp_path / "progress.csv"
    header, *lines = file.read_text().replace(",", ";").replace(".", ",").splitlines()
    file.write_text("\n".join([f"{header};Mine", *(f"{line};1.234" for line in lines), ""]))
    with pytest.raises(StorageError, match=r"line 2: Mine is '1\.234'.*decimals or thousands"):
        resume(tmp_path)


def test_a_log_that_is_not_text_is_named(tmp_path):
    train_and_crash(tmp_path)
    (tmp_path / "progress.csv").write_bytes("Epoch".encode("utf-16")[:-1])
    with pytest.raises(StorageError, match=r"Cannot read .*progress\.csv"):
        resume(tmp_path)


def test_a_policy_file_that_cannot_be_read_is_named(tmp_path):
    train(tmp_path)
    replace_by_folder(tmp_path / "policy.safetensors")
    with pytest.raises(StorageError, match=r"policy\.safetensors"):
        load_policy(tmp_path)


def test_a_plot_that_cannot_be_written_is_named(tmp_path, unbroken):
    pytest.importorskip("matplotlib")
    (tmp_path / "plots").touch()
    out = tmp_path / "plots" / "curve.png"
    with pytest.raises(StorageError, match=f"Cannot write {re.escape(str(out))}"):
        garage_lite.plot(unbroken, out=out)


@pytest.mark.parametrize("error", [StateError("No memory."), RuntimeError("No memory.")])
def test_a_state_that_cannot_be_taken_is_an_error_only_after_the_last_epoch(tmp_path, error):
    class Stateless(Drifter):
        def get_state(self):
            raise error

        def set_state(self, state):
            pass

    with (
        pytest.warns(UserWarning, match=r"No snapshot at epoch .*No memory"),
        pytest.raises(StateError, match="No memory"),
    ):
        train(tmp_path, Stateless)
    assert len(rows(tmp_path)) == N_EPOCHS
    assert snapshot_epochs(tmp_path) == []


class Hooked(Drifter):
    def get_state(self):
        return {"momentum": self.momentum}

    def set_state(self, state):
        self.momentum = state["momentum"]


def test_a_snapshot_that_lacks_an_entry_names_it(tmp_path, monkeypatch):
    train_and_crash(tmp_path, Hooked)
    monkeypatch.setattr(Hooked, "set_state", lambda self, state: state["velocity"])
    with pytest.raises(StateError, match="lacks 'velocity'"):
        set_up(tmp_path, Hooked, resume=True).train(N_EPOCHS, 30)


class Plain:
    """An algorithm whose policy is not of this library."""

    def __init__(self):
        self.policy = Constant()

    def train(self, runner):
        for _ in runner.step_epochs():
            runner.obtain_steps()


def test_a_policy_that_cannot_be_stored_is_a_warning(tmp_path):
    algo, runner = Plain(), LocalRunner(tmp_path, console=False)
    algo.policy.lock = threading.Lock()
    runner.setup(algo, GymEnv("CartPole-v1"))
    with pytest.warns(UserWarning, match=r"policy\.safetensors is not written"):
        runner.train(2, 4)
    assert len(rows(tmp_path)) == 2


def test_only_a_policy_of_this_library_takes_stored_weights(unbroken):
    with pytest.raises(ConfigError, match="policy of this library's, not a Constant"):
        init_from(Plain(), unbroken)


def test_a_console_whose_reader_has_left_ends_the_run(tmp_path):
    class Closed(io.StringIO):
        def write(self, text):
            raise BrokenPipeError

    with contextlib.redirect_stdout(Closed()):
        runner, env = LocalRunner(tmp_path), GymEnv("CartPole-v1")
        runner.setup(Drifter(env.spec), env)
        with pytest.raises(BrokenPipeError):
            runner.train(2, 4)
