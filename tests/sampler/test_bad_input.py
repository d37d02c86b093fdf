"""What the samplers say to arguments, envs and states that they cannot use."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

from garage_lite.core import ConfigError, EnvError
from garage_lite.envs import CartPoleEnv, GymEnv, PointEnv
from garage_lite.experiment import LocalRunner
from garage_lite.np.policies import GaussianMLPPolicy
from garage_lite.sampler import LocalSampler, MAMLSampler, MultiprocessingSampler, NoEnvSampler
from tests.experiment.helpers import Drifter
from tests.sampler.helpers import Constant, Counter

SPEC = GymEnv(Counter).spec


def set_up(env, **options):
    LocalRunner(None, console=False).setup(Drifter(SPEC), env, **options)


def sample_with_latents(latents):
    sampler = MAMLSampler(PointEnv(), meta_batch_size=2)
    tasks = PointEnv().sample_tasks(2)
    sampler.obtain_task_episodes(GaussianMLPPolicy(sampler.spec), tasks, latents=latents)


MISTAKES = {
    "nothing to sample from": lambda: set_up(None),
    "n_workers needs sampler='multiprocessing'": lambda: set_up(Counter, n_workers=2),
    "to the sampler that you made": lambda: set_up(None, sampler=LocalSampler(Counter), n_envs=2),
    "n_envs is 3, but the list has 2": lambda: LocalSampler([Counter(), Counter()], n_envs=3),
    "Only the local sampler takes a list": lambda: MultiprocessingSampler([Counter(), Counter()]),
    "give sampler as a name": lambda: MAMLSampler(PointEnv(), sampler=LocalSampler(PointEnv)),
    r"shape \(3, 1\), but needs a row for each of the 2": lambda: sample_with_latents([[0]] * 3),
    "no env to step": lambda: NoEnvSampler(None, env_spec=SPEC).obtain_steps(Constant(), 1),
    "NoEnvSampler steps no envs": lambda: NoEnvSampler(None, env_spec=SPEC).get_attr("length"),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_in_the_arguments_is_named(cause):
    with pytest.raises(ConfigError, match=cause):
        MISTAKES[cause]()


def test_an_info_that_is_asked_for_must_hold_numbers():
    class Talking(Counter):
        def step(self, action):
            return *super().step(action)[:4], {"mood": "calm"}

    with pytest.raises(EnvError, match=r"info\['mood'\] .* numbers .* first value is 'calm'"):
        LocalSampler(Talking).obtain_steps(Constant(), 2, infos=["mood"])


class Tunable(Counter):
    """Has gears only once it has been reset."""

    def reset(self, **options):
        vars(self).setdefault("gears", [])
        return super().reset(**options)

    def add_gear(self, gear):
        self.gears.append(gear)


def state_after_adding_a_gear():
    sampler = LocalSampler(Tunable, seed=0)
    sampler.obtain_steps(Constant(), 1)
    sampler.call("add_gear", 3)
    return sampler.get_state()


@pytest.mark.filterwarnings("error")
def test_a_call_that_needs_a_reset_is_repeated_on_new_envs():
    restored = LocalSampler(Tunable, seed=0)
    restored.set_state(state_after_adding_a_gear())
    assert restored.get_attr("gears") == [[3]]


def test_a_call_that_cannot_be_repeated_is_a_warning(monkeypatch):
    state = state_after_adding_a_gear()
    monkeypatch.delattr(Tunable, "add_gear")
    restored = LocalSampler(Tunable, seed=0)
    with pytest.warns(UserWarning, match=r"sampler.call\('add_gear'\) cannot be repeated"):
        restored.set_state(state)
    assert len(restored.obtain_steps(Constant(), 2)) == 2


@pytest.mark.parametrize(
    ("make_other", "cause"),
    [
        (lambda: SyncVectorEnv([Counter], autoreset_mode=AutoresetMode.SAME_STEP), "resets as"),
        (lambda: SyncVectorEnv([lambda: gymnasium.Wrapper(Counter())]), "with the layers"),
        (Counter, "not the state of a GymEnv"),
    ],
)
def test_envs_that_do_not_fit_their_state_start_new_episodes(make_other, cause):
    stored = LocalSampler(SyncVectorEnv([Counter]), seed=0)
    stored.obtain_steps(Constant(), 2)
    sampler = LocalSampler(make_other(), seed=0)
    with pytest.warns(UserWarning, match=f"start new episodes.*{cause}"):
        sampler.set_state(stored.get_state())
    assert sampler.obtain_steps(Constant(), 2).observations.ravel().tolist() == [0, 1]


class Scripted(VectorEnv):
    """Two envs that never end. `spoil(number, values)` may change what a step returns."""

    num_envs = 2
    single_observation_space, single_action_space = Counter.observation_space, Counter.action_space
    observation_space = batch_space(single_observation_space, num_envs)
    action_space = batch_space(single_action_space, num_envs)

    def __init__(self, spoil, zeros=np.zeros, **metadata):
        self.spoil, self.zeros, self.metadata, self.n_steps = spoil, zeros, metadata, 0

    def reset(self, *, seed=None, options=None):
        return self.zeros((2, 1)), {}

    def step(self, actions):
        self.n_steps += 1
        rewards = self.zeros(2)
        return self.spoil(self.n_steps, (self.zeros((2, 1)), rewards, rewards > 0, rewards > 0, {}))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda _, values: (*values[:3], {}), r"must return \(observations, rewards, terminated"),
        (lambda _, values: None, r"must return \(observations, rewards, terminated"),
        (lambda _, values: (*values[:4], {"final_obs": values[0]}), "AutoresetMode.SAME_STEP"),
    ],
)
def test_a_vector_env_that_breaks_the_protocol_is_told_how(spoil, cause):
    with pytest.raises(EnvError, match=cause):
        LocalSampler(Scripted(spoil)).obtain_steps(Constant(), 4)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("spoil", "infos", "cause"),
    [
        (lambda _, values: (*values[:4], [{}, {}]), ["x"], "list of infos"),
        (lambda _, values: (*values[:4], [{}, {}]), True, "list of infos"),
        (
            lambda n, values: (*values[:4], {"x": values[1]} if n == 1 else {}),
            ["x"],
            "so every step",
        ),
        (lambda _, values: ({"camera": values[0]}, *values[1:]), False, "gave an observation"),
    ],
)
def test_a_simulator_that_breaks_the_protocol_is_told_how(spoil, infos, cause):
    import torch

    from garage_lite.torch.policies import CategoricalMLPPolicy

    sampler = LocalSampler(Scripted(spoil, torch.zeros, autoreset_mode=AutoresetMode.DISABLED))
    with pytest.raises(EnvError, match=cause):
        sampler.obtain_steps(CategoricalMLPPolicy(sampler.spec), 4, infos=infos, on_device=True)


def test_a_logged_info_of_a_tensor_env_must_be_one_number():
    class Telling(CartPoleEnv):
        def transition(self, b, states, actions, noise):
            return *super().transition(b, states, actions, noise)[:3], {"pose": states}

    env, runner = Telling(), LocalRunner(None, console=False)
    runner.setup(Drifter(GymEnv(env).spec), env, n_envs=2, log_info=["pose"])
    with pytest.raises(EnvError, match=r"info\['pose'\] is logged.*one number, not \(4,\)"):
        runner.train(1, 4)


@pytest.mark.torch
@pytest.mark.filterwarnings("error")
def test_a_simulator_from_a_device_that_is_missing_goes_on():
    import torch

    stored, restored = (LocalSampler(Scripted(lambda _, v: v, torch.zeros)) for _ in range(2))
    stored.obtain_steps(Constant(), 4)
    state = stored.get_state()
    state["workers"][0]["group"]["device"] = "cuda:99"
    restored.set_state(state)
    assert restored.obtain_steps(Constant(), 2).timesteps.tolist() == [[2, 2]]
