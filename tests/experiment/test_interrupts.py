"""Real processes get real signals."""

import signal
import sys
import threading
import time

import pytest

from garage_lite.core import StorageError
from tests.experiment.helpers import (
    assert_same_run,
    resume,
    rows,
    snapshot_epochs,
    train,
    train_built_in,
)

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

WAITS_IN_EPOCH_3 = """
import signal, sys
from tests.experiment.helpers import Drifter, train

class Waiting(Drifter):
    def train(self, runner):
        for epoch in runner.step_epochs():
            steps = runner.obtain_steps()
            if epoch == 2 and getattr(sys, "is_first_process", False):
                print("waiting", flush=True)
                sys.stdin.readline()
            self.update(steps)

sys.is_first_process = True
signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs inherit SIG_IGN.
train(sys.argv[1], Waiting, gap=100)
"""


@pytest.fixture
def waiting(start, tmp_path):
    process = start(WAITS_IN_EPOCH_3, tmp_path)
    assert process.stdout.readline() == "waiting\n", process.stderr.read()
    return process


@pytest.mark.parametrize(("name", "status"), [("SIGINT", -2), ("SIGTERM", 143)])
def test_a_signal_ends_the_run_after_its_epoch(waiting, tmp_path, unbroken, name, status):
    waiting.send_signal(getattr(signal, name))
    waiting.communicate("\n")
    assert waiting.returncode == status
    assert snapshot_epochs(tmp_path) == [0, 3]
    assert "garage-lite resume" in (tmp_path / "debug.log").read_text()
    resume(tmp_path)
    assert_same_run(tmp_path, unbroken)


def test_sigusr1_takes_a_snapshot_and_the_run_goes_on(waiting, tmp_path, unbroken):
    waiting.send_signal(signal.SIGUSR1)
    waiting.communicate("\n")
    assert waiting.returncode == 0
    assert snapshot_epochs(tmp_path) == [3, 6]
    assert_same_run(tmp_path, unbroken)


def test_a_second_ctrl_c_ends_it_at_once(waiting, tmp_path, unbroken):
    waiting.send_signal(signal.SIGINT)
    assert any("Ctrl-C again" in line for line in waiting.stderr)
    waiting.send_signal(signal.SIGINT)
    assert waiting.wait() == -signal.SIGINT
    assert (snapshot_epochs(tmp_path), len(rows(tmp_path))) == ([0], 2)
    resume(tmp_path)
    assert_same_run(tmp_path, unbroken)


def test_a_second_writer_is_refused_until_the_first_dies(waiting, tmp_path, unbroken):
    for write in (resume, train):
        with pytest.raises(StorageError, match="Another process is writing"):
            write(tmp_path)
    assert len(rows(tmp_path)) == 2
    waiting.kill()
    waiting.wait()
    resume(tmp_path)
    assert_same_run(tmp_path, unbroken)


def test_the_programs_own_handler_stays_in_charge(tmp_path):
    received, usual = [], signal.getsignal(signal.SIGINT)
    before = signal.signal(signal.SIGTERM, lambda number, frame: received.append(number))
    try:
        train(tmp_path, callbacks=[lambda runner: signal.raise_signal(signal.SIGTERM)])
    finally:
        signal.signal(signal.SIGTERM, before)
    assert len(received) == len(rows(tmp_path)) == 6
    assert signal.getsignal(signal.SIGINT) == usual


def test_it_trains_outside_the_main_thread(tmp_path, unbroken):
    thread = threading.Thread(target=train, args=[tmp_path])
    thread.start()
    thread.join()
    assert_same_run(tmp_path, unbroken)


NEVER_FINISHES = """
import sys
from tests.experiment.helpers import train_built_in

wait = lambda runner: runner.epoch == 12 and sys.stdin.readline()
train_built_in(*sys.argv[1:], n_epochs=12, snapshot_gap=1, callbacks=[wait])
"""


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_a_killed_run_ends_as_an_unbroken_one(start, tmp_path, backend_name, algo):
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    process = start(NEVER_FINISHES, algo, backend_name, killed)
    while max(snapshot_epochs(killed), default=0) < 5:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    resume(killed)
    train_built_in(algo, backend_name, whole, n_epochs=12)
    assert_same_run(killed, whole)
