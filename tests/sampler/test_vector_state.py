"""Vector envs go on exactly from a state, and their envs can be reached."""

import contextlib
import os
import signal
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

import garage_lite
from garage_lite.core import ConfigError, EnvError, Score
from garage_lite.envs import (
    VecMonitor,
    VecStandardizeObservation,
    VecStandardizeReward,
    make_vec_env,
)
from garage_lite.envs.wrappers import ClipAction
from garage_lite.np.policies import CategoricalMLPPolicy, GaussianMLPPolicy
from garage_lite.sampler import EvaluationSampler, LocalSampler
from tests.sampler.helpers import Constant, Counter, GloballyNoisy, Noisy, Unsavable, assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

both_kinds = pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
vector = wrappers.vector


def normalized(env):
    return vector.NormalizeReward(vector.NormalizeObservation(vector.RecordEpisodeStatistics(env)))


def standardized(env):
    return VecStandardizeReward(VecStandardizeObservation(VecMonitor(env)))


def assert_resumes(make, n_rows=(1, 2, 3, 4, 5), n_after=15):
    """A new sampler takes each state in turn, so it is restored from new and from used."""
    with LocalSampler(make, seed=1) as first, LocalSampler(make, seed=2) as second:
        is_box = isinstance(first.spec.action_space, spaces.Box)
        policy = (GaussianMLPPolicy if is_box else CategoricalMLPPolicy)(first.spec)
        for n in n_rows:
            first.obtain_steps(policy, n * first.n_envs)
            second.set_state(first.get_state())
            size = n_after * first.n_envs
            assert_same(first.obtain_steps(policy, size), second.obtain_steps(policy, size))
            assert first.take_scores() == second.take_scores()


@both_kinds
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("wrap", [lambda env: env, standardized, vector.NormalizeReward])
def test_every_reset_mode_resumes(kind, mode, wrap):
    assert_resumes(lambda: wrap(kind([Noisy] * 3, autoreset_mode=mode)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: normalized(SyncVectorEnv([Noisy] * 3)),
        lambda: normalized(AsyncVectorEnv([Noisy] * 3)),
        lambda: normalized(gymnasium.make_vec("CartPole-v1", 3)),
        lambda: AsyncVectorEnv([GloballyNoisy] * 2, shared_memory=False),
        lambda: AsyncVectorEnv([lambda: wrappers.NormalizeReward(Noisy())] * 2),
        lambda: AsyncVectorEnv([lambda: ClipAction(gymnasium.make("Pendulum-v1"))] * 2),
        lambda: standardized(make_vec_env("CartPole-v1", 2, seed=0)),
    ],
)
def test_other_vector_envs_resume(make):
    assert_resumes(make)


@both_kinds
@pytest.mark.parametrize(
    ("package", "env_id", "options"),
    [
        ("mujoco", "Hopper-v5", {}),
        ("Box2D", "LunarLander-v3", {}),
        ("ale_py", "ALE/Breakout-v5", {"obs_type": "ram"}),
    ],
)
def test_simulators_resume(kind, package, env_id, options):
    pytest.importorskip(package)
    assert_resumes(lambda: kind([lambda: gymnasium.make(env_id, **options)]), [20], 80)


@both_kinds
def test_an_env_that_cannot_be_saved_starts_new_episodes(kind):
    with LocalSampler(lambda: kind([Unsavable] * 2)) as sampler:
        sampler.obtain_steps(Constant(), 2)
        with pytest.warns(UserWarning, match="new episodes.*Unsavable cannot be saved"):
            sampler.set_state(sampler.get_state())
        assert sampler.obtain_steps(Constant(), 2).timesteps.tolist() == [[0, 0]]


def test_a_released_state_starts_new_episodes():
    sampler = LocalSampler(SyncVectorEnv([Counter] * 2))
    sampler.obtain_steps(Constant(), 2)
    state = sampler.get_state()
    state["workers"][0].update(group=None, obstacle="A Gymnasium vector env cannot give its state.")
    with pytest.warns(UserWarning, match="new episodes.*vector env"):
        sampler.set_state(state)
    assert sampler.obtain_steps(Constant(), 2).timesteps.tolist() == [[0, 0]]


