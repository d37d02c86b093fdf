import pickle

import numpy as np
import pytest

from garage_lite.compat import StepType
from garage_lite.compat.sampler import (
    DefaultWorker,
    FragmentWorker,
    LocalSampler,
    NewEnvUpdate,
    RaySampler,
    SetTaskUpdate,
    VecWorker,
    WorkerFactory,
)
from garage_lite.core import ConfigError
from tests.compat.own_parts import Constant, Corridor


def returns_of(episodes):
    return [episode.rewards.sum() for episode in episodes.split()]


@pytest.mark.parametrize("limit", [30, 40, 1000])
@pytest.mark.parametrize("worker_class", [DefaultWorker, VecWorker])
def test_a_batch_ends_with_the_episode_that_fills_it(worker_class, limit):
    sampler = LocalSampler(Constant(), Corridor(30, limit), worker_class=worker_class)
    assert sampler.obtain_samples(0, 100, None).lengths.tolist() == [30] * 4
    assert sampler.total_env_steps == 120


def test_actions_reach_the_env_unclipped_and_all_infos_come_back():
    env = Corridor(2)
    episodes = LocalSampler(Constant(4.0), env).obtain_samples(0, 1, None)
    assert episodes.rewards.tolist() == [4, 4]
    assert episodes.agent_infos["mean"].tolist() == [[4], [4]]
    assert episodes.env_infos["task"][1] == {"bonus": 0}
    assert episodes.to_list()[0]["episode_infos"]["door"] == "north"
    assert env.steps == 0  # It sampled a copy.


def test_the_samplers_own_limit_cuts_episodes():
    episodes = LocalSampler(Constant(), Corridor(), max_episode_length=7).obtain_samples(0, 8, None)
    assert episodes.lengths.tolist() == [7, 7]
    assert episodes.step_types[-1] == StepType.TIMEOUT


def test_fragments_go_on_where_the_last_batch_stopped():
    options = {"n_envs": 2, "timesteps_per_call": 2}
    sampler = LocalSampler(
        Constant(), Corridor(3), worker_class=FragmentWorker, worker_args=options
    )
    sampler.obtain_samples(0, 4, None)
    pieces = sampler.obtain_samples(1, 8, None)
    assert pieces.lengths.tolist() == [1, 1, 2] * 2
    assert pieces.observations.ravel().tolist() == [2, 0, 1, 2] * 2
    assert pieces.last_observations.ravel().tolist() == [3, 1, 3] * 2
    assert pieces.env_infos["task"].tolist() == [{"bonus": 0}] * 8
    assert pieces.terminals.tolist() == [True, False, False, True] * 2


def test_each_worker_takes_its_own_agent_and_env():
    factory = WorkerFactory(n_workers=2, max_episode_length=30)
    sampler = LocalSampler.from_worker_factory(factory, [Constant(0), Constant(1)], Corridor(2))
    assert returns_of(sampler.obtain_exact_episodes(2, None)) == [0, 0, 2, 2]
    tasks = [SetTaskUpdate(Corridor, bonus, None) for bonus in (10, 20)]
    assert returns_of(sampler.obtain_samples(0, 5, None, tasks)) == [20, 42, 20]
    sampler = pickle.loads(pickle.dumps(sampler))
    assert returns_of(sampler.obtain_samples(0, 4, np.ones(1, np.float32))) == [22, 42]
    assert returns_of(sampler.obtain_samples(0, 1, None, NewEnvUpdate(Corridor))) == [30]
    assert sampler.total_env_steps == 8 + 6 + 4 + 30
    with pytest.raises(ConfigError, match="2 workers"):
        sampler.obtain_samples(0, 5, None, tasks * 2)


def test_without_a_cluster_the_ray_sampler_uses_processes(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    sampler = RaySampler(Constant(0), Corridor(2), n_workers=2)
    episodes = sampler.obtain_samples(0, 4, np.full(1, 3, np.float32))
    sampler.shutdown_worker()
    assert returns_of(episodes) == [6, 6]


class OwnLoop(DefaultWorker):
    def step_episode(self):
        return True


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"worker_class": OwnLoop}, "own step_episode"),
        ({"worker_args": {"n_envs": 2}}, "n_envs"),
        ({"worker_factory": WorkerFactory(), "seed": 1}, "worker_factory"),
    ],
)
def test_what_would_be_ignored_is_refused(arguments, cause):
    with pytest.raises(ConfigError, match=cause):
        LocalSampler(Constant(), Corridor(), **arguments)
