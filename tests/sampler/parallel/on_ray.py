"""Checks of `RaySampler` on one real cluster. Only `test_cluster.py` may run this."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from garage_lite.bench import run_suite
from garage_lite.components import agent_spec
from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.np.teams import TeamPolicy
from garage_lite.sampler import MultiprocessingSampler, RaySampler, WorkerError
from tests.bench import helpers as bench
from tests.sampler.helpers import Constant, Counter, Frames
from tests.sampler.parallel import helpers
from tests.sampler.parallel.helpers import Telling, Troubled, collect_everything, is_alive
from tests.teams.helpers import INFOS, Shifts


def require_isolation():
    assert [name for name, link in psutil.net_if_stats().items() if link.isup] == ["lo"]
    assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
    assert (Path.home() / "ray_bootstrap_config.yaml").read_text() == "{}"


def check_that_it_starts_no_cluster():
    with pytest.raises(ConfigError, match="no Ray cluster"):
        RaySampler(Counter)
    assert not psutil.Process().children()


def check_that_it_gives_the_run_of_processes(sampler):
    policy = CategoricalMLPPolicy(sampler.spec)
    with MultiprocessingSampler(Telling, n_envs=3, n_workers=2, seed=1) as processes:
        expected = collect_everything(processes, policy)
        np.testing.assert_equal(collect_everything(sampler, policy), expected)
        state = processes.get_state()
        expected = collect_everything(processes, policy)
    sampler.obtain_steps(policy, 3)
    sampler.set_state(state)
    np.testing.assert_equal(collect_everything(sampler, policy), expected)


def check_that_it_gives_a_team_the_steps_of_processes():
    spec = GymEnv(Shifts).spec
    shared = CategoricalMLPPolicy(agent_spec(spec, "whole", sees_agent_id=True))
    policy, found = TeamPolicy(spec, dict.fromkeys(Shifts.possible_agents, shared)), []
    for kind in (RaySampler, MultiprocessingSampler):
        with kind(Shifts, n_envs=2, n_workers=1, seed=1) as sampler:
            steps = sampler.obtain_steps(policy, 16, infos=INFOS)
            found.append([steps.arguments(), sampler.take_scores()[0].agent_returns])
    np.testing.assert_equal(*found)
    assert found[0][1] == {"early": 2, "late": 20, "whole": 400}


def check_that_a_run_outlasts_a_killed_worker(sampler):
    kept, killed = helpers.worker_pids(sampler)
    timesteps = []

    class Algorithm:
        policy = Constant()

        def train(self, runner):
            for epoch in runner.step_epochs():
                if epoch == 1:
                    os.kill(killed, signal.SIGKILL)
                timesteps.extend(runner.obtain_steps().timesteps.tolist())

    runner = LocalRunner(console=False)
    runner.setup(Algorithm(), sampler=sampler)
    with pytest.warns(UserWarning, match=r"Worker 1 \(env 2\) died .* is replaced"):
        runner.train(n_epochs=2, batch_size=3)
    assert timesteps == [[0, 0, 0], [1, 1, 0]], timesteps
    pids = helpers.worker_pids(sampler)
    assert pids[0] == kept
    runner.close()
    helpers.wait_until(lambda: not any(map(is_alive, pids)))


def check_frames_a_long_batch_and_a_hang():
    class Slow(Frames):
        def step(self, action):
            if action:
                helpers.freeze()
            time.sleep(0.05)
            return super().step(action)

    sampler = RaySampler(Slow, n_workers=1, timeout=2)
    steps = sampler.obtain_steps(Constant(0), 60)
    assert steps.observations[:, 0, 0, 0, 0].tolist() == [0, 1, 2] * 20
    assert steps.observations.flags.writeable
    with pytest.raises(WorkerError, match=r"Worker 0 \(env 0\) timed out"):
        sampler.obtain_steps(Constant(1), 1)


class Reporting:
    def __init__(self):
        self.parts = {"network": helpers.OnGpu()}

    def get_actions(self, observations):
        import ray

        n_envs, device = len(observations), self.parts["network"].device
        share = ray.get_runtime_context().get_assigned_resources().get("GPU", 0)
        info = {"share": share, "device": ["cpu", "cuda", "cuda:1"].index(device)}
        return [0] * n_envs, {name: np.full(n_envs, value) for name, value in info.items()}


def check_that_only_workers_that_act_on_a_gpu_reserve_one(ray):
    def report(sampler):
        infos = sampler.obtain_episodes(Reporting(), n_episodes=1).agent_infos
        return infos["share"][0], ["cpu", "cuda", "cuda:1"][infos["device"][0]]

    with RaySampler(Counter, n_workers=1) as sampler:
        assert sampler.obtain_steps(Constant(), 1).timesteps.tolist() == [[0]]
        assert ray.available_resources()["GPU"] == 1
        # The new worker goes on with the old one's episode.
        assert sampler.obtain_steps(Reporting(), 1).timesteps.tolist() == [[1]]
        assert report(sampler) == (0.125, "cuda")
    for share, device in [(0, "cpu"), (0.5, "cuda")]:
        with RaySampler(Counter, n_workers=1, gpus_per_worker=share) as sampler:
            assert report(sampler) == (share, device)
    with pytest.raises(ConfigError, match=r"2 Ray actors of 0\.6 GPUs each do not fit"):
        RaySampler(Counter, n_workers=2, gpus_per_worker=0.6)


def check_that_a_suite_on_a_gpu_reserves_one():
    suite = {"algorithms": [f"{__spec__.name}:refuse_with_gpus"], "envs": [bench.ENV]}
    suite.update(backends=["np"], steps=1, seeds=[1], settings={"device": "cuda:1"})
    (result,) = run_suite(suite, "on_gpu", ray=True, console=False)
    assert "0.5 GPUs for cuda." in result.error, result.error
    assert result.job.settings["device"] == "cuda:1"


def refuse_with_gpus(env_spec, backend, device):
    import ray

    share = ray.get_runtime_context().get_assigned_resources()["GPU"]
    raise ConfigError(f"{share} GPUs for {device}.")


def check_a_driver_that_joins_by_address_and_is_killed(address):
    path = Path("pid").absolute()
    command = [sys.executable, "-m", __spec__.name, address, path]
    with subprocess.Popen(command) as driver:
        try:
            helpers.wait_until(lambda: driver.poll() is not None or path.exists())
        finally:
            driver.kill()
    pid = int(path.read_text())
    helpers.wait_until(lambda: not is_alive(pid))


def join_and_hang(address, path):
    def hang():
        Path(f"{path}.part").write_text(str(os.getpid()))
        os.rename(f"{path}.part", path)
        helpers.freeze()

    sampler = RaySampler(Troubled(hang), n_workers=1, address=address)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    sampler.obtain_steps(Constant(1), 3)


def main():
    check_that_it_starts_no_cluster()
    import ray

    resources = {"num_cpus": 2, "num_gpus": 1, "object_store_memory": 100 * 2**20}
    cluster = ray.init(include_dashboard=False, **resources)
    try:
        bench.check_that_sigusr1_saves_a_run_that_goes_on(os.getpid(), "suite", ray=True)
        sampler = RaySampler(Telling, n_envs=3, n_workers=2, seed=1)
        check_that_it_gives_the_run_of_processes(sampler)
        check_that_a_run_outlasts_a_killed_worker(sampler)
        helpers.check_that_each_task_gets_its_own_weights(sampler="ray", n_workers=2)
        check_that_it_gives_a_team_the_steps_of_processes()
        check_frames_a_long_batch_and_a_hang()
        check_that_only_workers_that_act_on_a_gpu_reserve_one(ray)
        check_that_a_suite_on_a_gpu_reserves_one()
        check_a_driver_that_joins_by_address_and_is_killed(cluster.address_info["gcs_address"])
        left_open = RaySampler(Counter, n_workers=1)
    finally:
        ray.shutdown()
    left_open.close()
    assert not ray.is_initialized()


if __name__ == "__main__":
    require_isolation()
    join_and_hang(*sys.argv[1:]) if sys.argv[1:] else main()
