"""One measurement of speed.py: a new process that trains a job, and the clock inside it."""

import json
import os
import resource
import subprocess
import sys
import time
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from trainers import Act, Job, train
from workloads import LIBRARIES, Workload

_EVALUATION_EPISODES = 20


@dataclass(frozen=True, kw_only=True)
class Measured:
    """Figures that do not apply are None.

    Attributes:
        rate: Env steps a second, over `timed_seconds` after the warm-up.
        start_up: Seconds from launch to the end of the warm-up, less what its steps take at `rate`.
        megabytes: The process's peak memory, without that of a compiler which it starts.
        seconds_to_solve: From launch, less the evaluations. None if the goal was not reached.
        warnings: A library may have said that it fell back to a slower way.
    """

    megabytes: float
    gpu_megabytes: float | None = None
    rate: float | None = None
    timed_seconds: float | None = None
    start_up: float | None = None
    seconds_to_solve: float | None = None
    warnings: Sequence[str] = ()


class RunFailed(Exception):
    pass


def measure(job: Job, python: str, folder: Path) -> Measured:
    """Run a job in `folder`, which also holds whatever its library caches."""
    env = {**os.environ, "TMPDIR": str(folder), "XDG_CACHE_HOME": str(folder)}
    env["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor")
    if job.device == "cpu":
        env["CUDA_VISIBLE_DEVICES"] = ""  # JAX would take a GPU unasked.
    figures = folder / "measured.json"
    command = [
        python,
        Path(__file__).absolute(),
        json.dumps(asdict(job)),
        str(time.time()),
        figures,
    ]
    result = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=env)
    if result.returncode:
        raise RunFailed(f"{result.stdout}{result.stderr}It ended with code {result.returncode}.")
    return Measured(**json.loads(figures.read_text()))


class Stopwatch:
    """Ends training once whole epochs after the warm-up have taken the job's seconds."""

    def __init__(self, job: Job, launch: float) -> None:
        self._job, self._launch = job, launch
        self._n_epochs = self._n_warm_up_epochs = 0
        self._start = self._end = 0.0

    def goes_on(self, act: Act, n_epochs: int = 1) -> bool:
        wait_for_device(self._job)
        self._n_epochs += n_epochs
        self._end = time.time()
        if self._n_warm_up_epochs:
            return self._end - self._start < self._job.seconds
        if self._n_epochs >= self._job.workload.warm_up:
            self._start, self._n_warm_up_epochs = self._end, self._n_epochs
        return True

    def figures(self) -> dict[str, float]:
        settings, seconds = self._job.workload.settings, self._end - self._start
        rate = (self._n_epochs - self._n_warm_up_epochs) * settings["batch_size"] / seconds
        # The steps that fill a replay buffer come before any update, and take next to no time.
        steps = self._n_warm_up_epochs * settings["batch_size"] - settings.get("min_buffer_size", 0)
        start_up = self._start - self._launch - steps / rate
        return {"rate": rate, "timed_seconds": seconds, "start_up": start_up}


class GoalWatch:
    """Ends training once an evaluation reaches the goal. The clock stops for evaluations."""

    def __init__(self, job: Job, launch: float) -> None:
        self._job, self._origin = job, launch
        self._n_epochs = 0
        self._seconds_to_solve: float | None = None

    def goes_on(self, act: Act, n_epochs: int = 1) -> bool:
        work = self._job.workload
        self._n_epochs += n_epochs
        if self._n_epochs % work.check_every == 0:
            wait_for_device(self._job)
            seconds = time.time() - self._origin
            if mean_return(work.gymnasium_env, act) >= work.goal:
                self._seconds_to_solve = seconds
                return False
            self._origin = time.time() - seconds
        return self._n_epochs < work.max_epochs

    def figures(self) -> dict[str, float | None]:
        return {"seconds_to_solve": self._seconds_to_solve}


def mean_return(env_id: str, act: Act) -> float:
    import gymnasium
    import numpy as np

    envs = gymnasium.make_vec(env_id, _EVALUATION_EPISODES, vectorization_mode="sync")
    observations, _ = envs.reset(seed=0)
    returns, is_running = np.zeros(envs.num_envs), np.ones(envs.num_envs, bool)
    while is_running.any():
        observations, rewards, terminals, timeouts, _ = envs.step(act(observations))
        returns += rewards * is_running
        is_running &= ~(terminals | timeouts)
    return float(returns.mean())


def wait_for_device(job: Job) -> None:
    """A GPU works through a queue, so an epoch's calls return before it is done."""
    if job.device == "cpu":
        return
    if LIBRARIES[job.library].backend == "tf":
        import tensorflow as tf

        tf.test.experimental.sync_devices()
    else:
        import torch

        torch.cuda.synchronize()


def peak_gpu_megabytes(job: Job) -> float | None:
    """What tensors took, without what the framework holds in reserve."""
    if job.device == "cpu":
        return None
    if LIBRARIES[job.library].backend == "tf":
        import tensorflow as tf

        return tf.config.experimental.get_memory_info("GPU:0")["peak"] / 2**20
    import torch

    return torch.cuda.max_memory_allocated() / 2**20


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    fields, launch, file = json.loads(sys.argv[1]), float(sys.argv[2]), Path(sys.argv[3])
    job = Job(**{**fields, "workload": Workload(**fields["workload"])})
    if job.cores and sys.platform == "linux":  # Before a framework is imported and counts them.
        os.sched_setaffinity(0, job.cores)
    watch = (Stopwatch if job.workload.goal is None else GoalWatch)(job, launch)
    with warnings.catch_warnings(record=True) as caught:
        train(job, watch.goes_on)
    messages = list(dict.fromkeys(str(warning.message) for warning in caught))
    memory = {"megabytes": peak_megabytes(), "gpu_megabytes": peak_gpu_megabytes(job)}
    file.write_text(json.dumps({**memory, **watch.figures(), "warnings": messages}))


if __name__ == "__main__":
    main()