class Paying(Counter):
    def __init__(self, pay=2.0):
        super().__init__()
        self.pay = pay

    def reward(self):
        return self.pay

    def raise_pay(self, amount):
        self.pay += amount
        return self.pay


@both_kinds
def test_an_edited_env_keeps_the_edit(kind):
    with LocalSampler(lambda: kind([Paying] * 2)) as sampler:
        sampler.obtain_steps(Constant(), 2)
        state = sampler.get_state()
    with LocalSampler(lambda: kind([lambda: Paying(5.0)] * 2)) as sampler:
        with pytest.warns(UserWarning, match=r"today's values: Paying.pay = 5.0"):
            sampler.set_state(state)
        steps = sampler.obtain_steps(Constant(), 2)
    assert (steps.timesteps.tolist(), steps.rewards.tolist()) == ([[1, 1]], [[5, 5]])


@pytest.mark.torch
@both_kinds
def test_a_run_on_an_object_resumes_from_its_folder(kind, tmp_path):
    def train(name, steps):
        env = normalized(kind([Noisy] * 2))
        config = {"batch_size": 16, "hidden_sizes": [4], "eval_episodes": 0, "lr": 1e-2}
        options = {"seed": 1, "config": config, "console": False}
        return garage_lite.train("ppo", env, steps=steps, out=tmp_path / name, **options)

    whole = train("whole", 48)
    train("parts", 16)
    resumed = garage_lite.resume(tmp_path / "parts", steps=48, console=False)
    np.testing.assert_equal(*(run.algo.policy.get_param_values() for run in (whole, resumed)))


@both_kinds
def test_calls_reach_every_env(kind):
    with LocalSampler(lambda: kind([lambda: wrappers.TimeLimit(Paying(), 9)] * 2)) as sampler:
        sampler.set_attr("pay", 3.0)
        assert sampler.call("raise_pay", 1.0) == [4.0, 4.0]
        with pytest.raises(ConfigError, match="pay"):
            sampler.get_attr("pey")
        with pytest.raises(TypeError, match="amount"):
            sampler.call("raise_pay")
        assert sampler.get_attr("pay") == [4.0, 4.0]
        assert sampler.obtain_steps(Constant(), 2).rewards.tolist() == [[4, 4]]
        assert EvaluationSampler(trained_on=sampler).play(Constant(), 1) == [Score(12.0, 3)]


def test_a_call_reaches_a_vector_env_with_no_envs_inside():
    sampler = LocalSampler(gymnasium.make_vec("CartPole-v1", 2))
    sampler.set_attr("max_episode_steps", 2)
    assert sampler.get_attr("max_episode_steps") == [2]
    assert sampler.play(Constant(), 2) == [Score(2.0, 2)] * 2


def halved(rewards):
    return rewards / 2


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "make",
    [
        lambda **mode: vector.NormalizeReward(SyncVectorEnv([Paying] * 2, **mode)),
        lambda **mode: vector.ClipReward(SyncVectorEnv([Paying] * 2, **mode), 0, 1),
        lambda **mode: VecStandardizeReward(
            vector.TransformReward(SyncVectorEnv([Paying] * 2, **mode), halved)
        ),
        lambda **mode: SyncVectorEnv([lambda: wrappers.NormalizeReward(Paying())] * 2, **mode),
        lambda **mode: vector.NormalizeReward(
            AsyncVectorEnv([lambda: wrappers.TransformReward(Paying(), halved)] * 2, **mode)
        ),
    ],
)
def test_returns_are_the_envs_own(make, mode):
    with LocalSampler(lambda: make(autoreset_mode=mode)) as sampler:
        assert (sampler.obtain_steps(Constant(), 12).rewards != 2).all()
        assert sampler.take_scores() == [Score(6.0, 3)] * 4


