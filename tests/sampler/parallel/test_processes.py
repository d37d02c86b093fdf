import contextlib
import gc
import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from gymnasium import spaces

import garage_lite
from garage_lite.core.backend import backend_module
from garage_lite.envs import GymEnv
from garage_lite.sampler import LocalSampler, MultiprocessingSampler
from tests.sampler.helpers import Constant, Counter, Frames, assert_same
from tests.sampler.parallel.helpers import ROOT, OnGpu, Telling, is_alive, wait_until, worker_pids

JOB_SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1]


@contextlib.contextmanager
def script(folder, text):
    """A program without a `__main__` guard."""
    path = folder / "program.py"
    path.write_text(textwrap.dedent(text))
    options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    env = {**os.environ, "PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "2"}
    with subprocess.Popen([sys.executable, path], cwd=folder, env=env, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_workers_outlast_the_signals_of_a_job_from_their_very_start(monkeypatch):
    def start_and_signal(*args, start=subprocess.Popen, **kwargs):
        process = start(*args, **kwargs)
        for number in JOB_SIGNALS:
            process.send_signal(number)
        return process

    monkeypatch.setattr(subprocess, "Popen", start_and_signal)
    with MultiprocessingSampler(Telling, n_workers=1, max_retries=0) as sampler:
        (pid,) = worker_pids(sampler)
        for number in JOB_SIGNALS:
            os.kill(pid, number)
            assert worker_pids(sampler) == [pid]


def test_the_children_of_an_env_still_obey_those_signals():
    class Starting(Counter):
        def end_children(self):
            programs = (f"kill -{number:d} $$" for number in JOB_SIGNALS)
            return [-subprocess.call(["sh", "-c", program]) for program in programs]

    with MultiprocessingSampler(Starting, n_workers=1) as sampler:
        assert sampler.call("end_children") == [JOB_SIGNALS]


def test_a_dropped_sampler_closes_its_envs_and_ends_its_workers(tmp_path, new_children):
    class Closing(Counter):
        def close(self):
            (tmp_path / "closed").touch()

    sampler = MultiprocessingSampler(Closing, n_workers=1)
    assert len(new_children()) == 1
    del sampler
    gc.collect()
    assert (tmp_path / "closed").exists()


def test_an_interrupted_wait_leaves_no_stale_answer(new_children):
    class Interrupting(Counter):
        def step(self, action):
            if action:
                os.kill(os.getppid(), signal.SIGUSR1)
                signal.pause()
            return super().step(action)

    usual = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with MultiprocessingSampler(Interrupting, n_workers=1) as sampler:
        try:
            with pytest.raises(KeyboardInterrupt):
                sampler.obtain_steps(Constant(1), 5)
        finally:
            signal.signal(signal.SIGUSR1, usual)
        assert not new_children()
        with pytest.warns(UserWarning, match="new episodes"):
            assert sampler.obtain_steps(Constant(0), 2).actions.tolist() == [[0], [0]]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a worker's thread must get to run")
def test_nothing_outlives_a_killed_parent(tmp_path):
    text = """
        from garage_lite.sampler import MultiprocessingSampler
        from tests.sampler.helpers import Constant
        from tests.sampler.parallel.helpers import Troubled, start_child_and_freeze

        env = Troubled(lambda: start_child_and_freeze("pids"))
        MultiprocessingSampler(env, n_workers=1).obtain_steps(Constant(1), 5)
    """
    with script(tmp_path, text):
        wait_until((tmp_path / "pids").exists)
        pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
        assert all(map(is_alive, pids))
    wait_until(lambda: not any(map(is_alive, pids)))


def test_workers_run_no_script_and_import_no_framework(tmp_path, backend_name):
    text = f"""
        import sys
        import gymnasium
        import psutil
        from garage_lite.algos import PPO
        from garage_lite.envs import GymEnv
        from garage_lite.experiment import LocalRunner
        from garage_lite.np.baselines import ZeroBaseline
        from garage_lite.{backend_name}.policies import CategoricalMLPPolicy
        from tests.sampler.parallel.helpers import Inspecting

        class Own(Inspecting):
            pass

        gymnasium.register("Own-v0", "__main__:Own")
        env = GymEnv("Own-v0")
        policy = CategoricalMLPPolicy(env.spec)
        runner = LocalRunner(console=False)
        algo = PPO(env.spec, policy, ZeroBaseline(env.spec), compile=False)
        runner.setup(algo, env, sampler="multiprocessing", n_workers=2)
        runner.train(1, 16)
        infos = runner.sampler.obtain_episodes(policy, n_episodes=2).env_infos
        print(infos["heavy"].max(), infos["threads"].max(), "ray" in sys.modules)
        print(*[child.pid for child in psutil.Process().children()])
    """
    with script(tmp_path, text) as process:
        findings, pids = process.communicate(timeout=300)[0].splitlines()
    assert process.returncode == 0
    assert findings == "0 1 False"
    assert [is_alive(int(pid)) for pid in pids.split()] == [False, False]


def test_a_cnn_acts_through_its_framework_with_its_newest_weights(backend_name):
    env = GymEnv(Frames(), is_image=True)
    policy = backend_module(backend_name, "policies").CategoricalCNNPolicy(
        env.spec, filters=((2, (8, 8)),), strides=(8,), hidden_sizes=()
    )
    local = LocalSampler(env, seed=1)
    with MultiprocessingSampler(env, n_workers=1, seed=1) as sampler:
        for _ in range(2):
            policy.set_param_values(policy.get_param_values() + 0.1)
            assert_same(sampler.obtain_episodes(policy, 6), local.obtain_episodes(policy, 6))


@pytest.mark.torch
def test_a_plain_torch_module_continues_exactly_in_new_workers():
    import torch

    class Recurrent(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.hidden = torch.nn.Linear(1, 1), torch.zeros(1, 1)

        @torch.no_grad()
        def get_actions(self, observations):
            self.hidden = self.layer(self.hidden) + torch.rand(1)
            return self.hidden, {}

    policy, env = Recurrent(), Counter(action_space=spaces.Box(-9, 9, (1,)))
    with MultiprocessingSampler(env, n_workers=1) as sampler:
        sampler.obtain_steps(policy, 2)
        state = sampler.get_state()
        policy.layer.bias.data += 100
        expected = sampler.obtain_steps(policy, 4)
        assert expected.actions[0] > 90
        sampler.close()
        sampler.set_state(state)
        assert_same(sampler.obtain_steps(policy, 4), expected)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("algo", "settings"), [("ppo", {}), ("dqn", {"min_buffer_size": 16, "train_every": 8})]
)
def test_a_stopped_run_resumes_exactly(tmp_path, algo, settings):
    def interrupt(runner):
        if runner.epoch == 2:
            signal.raise_signal(signal.SIGTERM)

    def train(name, callbacks):
        config = {"sampler": "multiprocessing", "n_workers": 2, "n_envs": 2, "batch_size": 32}
        config.update(settings, eval_episodes=0, hidden_sizes=(8,), minibatch_size=16)
        config.update({"update_epochs" if algo == "ppo" else "gradient_steps": 2})
        options = {"backend": "torch", "steps": 128, "seed": 1, "console": False, "config": config}
        return garage_lite.train(algo, Telling, out=tmp_path / name, callbacks=callbacks, **options)

    whole = train("whole", [])
    with pytest.raises(SystemExit):
        train("stopped", [interrupt])
    resumed = garage_lite.resume(tmp_path / "stopped", console=False)
    assert isinstance(resumed.sampler, MultiprocessingSampler)
    assert resumed.total_env_steps == 128
    np.testing.assert_array_equal(
        resumed.policy.get_param_values(), whole.policy.get_param_values()
    )


def test_a_policy_on_a_gpu_keeps_its_device_in_a_worker():
    class Policy:
        def get_action(self, observation):
            return int(self.network.device == "cuda:1"), {}

    policy = Policy()
    policy.network = OnGpu()
    with MultiprocessingSampler(Counter, n_workers=1) as sampler:
        assert sampler.obtain_steps(policy, 1).actions.tolist() == [[1]]
