"""config.json repeats a run that has code of the user's."""

import pytest

import garage_lite
from garage_lite.core import ConfigError
from garage_lite.recipes import ALGORITHMS
from garage_lite.recipes.config_files import read_config
from tests.recipes.helpers import BonusPPO, are_equal

pytestmark = pytest.mark.torch


def momentum(variables, lr):
    import torch

    return torch.optim.SGD(variables, lr, momentum=0.5)


def halving(progress):
    return 0.01 * 0.5**progress


@pytest.fixture
def backend_name():
    return "torch"


def repeat(runner):
    config = read_config(runner.folder / "config.json")
    out = runner.folder.with_name("again")
    return garage_lite.train(config["algo"], config["env"], config=config, out=out, console=False)


def test_an_optimizer_and_a_schedule_that_are_functions(short_run):
    first = short_run("ppo", optimizer=momentum, lr=halving, update_epochs=1)
    again = repeat(first)
    assert read_config(again.folder / "config.json")["optimizer"] == f"{__name__}:momentum"
    assert are_equal(again.policy, first.policy)


def test_a_registered_algorithm_where_nobody_has_registered_it(short_run):
    garage_lite.register_algorithm("bonus", BonusPPO, preset={"bonus": 0.5, "update_epochs": 1})
    first = short_run("bonus")
    del ALGORITHMS["bonus"]
    again = repeat(first)
    assert (type(again.algo), again.algo.bonus) == (BonusPPO, 0.5)
    assert are_equal(again.policy, first.policy)


def test_an_algorithm_that_cannot_be_imported_says_so():
    config = {"algo": "mine", "algo_made_by": "__main__:Mine"}
    with pytest.raises(ConfigError, match="the script that registers it"):
        garage_lite.train("mine", "CartPole-v1", config=config)