class Succeeding(Counter):
    def step(self, action):
        *values, info = super().step(action)
        return *values, {**info, "is_success": self.t == 3, "final_distance": 0.5}


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("wrap", [lambda env: env, vector.DictInfoToList])
def test_infos_are_those_of_the_step(mode, wrap):
    envs = [Succeeding, lambda: Succeeding(2)]
    sampler = LocalSampler(wrap(SyncVectorEnv(envs, autoreset_mode=mode)))
    steps = sampler.obtain_steps(Constant(), 12, infos=["t", "final_distance"])
    np.testing.assert_array_equal(steps.env_infos["t"], steps.timesteps + 1)
    assert {(score.length, score.success) for score in sampler.take_scores()} == {
        (3, True),
        (2, False),
    }


class Watching(Constant):
    def __init__(self):
        super().__init__()
        self.seen = []

    def get_action(self, observation):
        self.seen.append(float(observation[0]))
        return super().get_action(observation)


@pytest.mark.parametrize(
    "make",
    [
        lambda: vector.NormalizeObservation(SyncVectorEnv([Counter])),
        lambda: VecStandardizeObservation(SyncVectorEnv([Counter])),
        lambda: AsyncVectorEnv([lambda: wrappers.NormalizeObservation(Counter())]),
    ],
)
def test_evaluation_uses_the_statistics_of_training(make):
    with LocalSampler(make) as sampler:
        sampler.obtain_steps(Constant(), 300)
        EvaluationSampler(trained_on=sampler).play(policy := Watching(), 1)
    # Training saw 0, 1, 2 and 3 equally often.
    np.testing.assert_allclose(policy.seen, (np.arange(3) - 1.5) / 1.25**0.5, atol=0.02)


class Batched(VectorEnv):
    """Two envs that end at each second step. `changes` replaces parts of what `step` returns."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012
    num_envs, single_action_space = 2, spaces.Discrete(2)

    def __init__(self, space=Counter.observation_space, convert=np.asarray, **changes):
        self.single_observation_space, self.convert, self.changes = space, convert, changes

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.convert((self.single_observation_space.shape and [[0], [0]]) or [0, 0]), {}

    def step(self, actions):
        actions[:] = 0
        self.t = (self.t + 1) % 2
        values = {
            "observations": self.convert([[self.t]] * 2),
            "rewards": self.convert([1.0, 1.0]),
            "terminated": self.convert([False] * 2),
            "truncated": self.convert([self.t == 0] * 2),
            "info": {"final_obs": self.convert([[2], [2]]), "cost": self.convert([1, 2])},
        }
        return tuple({**values, **self.changes}.values())


@pytest.mark.torch
def test_tensors_are_read_and_actions_stay_as_they_were():
    import torch

    steps = LocalSampler(Batched(convert=torch.tensor)).obtain_steps(Constant(1), 4, infos=True)
    assert steps.next_observations[:, 0, 0].tolist() == [1, 2]
    assert steps.actions.tolist() == [[1, 1]] * 2
    assert steps.env_infos["cost"].tolist() == [[1, 2]] * 2


BYTES = spaces.Box(0, 255, (1,), np.uint8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"info": {}}, "no info..final_obs"),
        ({"info": None}, "None as its info"),
        ({"rewards": np.ones((2, 1))}, r"rewards of shape \(2, 1\)"),
        ({"space": BYTES, "observations": np.full((2, 1), 0.5)}, "0.5"),
        ({"space": BYTES, "info": {"final_obs": np.full((2, 1), 300)}}, "final_obs.*300"),
        ({"space": spaces.Discrete(3), "observations": np.array([1, 7])}, "7"),
    ],
)
def test_what_cannot_be_stored_is_refused(options, message):
    with pytest.raises(EnvError, match=message):
        LocalSampler(Batched(**options)).obtain_steps(Constant(), 4)


class Fractional(Counter):
    observation_space = BYTES

    def observe(self):
        return np.array([self.t / 2]) if self.t else np.zeros(1, np.uint8)


class WithoutInfo(Counter):
    def step(self, action):
        return *super().step(action)[:4], None


@both_kinds
@pytest.mark.filterwarnings("ignore:.*ERROR")
@pytest.mark.parametrize(("env", "message"), [(Fractional, "0.5"), (WithoutInfo, "None as its")])
def test_an_env_inside_is_checked_before_gymnasium_casts(kind, env, message):
    with LocalSampler(lambda: kind([env] * 2)) as sampler, pytest.raises(EnvError, match=message):
        sampler.obtain_steps(Constant(), 4)


def test_no_step_is_a_reset_without_shared_memory():
    with LocalSampler(lambda: AsyncVectorEnv([Counter], shared_memory=False)) as sampler:
        assert sampler.obtain_steps(Constant(), 6).rewards.tolist() == [[1]] * 6
        sampler.restart()
        assert sampler.obtain_steps(Constant(), 6).rewards.tolist() == [[1]] * 6


def test_a_dead_worker_is_named():
    env = AsyncVectorEnv([Counter] * 2)
    with LocalSampler(lambda: env) as sampler:
        sampler.obtain_steps(Constant(), 2)
        env.processes[0].kill()
        with pytest.raises(EnvError, match="has died"):
            sampler.obtain_steps(Constant(), 2)
    assert not any(process.is_alive() for process in env.processes)


_SIGNALLED_RUN = """
import os, signal, sys, gymnasium, garage_lite
from tests.sampler.helpers import Counter

