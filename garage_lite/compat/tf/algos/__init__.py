"""garage's algorithms for TensorFlow."""

from garage_lite.compat.tf.algos.ddpg import DDPG
from garage_lite.compat.tf.algos.dqn import DQN
from garage_lite.compat.tf.algos.erwr import ERWR
from garage_lite.compat.tf.algos.npo import NPO
from garage_lite.compat.tf.algos.ppo import PPO
from garage_lite.compat.tf.algos.reps import REPS
from garage_lite.compat.tf.algos.rl2 import RL2
from garage_lite.compat.tf.algos.rl2ppo import RL2PPO
from garage_lite.compat.tf.algos.rl2trpo import RL2TRPO
from garage_lite.compat.tf.algos.td3 import TD3
from garage_lite.compat.tf.algos.te_ppo import TEPPO
from garage_lite.compat.tf.algos.tnpg import TNPG
from garage_lite.compat.tf.algos.trpo import TRPO
from garage_lite.compat.tf.algos.vpg import VPG

__all__ = [
    "DDPG",
    "DQN",
    "ERWR",
    "NPO",
    "PPO",
    "REPS",
    "RL2",
    "RL2PPO",
    "RL2TRPO",
    "TD3",
    "TEPPO",
    "TNPG",
    "TRPO",
    "VPG",
]
