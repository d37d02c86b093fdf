"""The algorithms. Each is written once, over the back end of its policy."""

from garage_lite.algos.algorithm import Algorithm, Runner
from garage_lite.algos.bc import BC
from garage_lite.algos.evolution.base import Evolution
from garage_lite.algos.evolution.cem import CEM
from garage_lite.algos.evolution.cmaes import CMAES
from garage_lite.algos.loss import Loss
from garage_lite.algos.meta.base import MetaAlgorithm, TaskReturns
from garage_lite.algos.meta.maml import MAML
from garage_lite.algos.meta.outer_steps import MAMLPPO, MAMLTRPO, MAMLVPG, ProMP
from garage_lite.algos.meta.pearl import PEARL
from garage_lite.algos.meta.rl2 import RL2, RL2TRPO
from garage_lite.algos.meta.stages import Stage
from garage_lite.algos.model_based.base import ModelBased
from garage_lite.algos.model_based.ensemble import MEPPO, METRPO
from garage_lite.algos.model_based.mbmpo import MBMPO
from garage_lite.algos.model_based.mbpo import MBPO
from garage_lite.algos.model_based.parallel import ParallelTrainer
from garage_lite.algos.model_based.svg import SVG1
from garage_lite.algos.multi_task.base import MultiTask
from garage_lite.algos.multi_task.mtsac import MTSAC
from garage_lite.algos.multi_task.on_policy import MTPPO, MTTRPO
from garage_lite.algos.multi_task.te_ppo import TEPPO
from garage_lite.algos.off_policy.base import OffPolicyAlgorithm
from garage_lite.algos.off_policy.crossq import CrossQ
from garage_lite.algos.off_policy.ddpg import DDPG
from garage_lite.algos.off_policy.dqn import DQN
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.algos.off_policy.qrdqn import QRDQN
from garage_lite.algos.off_policy.rainbow import Rainbow
from garage_lite.algos.off_policy.sac import SAC
from garage_lite.algos.off_policy.td3 import TD3
from garage_lite.algos.off_policy.tqc import TQC
from garage_lite.algos.offline.base import OfflineAlgorithm
from garage_lite.algos.offline.cql import CQL
from garage_lite.algos.offline.iql import IQL
from garage_lite.algos.offline.td3_bc import TD3BC
from garage_lite.algos.on_policy.a2c import A2C
from garage_lite.algos.on_policy.base import OnPolicyAlgorithm
from garage_lite.algos.on_policy.erwr import ERWR
from garage_lite.algos.on_policy.ppo import PPO
from garage_lite.algos.on_policy.reps import REPS
from garage_lite.algos.on_policy.samples import Samples
from garage_lite.algos.on_policy.tnpg import TNPG
from garage_lite.algos.on_policy.trpo import TRPO
from garage_lite.algos.on_policy.vpg import VPG
from garage_lite.algos.teams.agent_steps import AgentSteps
from garage_lite.algos.teams.maddpg import MADDPG
from garage_lite.algos.teams.ppo import IPPO, MAPPO
from garage_lite.algos.trainable import AlgorithmLike, Trainable
from garage_lite.algos.trust_region import TrustRegion

__all__ = [
    "A2C",
    "BC",
    "CEM",
    "CMAES",
    "CQL",
    "DDPG",
    "DQN",
    "ERWR",
    "IPPO",
    "IQL",
    "MADDPG",
    "MAML",
    "MAMLPPO",
    "MAMLTRPO",
    "MAMLVPG",
    "MAPPO",
    "MBMPO",
    "MBPO",
    "MEPPO",
    "METRPO",
    "MTPPO",
    "MTSAC",
    "MTTRPO",
    "PEARL",
    "PPO",
    "QRDQN",
    "REPS",
    "RL2",
    "RL2TRPO",
    "SAC",
    "SVG1",
    "TD3",
    "TD3BC",
    "TEPPO",
    "TNPG",
    "TQC",
    "TRPO",
    "VPG",
    "AgentSteps",
    "Algorithm",
    "AlgorithmLike",
    "CrossQ",
    "Evolution",
    "Loss",
    "MetaAlgorithm",
    "Minibatch",
    "ModelBased",
    "MultiTask",
    "OffPolicyAlgorithm",
    "OfflineAlgorithm",
    "OnPolicyAlgorithm",
    "ParallelTrainer",
    "ProMP",
    "Rainbow",
    "Runner",
    "Samples",
    "Stage",
    "TaskReturns",
    "Trainable",
    "TrustRegion",
]
