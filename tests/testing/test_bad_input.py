"""The noise envs refuse what a real env would, and the checks say why they cannot run."""

import threading

import numpy as np
import pytest

from garage_lite.core import ConfigError, EnvError, StorageError
from garage_lite.envs import GymEnv
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.spaces import Box, Discrete
from garage_lite.testing import Contract, ContractError, NoiseEnv, NoiseTeam, check_resume


def noise():
    return NoiseEnv(Box(-1, 1, (2,)), Discrete(2))


def test_the_noise_env_refuses_an_action_outside_its_space():
    (env := noise()).reset(seed=0)
    with pytest.raises(EnvError, match="action 2 is not in Discrete"):
        env.step(2)


def test_the_noise_team_refuses_missing_and_masked_actions():
    team = NoiseTeam(noise())
    mask = team.reset(seed=0)[0]["other"]["action_mask"]
    with pytest.raises(EnvError, match=r"\['first'\] have acted, but \['first', 'other'\] are"):
        team.step({"first": 0})
    ruled_out = team.action_space("other").start + np.flatnonzero(mask == 0)[0]
    with pytest.raises(EnvError, match=f"action {ruled_out} is ruled out by the mask"):
        team.step({"first": 0, "other": ruled_out})


def test_callbacks_cannot_go_to_a_new_process():
    with pytest.raises(ConfigError, match="Callbacks cannot follow a run to a new process"):
        check_resume("cem", noise(), callbacks=[print], new_process=True)


@pytest.mark.torch
def test_batch_size_sets_the_epochs_of_a_named_algorithm():
    with pytest.raises(ConfigError, match="two epochs or more: train for at least 74 steps"):
        check_resume("cem", noise(), backend="torch", steps=37, batch_size=37)


class Summing:
    def __init__(self, spec):
        self.policy, self.total = CategoricalMLPPolicy(spec), 0.0

    def train(self, runner):
        for _ in runner.step_epochs():
            self.total += runner.obtain_steps().rewards.sum()


def test_an_algorithm_that_a_snapshot_cannot_build_is_set_up_again():
    class Locked(Summing):
        lock = threading.Lock()

    def set_up(runner):
        built.append(Locked(GymEnv(noise()).spec))
        runner.setup(built[-1], noise(), check_resume=False)

    built = []
    assert check_resume(set_up, batch_size=8, steps=32).is_exact
    first, second = built
    assert first.total == second.total != 0


def test_a_run_without_epochs_cannot_be_checked():
    class Hasty(Summing):
        def train(self, runner):
            runner.obtain_steps()

    def set_up(runner):
        runner.setup(Hasty(GymEnv(noise()).spec), noise(), check_resume=False)

    with pytest.raises(StorageError, match=r"ended at epoch 0, before .*runner\.step_epochs"):
        check_resume(set_up, batch_size=8, steps=32)


class Careless(Summing):
    """An offline algorithm that never reads its dataset."""

    dataset = None

    def train(self, runner):
        for _ in runner.step_epochs():
            pass


def test_an_offline_algorithm_that_overlooks_a_nan_breaks_the_contract():
    pytest.importorskip("minari")
    contract = Contract(lambda spec, backend: Careless(spec), offline=True)
    with pytest.raises(ContractError, match="A NaN reward does not stop the run"):
        contract.check("nan", "np")
