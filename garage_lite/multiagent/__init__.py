"""Games, agents that play and learn them, tree search, self-play, and ranking a population."""

from garage_lite.multiagent.agents.agent import GameAgent, Turn
from garage_lite.multiagent.agents.expert_iteration import ExpertIterationAgent
from garage_lite.multiagent.agents.files import load_agent, load_population_from_path, save_agent
from garage_lite.multiagent.agents.learners import (
    AlgorithmGameAgent,
    DQNGameAgent,
    PPOGameAgent,
    StepwiseAgent,
)
from garage_lite.multiagent.agents.mcts import MCTSAgent
from garage_lite.multiagent.agents.neural import NeuralNetAgent
from garage_lite.multiagent.agents.simple import (
    DeterministicAgent,
    HumanAgent,
    MixtureAgent,
    RandomGameAgent,
)
from garage_lite.multiagent.exploitability.exact import Exploitability
from garage_lite.multiagent.exploitability.measure import compute_exploitability
from garage_lite.multiagent.former_names import (
    Agent,
    AlgorithmAgent,
    DQNAgent,
    PPOAgent,
    RandomAgent,
    Trajectory,
)
from garage_lite.multiagent.games.boards import ConnectFour, TicTacToe
from garage_lite.multiagent.games.frame_stack import FrameStack
from garage_lite.multiagent.games.game import EnvType, Game, IllegalMoveError
from garage_lite.multiagent.games.kuhn_poker import KuhnPoker
from garage_lite.multiagent.games.registry import register_game
from garage_lite.multiagent.games.rock_paper_scissors import RockPaperScissors
from garage_lite.multiagent.ranking.elo import compute_elo_ratings
from garage_lite.multiagent.ranking.matches import (
    benchmark_agents_on_tasks,
    compute_winrate_matrix_metagame,
    estimate_agent_strength,
)
from garage_lite.multiagent.ranking.nash import compute_nash_averaging
from garage_lite.multiagent.ranking.plot import plot_winrate_matrix
from garage_lite.multiagent.search.tree import Node
from garage_lite.multiagent.selfplay.recipe import train_self_play
from garage_lite.multiagent.selfplay.sampler import GameSampler
from garage_lite.multiagent.selfplay.schemes import (
    PSRO,
    DeltaLimitUniformSelfPlay,
    DeltaUniformSelfPlay,
    FixedOpponent,
    NaiveSelfPlay,
    Scheme,
)
from garage_lite.multiagent.selfplay.training import SelfPlay
from garage_lite.multiagent.task import Task, generate_task
from garage_lite.multiagent.trajectory import GameRecord, Timestep, Transition

__all__ = [
    "PSRO",
    "AlgorithmGameAgent",
    "ConnectFour",
    "DQNGameAgent",
    "DeltaLimitUniformSelfPlay",
    "DeltaUniformSelfPlay",
    "DeterministicAgent",
    "EnvType",
    "ExpertIterationAgent",
    "Exploitability",
    "FixedOpponent",
    "FrameStack",
    "Game",
    "GameAgent",
    "GameRecord",
    "GameSampler",
    "HumanAgent",
    "IllegalMoveError",
    "KuhnPoker",
    "MCTSAgent",
    "MixtureAgent",
    "NaiveSelfPlay",
    "NeuralNetAgent",
    "Node",
    "PPOGameAgent",
    "RandomGameAgent",
    "RockPaperScissors",
    "Scheme",
    "SelfPlay",
    "StepwiseAgent",
    "Task",
    "TicTacToe",
    "Timestep",
    "Transition",
    "Turn",
    "benchmark_agents_on_tasks",
    "compute_elo_ratings",
    "compute_exploitability",
    "compute_nash_averaging",
    "compute_winrate_matrix_metagame",
    "estimate_agent_strength",
    "generate_task",
    "load_agent",
    "load_population_from_path",
    "plot_winrate_matrix",
    "register_game",
    "save_agent",
    "train_self_play",
]
# Former names. Stored files use them, and a loader finds only the names that are in `__all__`.
__all__ += ["Agent", "AlgorithmAgent", "DQNAgent", "PPOAgent", "RandomAgent", "Trajectory"]
