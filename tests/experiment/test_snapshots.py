import contextlib
import json
import os
import threading

import gymnasium
import numpy as np
import pytest

from garage_lite.core import ConfigError, NonFiniteError, StateError, StorageError
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner
from tests.experiment.helpers import (
    BATCH_SIZE,
    N_EPOCHS,
    Crash,
    Drifter,
    assert_same_run,
    crash_at,
    resume,
    rewrite,
    rows,
    set_up,
    snapshot_epochs,
    snapshot_file,
    stored_weights,
    train,
    train_and_crash,
)


def restored(source, folder=None, **options):
    runner = LocalRunner(folder, console=False)
    runner.restore(source, **options)
    return runner


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("mode", "gap", "expected"),
    [
        ("last", 2, [4, 6]),
        ("all", None, [0, 1, 2, 3, 4, 5, 6]),
        ("gap", 4, [0, 4, 6]),
        ("none", None, []),
    ],
)
def test_modes(tmp_path, unbroken, mode, gap, expected):
    train(tmp_path, mode=mode, gap=gap)
    assert snapshot_epochs(tmp_path) == expected
    assert_same_run(tmp_path, unbroken)


@pytest.mark.parametrize(("seconds_to_save", "expected"), [(0, [0, 2, 4, 6]), (1, [0, 5, 6])])
def test_by_default_they_are_spaced_by_time_and_cost(
    tmp_path, monkeypatch, seconds_to_save, expected
):
    clock, saved = [0.0], []
    monkeypatch.setattr("time.monotonic", lambda: clock[0])

    class Slow(Drifter):
        def update(self, steps):
            clock[0] += 21
            self.n_updates = getattr(self, "n_updates", 0) + 1

        def get_state(self):
            clock[0] += seconds_to_save
            saved.append(getattr(self, "n_updates", 0))
            return {}

        def set_state(self, state): ...

        def __getstate__(self):
            return {}

    train(tmp_path, Slow)
    assert saved == expected


@pytest.mark.parametrize("is_named", [False, True])
def test_resuming_keeps_the_snapshot_settings(tmp_path, is_named):
    train_and_crash(tmp_path, mode="all", gap=None)
    restored(tmp_path, tmp_path if is_named else None).resume()
    assert snapshot_epochs(tmp_path) == list(range(7))


def test_an_earlier_epoch_goes_on_only_in_a_new_folder(tmp_path, unbroken):
    old, new = tmp_path / "old", tmp_path / "new"
    train(old, mode="all")
    before = contents(old)
    with pytest.raises(StorageError, match="would overwrite"):
        restored(old, from_epoch=2).resume()
    with pytest.raises(StorageError, match="not of 9"):
        restored(old, from_epoch=9)
    restored(old, new, from_epoch=2).resume()
    assert_same_run(new, unbroken)
    assert contents(old) == before


