"""The names that some classes had while they shared them with `garage_lite.agents`.

Each is the class itself, so that released programs, their subclasses and their files still work.
"""

import sys

from garage_lite.core import naming
from garage_lite.multiagent.agents.agent import GameAgent
from garage_lite.multiagent.agents.learners import AlgorithmGameAgent, DQNGameAgent, PPOGameAgent
from garage_lite.multiagent.agents.simple import RandomGameAgent
from garage_lite.multiagent.trajectory import GameRecord

Agent = GameAgent
AlgorithmAgent = AlgorithmGameAgent
DQNAgent = DQNGameAgent
PPOAgent = PPOGameAgent
RandomAgent = RandomGameAgent
Trajectory = GameRecord

# A pickle looks a class up in the module that defines it, under the name that it had then.
for _name, _value in list(globals().items()):
    if isinstance(_value, type) and _name != _value.__name__:
        setattr(sys.modules[_value.__module__], _name, _value)
        naming.RENAMED.append((_name, _value.__name__))
