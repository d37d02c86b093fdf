"""Mistakes in a script for garage, and the errors that name them. No framework is needed."""

import numpy as np
import pytest

from garage_lite.compat import (
    EpisodeBatch,
    StepType,
    TFTrainer,
    TimeStepBatch,
    Trainer,
    wrap_experiment,
)
from garage_lite.compat import np as functions
from garage_lite.compat.envs import GarageEnv, TaskOnehotWrapper
from garage_lite.compat.experiment import Snapshotter
from garage_lite.compat.experiment.task_sampler import EnvPoolSampler
from garage_lite.compat.np.policies import FixedPolicy
from garage_lite.compat.replay_buffer import ReplayBuffer
from garage_lite.compat.sampler import SetTaskUpdate, VecWorker, WorkerFactory
from garage_lite.core import ConfigError, StorageError
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner
from tests.bench.helpers import Target, make
from tests.compat.own_parts import Climbing, Constant, Corridor, config

SPEC = Corridor().spec
UNENDED = {"observations": np.zeros((2, 1)), "actions": np.zeros((2, 1)), "rewards": np.zeros(2)}
TOO_WIDE = {**UNENDED, "dones": [False, True], "next_observations": np.zeros((2, 3))}


class OwnBuffer(ReplayBuffer):
    def sample(self, batch_size):
        return {}


class WithoutSampler:
    """Asks the core's runner to collect, by the method that it is given."""

    def __init__(self, method):
        self.method = method

    def train(self, trainer):
        for _ in trainer.step_epochs():
            getattr(trainer.runner, self.method)()


def worker_with_two_envs():
    return VecWorker(seed=0, max_episode_length=5, worker_number=0, n_envs=2)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: TimeStepBatch.concatenate(), "at least one batch"),
        (lambda: TimeStepBatch.from_time_step_list(SPEC, []), "at least one dict"),
        (lambda: EpisodeBatch.from_list(SPEC, []), "a dict for each episode"),
        (lambda: EpisodeBatch.from_list(SPEC, [UNENDED]), "needs step_types or dones"),
        (lambda: EpisodeBatch.from_list(SPEC, [TOO_WIDE]), r"last_observations .* shape \(3,\)"),
        (lambda: StepType.get_step_type(0, 5, False), "step_cnt is 0"),
        (lambda: functions.explained_variance_1d(np.eye(2), np.eye(2)), "pass vectors"),
        (lambda: functions.sliding_window(np.zeros(2), 3), "window of 3 .* 2 rows"),
        (lambda: functions.unflatten_tensors(np.zeros(3), [(2, 2)]), "take 4 numbers, but 3"),
        (lambda: functions.pad_tensor([1], 2, "edge"), "'zero' or 'last', not 'edge'"),
        (lambda: functions.pad_tensor_n([[1], [1, 2, 3]], 2), "3 rows .* max_len=2"),
        (lambda: functions.pad_batch_array(np.zeros(3), [1, 1]), "3 rows, but lengths sum to 2"),
        (lambda: FixedPolicy(SPEC, [0]).reset([True, True]), "one episode at a time, not 2"),
    ],
)
def test_data_that_does_not_fit_is_a_value_error(mistake, words):
    with pytest.raises(ValueError, match=words):
        mistake()


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: GarageEnv(), "either env or env_name"),
        (lambda: GarageEnv(Target(), "CartPole-v1"), "not both"),
        (lambda: TaskOnehotWrapper(Corridor(), 2, 2), "task_index must be from 0 to 1, not 2"),
        (lambda: TaskOnehotWrapper("FrozenLake-v1", 0, 2), "are of Discrete.* Flatten them"),
        (lambda: wrap_experiment(lambda seed: None)(), "must be named 'ctxt'"),
        (lambda: Snapshotter(snapshot_mode="gap_overwrite"), "needs a snapshot_gap over 1"),
        (lambda: Snapshotter().save_itr_params(3, {}), "cannot save a dict for epoch 3"),
        (lambda: EnvPoolSampler([]).grow_pool(1), "no tasks to draw from"),
        (lambda: OwnBuffer(SPEC, 3, 5), r"\(3\) must be at least time_horizon \(5\)"),
        (lambda: SetTaskUpdate(Corridor(), 0, None), "env_type must be the class of an env"),
        (lambda: WorkerFactory(worker_class=dict), "one of garage's workers, not <class 'dict'>"),
        (lambda: WorkerFactory(n_workers=2)(2), "no worker 2: n_workers is 2"),
        (lambda: worker_with_two_envs().update_env([Corridor()]), "2 envs, but the list has 1"),
        (lambda: worker_with_two_envs().rollout(), "call update_agent and update_env"),
    ],
)
def test_a_wrong_argument_is_a_config_error(mistake, words):
    with pytest.raises(ConfigError, match=words):
        mistake()


def test_a_worker_takes_only_an_env_or_an_update():
    with pytest.raises(TypeError, match="an env or an EnvUpdate, not a str"):
        worker_with_two_envs().update_env("CartPole-v1")


def test_a_missing_attribute_says_why_it_is_missing():
    with pytest.raises(AttributeError, match="Constant does not know its spaces"):
        _ = Constant().action_space
    with pytest.raises(AttributeError, match="TFTrainer has no session"):
        _ = TFTrainer(None).sess


@pytest.mark.parametrize(
    ("make_algo", "words"),
    [
        (lambda: Climbing(Constant(), []), "_sampler is a list"),
        (lambda: WithoutSampler("obtain_steps"), "has no sampler"),
        (lambda: WithoutSampler("obtain_episodes"), "has no sampler"),
    ],
)
def test_collecting_needs_one_of_garages_samplers(make_algo, words):
    trainer = Trainer(None)
    trainer.setup(make_algo(), Corridor())
    with pytest.raises(ConfigError, match=words):
        trainer.train(1, 10)


def test_a_snapshot_is_named_by_a_known_word_or_a_number(tmp_path):
    with pytest.raises(ConfigError, match="'first', 'last' or its epoch, not by 'best'"):
        Snapshotter().load(tmp_path, "best")


def test_a_run_of_the_core_is_refused_and_can_still_be_resumed_there(tmp_path):
    env = GymEnv(Target())
    with LocalRunner(tmp_path, console=False) as runner:
        runner.setup(make(env.spec, "np"), env)
        runner.train(1, 2)
    trainer = Trainer(config(tmp_path))
    with pytest.raises(StorageError, match=r"not made by garage_lite\.compat") as refusal:
        trainer.restore(tmp_path)
    assert "garage_lite.resume" in str(refusal.value)
    with LocalRunner(console=False) as runner:
        runner.restore(tmp_path)
        runner.resume(2)
        assert runner.epoch == 2