def flip(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


DAMAGE = {
    "empty": lambda data: b"",
    "cut in the header": lambda data: data[:100],
    "cut in the arrays": lambda data: data[:-10],
    "zeroed": lambda data: bytes(len(data)),
    "flipped in an array": lambda data: flip(data, len(data) - 50),
    "flipped in a value": lambda data: flip(data, data.index(b"n_epochs") + 12),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_snapshot_falls_back_to_the_one_before(tmp_path, unbroken, damage):
    train_and_crash(tmp_path, epoch=6)
    newest = snapshot_file(tmp_path, 4)
    newest.write_bytes(DAMAGE[damage](newest.read_bytes()))
    with pytest.warns(UserWarning, match="damaged.*Falling back to epoch 2"):
        resume(tmp_path)
    assert_same_run(tmp_path, unbroken)
    assert newest.with_suffix(".damaged").exists()


def test_no_usable_snapshot_is_an_error(tmp_path):
    with pytest.raises(StorageError, match="no snapshot"):
        resume(tmp_path)
    train_and_crash(tmp_path, epoch=1)
    snapshot_file(tmp_path, 0).write_bytes(b"")
    with pytest.raises(StorageError, match="damaged"):
        resume(tmp_path)


def test_what_a_killed_writer_left_is_removed(tmp_path):
    train_and_crash(tmp_path)
    left = [tmp_path / name for name in (".tmpAb12Cd", "snapshots/.tmpAb12Cd", ".a.csv.partial")]
    for file in left:
        file.write_text("half")
    resume(tmp_path)
    assert not any(file.exists() for file in left)


@contextlib.contextmanager
def files_limited_to(n_bytes):
    """The system fails a write in mid-file, as it does when the disk is full."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


class Hoarder(Drifter):
    def update(self, steps):
        super().update(steps)
        self.hoard = getattr(self, "hoard", b"") + bytes(2_000_000)


def test_a_full_disk_leaves_the_last_good_snapshot(tmp_path, unbroken):
    with (
        files_limited_to(5_000_000),
        pytest.warns(UserWarning, match="No snapshot at epoch [345]; training goes on"),
        pytest.raises(StorageError, match="free space"),
    ):
        train(tmp_path, Hoarder, gap=1)
    assert sorted(os.listdir(tmp_path / "snapshots")) == [
        snapshot_file(tmp_path, epoch).name for epoch in (1, 2)
    ]
    assert_same_run(tmp_path, unbroken)
    resume(tmp_path)
    assert_same_run(tmp_path, unbroken)


def test_a_state_that_cannot_be_written_leaves_the_last_good_snapshot(tmp_path):
    class Spoiled(Drifter):
        def update(self, steps):
            self.extra = (n for n in range(3))

        def get_state(self):
            return {"extra": getattr(self, "extra", None)}

        def set_state(self, state): ...

    with (
        pytest.warns(UserWarning, match="No snapshot"),
        pytest.raises(StateError, match="generator cannot be pickled"),
    ):
        train(tmp_path, Spoiled, gap=1)
    assert restored(tmp_path).epoch == 0


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_weights_that_are_not_finite_reach_no_file(tmp_path, value):
    class Diverging(Drifter):
        def train(self, runner):
            for epoch in runner.step_epochs():
                self.policy.set_param_values(self.momentum + (value if epoch == 3 else epoch))

    with pytest.raises(NonFiniteError, match="diverged by epoch 4"):
        train(tmp_path, Diverging, gap=1)
    assert set(stored_weights(tmp_path)) == {2}
    assert set(restored(tmp_path).policy.get_param_values()) == {2}


def test_nan_in_a_network_in_a_list_reaches_no_file(tmp_path):
    class Diverging(Drifter):
        def __init__(self, spec):
            super().__init__(spec)
            self.critics = [self.policy.clone("critic")]

        def update(self, steps):
            self.critics[0].set_param_values(self.momentum + np.nan)

    with pytest.raises(NonFiniteError, match="of critic"):
        train(tmp_path, Diverging, gap=1)
    assert snapshot_epochs(tmp_path) == [0]


def test_a_newer_snapshot_is_refused_and_not_passed_over(tmp_path):
    train_and_crash(tmp_path)
    rewrite(snapshot_file(tmp_path, 2), version=3)
    with pytest.raises(StorageError, match=r"format version 3.*upgrade"):
        resume(tmp_path)


def test_a_newer_config_is_refused_and_a_damaged_one_mended(tmp_path):
    train_and_crash(tmp_path)
    file = tmp_path / "config.json"
    config = json.loads(file.read_text())
    file.write_text(json.dumps({**config, "format_version": 2}))
    with pytest.raises(StorageError, match=r"config\.json has format version 2.*upgrade"):
        resume(tmp_path)
    file.write_text("{")
    resume(tmp_path)
    assert json.loads(file.read_text()) == config


def test_a_new_run_refuses_a_used_folder(tmp_path):
    train(tmp_path, mode="none")
    before = contents(tmp_path)
    with pytest.raises(StorageError, match="holds a run already"):
        train(tmp_path)
    assert contents(tmp_path) == before


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match="Cannot use"):
        train(tmp_path / "file")


def test_a_run_that_went_on_since_it_was_restored_is_left_alone(tmp_path, unbroken):
    train_and_crash(tmp_path)
    late = restored(tmp_path)
    resume(tmp_path)
    with pytest.raises(StorageError, match="Another process has continued"):
        late.resume()
    assert_same_run(tmp_path, unbroken)


def test_other_parts_are_refused(unbroken):
    class Wider(Drifter):
        def __init__(self, spec):
            self.policy = type(Drifter(spec).policy)(spec, hidden_sizes=(5,))

    with pytest.raises(StateError, match="does not fit"):
        set_up(None, Wider).restore(unbroken)
    with pytest.raises(ConfigError, match="After setup"):
        set_up(None).restore(unbroken, backend="tf")


def test_a_run_that_crashed_before_its_first_row_resumes(tmp_path, unbroken):
    with pytest.raises(Crash):
        set_up(tmp_path, callbacks=[crash_at(1)]).train(N_EPOCHS, BATCH_SIZE)
    assert rows(tmp_path) == []
    resume(tmp_path)
    assert_same_run(tmp_path, unbroken)


def test_an_env_that_cannot_be_saved_starts_new_episodes(tmp_path):
    def make_env():
        env = gymnasium.make("CartPole-v1")
        env.unwrapped.connection = threading.Lock()
        return env

    runner = LocalRunner(tmp_path, console=False)
    runner.setup(Drifter(GymEnv(make_env).spec), make_env)
    with pytest.warns(UserWarning, match="new episodes"):
        runner.train(2, BATCH_SIZE), resume(tmp_path, steps=4 * BATCH_SIZE)
    assert [row["TotalEnvSteps"] for row in rows(tmp_path)] == ["30", "60", "90", "120"]
