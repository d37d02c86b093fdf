import json
import pickle

import pytest

from garage_lite import agents, multiagent
from garage_lite.experiment import ExperimentContext, LocalRunner, description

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


def test_a_script_takes_up_its_run_whose_config_has_former_names(tmp_path, monkeypatch):
    def script():
        task = multiagent.generate_task("KuhnPoker-v0")
        agent = multiagent.RandomAgent(task)
        runner = LocalRunner(ExperimentContext(tmp_path, resume=True), console=False)
        runner.setup(multiagent.SelfPlay(task, agent, multiagent.FixedOpponent(agent)), task)
        runner.train(1, 8)

    def as_released(self, run, config=description.Description.config):
        return json.loads(json.dumps(config(self, run)).replace("RandomGameAgent", "RandomAgent"))

    with monkeypatch.context() as patch:
        patch.setattr(description.Description, "config", as_released)
        script()
    assert '"RandomAgent"' in (tmp_path / "config.json").read_text()
    script()
