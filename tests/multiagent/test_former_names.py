import pickle

import pytest

from garage_lite import agents, multiagent

FORMER = {
    "Agent": ("agents.agent", multiagent.GameAgent),
    "AlgorithmAgent": ("agents.learners", multiagent.AlgorithmGameAgent),
    "DQNAgent": ("agents.learners", multiagent.DQNGameAgent),
    "PPOAgent": ("agents.learners", multiagent.PPOGameAgent),
    "RandomAgent": ("agents.simple", multiagent.RandomGameAgent),
    "Trajectory": ("trajectory", multiagent.GameRecord),
}


def test_only_former_names_are_shared_with_the_step_wise_agents():
    assert set(agents.__all__) & set(multiagent.__all__) == set(FORMER)


@pytest.mark.parametrize("name", FORMER)
def test_a_former_name_is_the_same_class_for_programs_and_pickles(name):
    module, cls = FORMER[name]
    assert getattr(multiagent, name) is cls
    assert pickle.loads(f"cgarage_lite.multiagent.{module}\n{name}\n.".encode()) is cls
