"""Small games and agents whose right results can be worked out by hand."""

import numpy as np

from garage_lite import spaces
from garage_lite.multiagent import EnvType, Game, GameAgent, RandomGameAgent

SMALL_PPO = {"hidden_sizes": (8,), "batch_size": 64, "minibatch_size": 32, "update_epochs": 1}
SMALL = {
    "ppo": SMALL_PPO,
    "dqn": {"hidden_sizes": (8,), "buffer_size": 300, "min_buffer_size": 32, "minibatch_size": 8},
    "exit": {"hidden_sizes": (8,), "buffer_size": 300, "budget": 4, "minibatch_size": 64},
}
for settings in SMALL.values():
    settings["compile"] = False


class Relay(Game):
    """The seats move in the given order. Each sees its own number; move t pays t and 10 t."""

    observation_space = spaces.Box(0, 100, (2,))
    action_space = spaces.Discrete(2, start=1)
    perfect_information = deterministic = True

    def __init__(self, order=(0, 1, 0, 0, 1), is_cut_off=False):
        self.order, self.is_cut_off = order, is_cut_off
        self._screen = np.zeros(2, np.float32)

    def start(self):
        self.time, self.players = 0, self.order[:1]

    def step(self, action):
        self.time += 1
        self.players = self.order[self.time : self.time + 1]
        self.cut_off = (0, 1) if self.is_cut_off and not self.players else ()
        return self.time, 10 * self.time

    def observe(self, player):
        self._screen[:] = player, self.time  # One array for all, as envs often have.
        return self._screen


class Guess(Game):
    """Naming a coin wins 1 or loses 1, and declining (2) gives 0.5. A peek would always win."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(3)
    env_type, num_agents = EnvType.SINGLE_AGENT, 1

    def start(self):
        self.coin, self.players = self.rng.integers(2), (0,)

    def step(self, action):
        self.players = ()
        return [0.5 if action == 2 else 1 if action == self.coin else -1]

    def observe(self, player):
        return 0


class SearchableGuess(Guess):
    def resample_secrets(self, player):
        self.coin = self.rng.integers(2)


class LateGuess(Guess):
    """The coin is tossed after the move."""

    perfect_information = True

    def step(self, action):
        self.coin = self.rng.integers(2)
        return super().step(action)


class Recorder(GameAgent):
    """Takes the first legal move, and keeps all that it is given."""

    def __init__(self, name=None):
        self.name, self.transitions, self.batch_sizes = name, [], []

    def act_batch(self, turns):
        self.batch_sizes.append(len(turns))
        return [turn.legal_actions[0] for turn in turns]

    def learn(self, transition):
        self.transitions.append(transition)


def after(game, *moves):
    game.reset(0)
    for move in moves:
        game.step(move)
    return game


def moves_of(trajectories):
    return [[step.action for step in trajectory] for trajectory in trajectories]


def random_games(task, count, **options):
    return task.run_episodes([RandomGameAgent(task)] * task.num_agents, count, **options)


def random_network(kind, spec, seed):
    """One whose outputs are far from uniform."""
    network = kind(spec, hidden_sizes=(8,))
    network.set_param_values(
        np.random.default_rng(seed).normal(size=len(network.get_param_values()))
    )
    return network
