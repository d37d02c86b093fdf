"""Checks on two Ray nodes, one of which is lost. Only `test_cluster.py` may run this.

Each check is a driver of its own. Its folder is mounted for it alone, so the nodes find it empty.
"""

import concurrent.futures
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pytest

from garage_lite.bench import run_suite, sweep
from garage_lite.experiment import LocalRunner, load_policy
from garage_lite.sampler import RaySampler
from tests.sampler.parallel.helpers import wait_until
from tests.sampler.parallel.on_ray import require_isolation

SETTINGS = {"batch_size": 2, "snapshot_gap": 1, "rule": "lab_rules.mean:of"}


def processes_of(raylet):
    return [psutil.Process(raylet), *psutil.Process(raylet).children(recursive=True)]


def send(number, processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def check_sampling(raylet, number=signal.SIGKILL, timeout=300):
    node, steps = processes_of(raylet), []
    sampler = RaySampler("lab_envs:Walk-v0", n_workers=2, seed=1, timeout=timeout)
    from lab_policy import Push  # The workers have started without it.

    class Algorithm:
        policy = Push()

        def train(self, runner):
            for epoch in runner.step_epochs():
                if epoch == 2:
                    node.extend(processes_of(raylet))
                    send(number, node)
                steps.append(runner.obtain_steps(infos=["raylet", "sees_driver"]))

    runner = LocalRunner("run", console=False)
    runner.setup(Algorithm(), sampler=sampler, check_resume=False)
    try:
        with pytest.warns(UserWarning, match=r"Worker \d .* died .* is replaced, retry 1"):
            runner.train(n_epochs=4, batch_size=2)
    finally:
        send(signal.SIGKILL, node)
    runner.close()
    raylets = np.concatenate([batch.env_infos["raylet"] for batch in steps])
    (lost,) = np.flatnonzero(raylets[0] == raylet)
    assert (raylets[:, lost] == raylet).tolist() == [True, True, False, False]
    timesteps = np.concatenate([batch.timesteps for batch in steps])
    assert timesteps[:, [lost, 1 - lost]].T.tolist() == [[0, 1, 0, 1], [0, 1, 2, 3]]
    assert all((batch.rewards == 7 * 2).all() for batch in steps)  # The data file's, the policy's.
    assert not any(batch.env_infos["sees_driver"].any() for batch in steps)


def check_sampling_when_the_node_falls_silent(raylet):
    """The sampler's timeout passes long before Ray gives the node up."""
    check_sampling(raylet, signal.SIGSTOP, timeout=3)


def check_a_suite(raylet):
    import lab_envs  # noqa: F401  It registers the id.

    suite = {"algorithms": ["lab_algo:make"], "envs": ["Walk-v0"], "backends": ["np"]}
    suite.update(steps=12, seeds=[1, 2], episodes=1, settings=SETTINGS)
    gate, diary = Path.home() / "gate", Path.home() / "diary"
    gate.touch()

    def kill_the_node():
        try:
            wait_until(lambda: len([*Path("suite").rglob("epoch_000003.safetensors")]) == 2)
            send(signal.SIGKILL, processes_of(raylet))
        finally:
            gate.unlink()

    with concurrent.futures.ThreadPoolExecutor() as threads:
        killing = threads.submit(kill_the_node)
        with pytest.warns(UserWarning, match="died .* goes on from epoch 3"):
            results = run_suite(suite, "suite", ray=True, console=False)
        killing.result()
    assert [(result.error, result.steps) for result in results] == [(None, 12)] * 2
    entries = [line.split() for line in diary.read_text().splitlines()]
    assert sorted(int(epoch) for epoch, _, _ in entries) == sorted([*range(6)] * 2)  # None again.
    assert [int(epoch) for epoch, node, _ in entries if int(node) == raylet] == [0, 1, 2]
    assert {sees_driver for _, _, sees_driver in entries} == {"False"}
    assert not [*Path(tempfile.gettempdir()).glob("garage-lite@*")]

    for result, unbroken in zip(results, run_suite(suite, "here", console=False), strict=True):
        assert (result.score, result.curve) == (unbroken.score, unbroken.curve)
        folders = [Path(name, result.job.path) for name in ("suite", "here")]
        np.testing.assert_equal(*(load_policy(each).get_param_values() for each in folders))
        np.testing.assert_equal(*(sorted(os.listdir(each / "snapshots")) for each in folders))
        assert (folders[0] / "progress.csv").read_text().count("\n") == 1 + 6
    check_a_sweep_with_a_run_that_always_dies_and_one_that_raises()


def check_a_sweep_with_a_run_that_always_dies_and_one_that_raises():
    vary = {"rule": ["lab_rules.mean:exit", "lab_rules.mean:divide"]}
    options = {"backend": "np", "steps": 4, "config": {"batch_size": 2}, "console": False}
    with pytest.warns(UserWarning, match="goes on from epoch 0") as retries:
        trials = sweep("lab_algo:make", "Walk-v0", vary, "sweep", ray=True, **options)
    died, raised = (trial.results[0] for trial in trials)
    assert (died.status, len(retries)) == ("failed", 3)
    assert "died" in died.error
    assert "ZeroDivisionError" in raised.error
    assert Path("sweep", raised.job.path, "snapshots", "epoch_000000.safetensors").exists()


def main():
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "include_dashboard": False, "object_store_memory": 100 * 2**20}
    # Ray gives a silent node up after some seconds, and not after its usual minute.
    checks = {"initial_delay_ms": 0, "period_ms": 500, "timeout_ms": 2000, "failure_threshold": 3}
    config = {f"health_check_{name}": value for name, value in checks.items()}
    cluster = Cluster(initialize_head=True, head_node_args={**node, "_system_config": config})
    (folder := Path.home() / "driver").mkdir()
    hide = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none "$0" && cd "$0" && exec "$@"', folder]
    try:
        for check in (check_sampling, check_sampling_when_the_node_falls_silent, check_a_suite):
            (raylet,) = cluster.add_node(**node).all_processes["raylet"]
            driver = [sys.executable, "-m", __spec__.name, check.__name__, str(raylet.process.pid)]
            subprocess.run(
                [*hide, *driver], env={**os.environ, "RAY_ADDRESS": cluster.address}, check=True
            )
            assert not os.listdir(folder)
    finally:
        cluster.shutdown()


def drive(check, raylet):
    shutil.copytree(Path(__file__).with_name("lab"), ".", dirs_exist_ok=True)
    globals()[check](int(raylet))


if __name__ == "__main__":
    require_isolation()
    drive(*sys.argv[1:]) if sys.argv[1:] else main()
