"""Former names of some classes, which clashed with the names in `garage_lite.agents`.

Each is an alias of the renamed class, so that older programs and their files still work. The
aliases are assigned beside the classes, because that is where old pickles look for them.
"""

from garage_lite.core import naming
from garage_lite.multiagent.agents.agent import Agent
from garage_lite.multiagent.agents.learners import AlgorithmAgent, DQNAgent, PPOAgent
from garage_lite.multiagent.agents.simple import RandomAgent
from garage_lite.multiagent.trajectory import Trajectory

_CLASSES_BY_FORMER_NAME: dict[str, type] = {
    "Agent": Agent,
    "AlgorithmAgent": AlgorithmAgent,
    "DQNAgent": DQNAgent,
    "PPOAgent": PPOAgent,
    "RandomAgent": RandomAgent,
    "Trajectory": Trajectory,
}

# A run whose config.json has a former name must not count as changed when it resumes.
naming.RENAMED.extend((name, cls.__name__) for name, cls in _CLASSES_BY_FORMER_NAME.items())
