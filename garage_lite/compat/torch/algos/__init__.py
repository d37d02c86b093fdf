"""garage's algorithms for torch."""

from garage_lite.compat.torch.algos.bc import BC
from garage_lite.compat.torch.algos.ddpg import DDPG
from garage_lite.compat.torch.algos.dqn import DQN
from garage_lite.compat.torch.algos.maml_ppo import MAMLPPO
from garage_lite.compat.torch.algos.maml_trpo import MAMLTRPO
from garage_lite.compat.torch.algos.maml_vpg import MAMLVPG
from garage_lite.compat.torch.algos.mtsac import MTSAC
from garage_lite.compat.torch.algos.pearl import PEARL
from garage_lite.compat.torch.algos.ppo import PPO
from garage_lite.compat.torch.algos.sac import SAC
from garage_lite.compat.torch.algos.td3 import TD3
from garage_lite.compat.torch.algos.trpo import TRPO
from garage_lite.compat.torch.algos.vpg import VPG

__all__ = [
    "BC",
    "DDPG",
    "DQN",
    "MAMLPPO",
    "MAMLTRPO",
    "MAMLVPG",
    "MTSAC",
    "PEARL",
    "PPO",
    "SAC",
    "TD3",
    "TRPO",
    "VPG",
]
