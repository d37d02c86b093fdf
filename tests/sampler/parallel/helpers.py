"""Envs that misbehave or tell of their process. Workers import this, so it stays light."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import threadpoolctl

from garage_lite.core import devices
from garage_lite.np.policies import GaussianMLPPolicy
from garage_lite.sampler import MAMLSampler
from tests.algos.meta.helpers import Target
from tests.sampler.helpers import Constant, Counter, GloballyNoisy

ROOT = Path(__file__).parents[3]


class Telling(GloballyNoisy):
    def step(self, action):
        *values, info = super().step(action)
        return *values, {**info, "pid": os.getpid()}


class Inspecting(Counter):
    def step(self, action):
        pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        heavy = {"torch", "tensorflow", "ray"} & sys.modules.keys()
        return *super().step(action)[:4], {"threads": max(pools, default=1), "heavy": len(heavy)}


class Troubled(Counter):
    """Calls `trouble` at step 3 if its action is 1."""

    def __init__(self, trouble):
        super().__init__(length=100)
        self.trouble = trouble

    def step(self, action):
        if self.t == 2 and action == 1:
            self.trouble()
        return super().step(action)


class LastActs:
    """Takes action 1 only in a worker that has one env: the second, when three envs are shared."""

    def get_actions(self, observations):
        return [int(len(observations) == 1)] * len(observations), {}


class OnGpu(devices.Placed):
    """It stands in for a network, and goes where one would when it is unpickled."""

    backend_name, device = "torch", "cuda:1"

    def __reduce__(self):
        return type(self), (), {"device": self.device}

    def __setstate__(self, state):
        self.device = devices.destination(state["device"])


def divide_by_zero():
    return 1 / 0


def crash():
    os.kill(os.getpid(), signal.SIGKILL)


def freeze():
    """Native code that keeps the interpreter's lock, so that no other thread runs."""
    while True:
        ctypes.PyDLL(None).sleep(600)


def start_child_and_freeze(path):
    child = subprocess.Popen(["sleep", "600"])
    Path(f"{path}.part").write_text(f"{os.getpid()} {child.pid}")
    os.rename(f"{path}.part", path)
    freeze()


def worker_pids(sampler):
    """For a sampler of `Telling` envs."""
    episodes = sampler.obtain_episodes(Constant(), n_episodes=sampler.n_envs)
    return list(dict.fromkeys(episodes.env_infos["pid"].tolist()))


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    raise TimeoutError("It never happened.")


def collect_everything(sampler, policy):
    """By each method in turn, with new weights in between."""
    policy = policy.clone()
    results = [sampler.obtain_steps(policy, 30).arguments()]
    policy.set_param_values(np.roll(policy.get_param_values(), 1) * 3)
    results.append(sampler.obtain_steps(policy, 30).arguments())
    episodes = sampler.obtain_episodes(policy, 20).arguments()
    episodes["env_infos"].pop("pid", None)
    return [*results, episodes, sampler.play(policy, 1), sampler.take_scores()]


def check_that_each_task_gets_its_own_weights(**options):
    """With two workers, the second task's envs are split between them."""
    sizes = {"meta_batch_size": 3, "envs_per_task": 2, "rollouts_per_meta_task": 3}
    with MAMLSampler(Target, **sizes, **options) as sampler:
        policy = GaussianMLPPolicy(sampler.spec, hidden_sizes=(), learn_std=False)
        tasks = [(target, 1.0, 0.0) for target in (1.0, 2.0, 3.0)]

        def returns(tasks, biases=None, **more):
            rows = biases and [[0.0, bias] for bias in biases]
            batches = sampler.obtain_task_episodes(policy, tasks, rows, deterministic=True, **more)
            return [batch.undiscounted_returns.tolist() for batch in batches]

        assert returns(tasks, [1, 5, -1]) == [[0] * 3, [-9] * 3, [-16] * 3]
        assert returns(tasks) == [[-1] * 3, [-4] * 3, [-9] * 3]
        assert returns(tasks[1:], [2, 2], n_episodes=1) == [[0], [-1]]
        assert sampler.total_env_steps == len(sampler.take_scores()) == 20