# A shell that starts the tests in the background has them ignore this signal.
signal.signal(signal.SIGINT, signal.default_int_handler)

class Signalling(Counter):
    def step(self, action):
        if len(self.actions) == 10 and self.is_first:
            os.killpg(0, int(sys.argv[1]))
        return super().step(action)

def make(is_first):
    return type("Env", (Signalling,), {"is_first": is_first})

garage_lite.train(
    "ppo", lambda: gymnasium.vector.AsyncVectorEnv([make(True), make(False)]), steps=10**6,
    out=sys.argv[2], config={"eval_episodes": 0, "snapshot_gap": None, "batch_size": 64},
)
"""


@pytest.mark.torch
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_group_leaves_a_snapshot(number, tmp_path):
    command = [sys.executable, "-c", _SIGNALLED_RUN, str(int(number)), tmp_path]
    run = subprocess.run(command, start_new_session=True, capture_output=True, timeout=120)
    assert run.returncode in (-signal.SIGINT, 128 + signal.SIGTERM), run.stderr
    assert (tmp_path / "snapshots" / "epoch_000001.safetensors").exists(), run.stderr


def test_the_workers_of_a_vector_env_outlast_sigusr1():
    env = gymnasium.vector.AsyncVectorEnv([Counter])
    with LocalSampler(env) as sampler:
        os.kill(env.processes[0].pid, signal.SIGUSR1)
        assert sampler.obtain_steps(Constant(0), 2).timesteps.tolist() == [[0], [1]]


_KILLED_RUN = """
import os, signal, time, gymnasium
from garage_lite.sampler import LocalSampler
from tests.sampler.helpers import Constant, Counter

class Stuck(Counter):
    def step(self, action):
        os.kill(parent, signal.SIGKILL)
        time.sleep(600)

parent = os.getpid()
LocalSampler(gymnasium.vector.AsyncVectorEnv([Counter, Stuck])).obtain_steps(Constant(), 2)
"""


def test_stuck_workers_end_with_a_killed_parent():
    # The workers hold the pipe of its output, which therefore ends only when they have.
    command = [sys.executable, "-c", _KILLED_RUN]
    with subprocess.Popen(command, start_new_session=True, stdout=subprocess.PIPE) as run:
        try:
            run.communicate(timeout=120)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
    assert run.returncode == -signal.SIGKILL
