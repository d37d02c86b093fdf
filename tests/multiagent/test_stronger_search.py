"""Gumbel's search, proofs, the reuse of trees, and convolutions for boards."""

import contextlib
import json
import math

import numpy as np
import pytest

import garage_lite
from benchmarks.game_oracles import minimax
from garage_lite import spaces
from garage_lite.core import ConfigError
from garage_lite.multiagent import (
    ConnectFour,
    EnvType,
    ExpertIterationAgent,
    Game,
    KuhnPoker,
    MCTSAgent,
    Node,
    RandomGameAgent,
    TicTacToe,
    generate_task,
    load_agent,
    save_agent,
    train_self_play,
)
from garage_lite.multiagent.search import gumbel
from garage_lite.np.policies import CategoricalMLPPolicy
from tests.experiment.helpers import Crash, crash_at
from tests.multiagent.helpers import SMALL, Relay, SearchableGuess, after, moves_of

SELECTIONS = ["ucb1", "puct", "gumbel"]


class Bandit(Game):
    observation_space = spaces.Discrete(1)
    env_type, num_agents = EnvType.SINGLE_AGENT, 1
    perfect_information = deterministic = True

    def __init__(self, payoffs):
        self.payoffs, self.action_space = payoffs, spaces.Discrete(len(payoffs))

    def start(self):
        self.players = (0,)

    def step(self, action):
        self.players = ()
        return [self.payoffs[action]]

    def observe(self, player):
        return 0

    def copy(self):
        twin = object.__new__(Bandit)
        vars(twin).update(vars(self))
        return twin


def fixed_policy(task, priors):
    biases = {"output_w_init": "zeros", "output_b_init": lambda shape: np.log(priors)}
    return CategoricalMLPPolicy(task.spec, hidden_sizes=(), **biases)


@pytest.mark.parametrize(
    ("n_moves", "budget", "visits"),
    [
        # The paper's example has 3, 6, 12 and 25 in its four phases, which leaves 6 for each.
        (16, 200, [3] * 8 + [9] * 4 + [21] * 2 + [46 + 3] * 2),
        (4, 16, [2, 2, 6, 6]),
        (7, 16, [1, 1, 1, 1, 2, 5, 5]),
        (7, 3, [0, 0, 0, 0, 1, 1, 1]),
        (1, 5, [5]),
    ],
)
def test_sequential_halving_keeps_to_its_schedule(n_moves, budget, visits):
    game = after(Bandit(np.arange(n_moves)))
    root = MCTSAgent(selection="gumbel", budget=budget, gumbel_value_weight=100).search(game)
    assert sorted(root.visits) == visits
    assert budget < n_moves or (root.visits, root.winner) == (visits, n_moves - 1)


def test_gumbel_considers_only_the_likeliest_moves_without_noise():
    task = generate_task(Bandit, payoffs=[1, 0, 0.5, 1])
    settings = {"selection": "gumbel", "gumbel_moves": 2, "gumbel_noise": 0, "budget": 6}
    agent = MCTSAgent(task, policy=fixed_policy(task, [0.1, 0.4, 0.3, 0.2]), **settings)
    assert (task.run_episode([agent])[0].action, agent.tree.visits) == (2, [0, 3, 3, 0])


def test_completed_values_the_improved_policy_and_the_rule_below_the_root():
    node = Node(0, (0, 1, 2), [0.5, 0.3, 0.2], 0.1)
    assert gumbel.select(node, 0.02) == 0
    for position, value in [(0, 0.2), (0, 0.2), (1, 0.6)]:
        node.record(position, value)
    mixed = (0.1 + 3 * (0.5 * 0.2 + 0.3 * 0.6) / 0.8) / 4
    assert gumbel.completed_values(node) == pytest.approx([0.2, 0.6, mixed])
    odds = np.array([0.5, 0.3, 0.2]) * np.exp(52 * 0.02 * np.array([0, 1, (mixed - 0.2) / 0.4]))
    assert gumbel.improved_policy(node, 0.02) == pytest.approx(odds / odds.sum())
    # Those are 0.31, 0.53 and 0.16, against shares of 2/4, 1/4 and 0. Then 0.3 is 0.05 ahead.
    assert (gumbel.select(node, 0.02), gumbel.select(node, 1e-9)) == (1, 2)


def test_with_two_simulations_gumbel_improves_on_a_policy_where_puct_does_not():
    """The paper's example: the one good move is the least likely, so the policy is worth 0.2."""
    task = generate_task(Bandit, payoffs=[0, 0, 1])
    policy = fixed_policy(task, [0.5, 0.3, 0.2])

    def worth(**settings):
        agent = MCTSAgent(task, budget=2, policy=policy, **settings)
        return np.mean([game.returns for game in task.run_episodes([agent], 500, 500, seed=1)])

    is_among_two_drawn = 0.2 + 0.5 * 0.2 / 0.5 + 0.3 * 0.2 / 0.7
    assert worth(selection="puct") == 0
    found = worth(selection="gumbel", gumbel_value_weight=1)
    assert found == pytest.approx(is_among_two_drawn, abs=0.07)
    assert worth(selection="gumbel", gumbel_moves=1) == pytest.approx(0.2, abs=0.06)


def test_gumbel_plays_games_with_secrets_and_simultaneous_moves():
    task = generate_task(SearchableGuess)
    agent = MCTSAgent(task, selection="gumbel", budget=200, gumbel_value_weight=1)
    assert moves_of(task.run_episodes([agent], 3)) == [[2]] * 3
    task = generate_task("RockPaperScissors-v0", rounds=2)
    game = task.run_episode([MCTSAgent(task, selection="gumbel", budget=12)] * 2)
    assert [sorted(info["visits"].values()) for info in game[0].info.values()] == [[2, 5, 5]] * 2


def value_by_minimax(game):
    _, own, other = (frozenset(np.flatnonzero(plane)) for plane in game.observe(game.players[0]))
    return minimax(own, other)


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize("knows_range", [True, False])
def test_every_proof_in_tic_tac_toe_agrees_with_minimax(selection, knows_range):
    def check(node, game):
        (player,), value = game.players, value_by_minimax(game)
        assert node.proof is None or (node.proof[player], sum(node.proof)) == (value, 0)
        for position, action in enumerate(node.actions):
            following = game.copy()
            reward = following.step(action)[player]
            exact = -value_by_minimax(following) if following.players else reward
            if position in node.candidates and node.proof is not None:
                assert exact == value
            elif position not in node.candidates and node.proof is None:
                assert exact < value or exact == -1
            if following.players and action in node.children:
                check(node.children[action], following)

    wide = {} if selection == "gumbel" else {"exploration": 100}
    agent = MCTSAgent(selection=selection, budget=800, prove_outcomes=True, **wide)
    n_proven = 0
    for moves in [(4, 1, 0, 8), (0, 4, 8, 2), (4, 0, 8, 2), (0, 1, 2, 4)]:
        game = after(TicTacToe(), *moves)
        if not knows_range:
            game.return_range = (-math.inf, math.inf)
        root = agent.search(game)
        check(root, game)
        assert not wide or (root.proof is not None and root.n_visits < 800)
        n_proven += sum(bool(node.actions and node.proof) for node in root.descendants())
    assert n_proven >= 5


class Maze(Game):
    """Three players choose in turn, and each move pays all of them at random."""

    observation_space, action_space, num_agents = spaces.Discrete(1), spaces.Discrete(2), 3
    perfect_information = deterministic = True

    def start(self):
        self.path, self.players = (), (0,)

    def step(self, action):
        self.path += (action,)
        self.players = (len(self.path) % 3,) if len(self.path) < 4 else ()
        return np.random.default_rng((len(self.path), *self.path)).normal(size=3) * 5

    def observe(self, player):
        return 0


def test_a_proof_is_the_backward_induction_of_any_rewards():
    def induction(game):
        options = []
        for action in (0, 1):
            rewards = (following := game.copy()).step(action)
            options.append(rewards + (induction(following) if following.players else 0))
        return max(options, key=lambda returns: returns[game.players[0]])

    agent = MCTSAgent(budget=500, exploration=100, rollout_budget=0, prove_outcomes=True)
    assert agent.search(after(Maze())).proof == pytest.approx(induction(after(Maze())))


@pytest.mark.parametrize("selection", SELECTIONS)
def test_it_takes_a_proven_win_and_avoids_proven_losses_at_any_temperature(selection):
    def first_move(*moves):
        kind = type("Begun", (ConnectFour,), {"start": lambda game: begin(game, moves)})
        task = generate_task(kind)
        agent = MCTSAgent(task, selection=selection, budget=150, temperature=9, prove_outcomes=True)
        return task.run_episode([agent, RandomGameAgent(task)], seed=1)[0]

    def begin(game, moves):
        ConnectFour.start(game)
        for move in moves:
            game.step(move)

    win = first_move(3, 0, 3, 0, 3, 1)
    assert (win.action, win.info[0]["value"], win.info[0]["is_proven"]) == (3, 1, True)
    assert win.info[0]["policy"] == {action: action == 3 for action in range(7)}
    block = first_move(0, 5, 1, 5, 0, 5).info[0]
    assert sum(block["policy"][move] == 0 < block["visits"][move] for move in range(7)) >= 3
    assert block["policy"][5] > 0.9


@pytest.mark.parametrize("selection", SELECTIONS)
def test_a_win_in_one_move_is_seen_without_a_simulation_of_its_own(selection):
    agent = MCTSAgent(selection=selection, budget=1, prove_outcomes=True)
    assert agent.search(after(ConnectFour(), 5, 0, 5, 0, 5, 1)).proof == [1, -1]

    threatened = agent.search(after(ConnectFour(), 1, 0, 2, 0, 3))  # Only column 4 saves it.
    ((move, child),) = threatened.children.items()
    assert move != 4
    assert child.proof == [1, -1]


@pytest.mark.parametrize("selection", SELECTIONS)
def test_a_move_that_was_not_tried_beats_a_proven_loss(selection):
    task = generate_task(Bandit, payoffs=[-1, 0])
    task.env.return_range = (-1, 1)
    agent = MCTSAgent(task, selection=selection, budget=1, prove_outcomes=True)
    assert moves_of(task.run_episodes([agent], 8)) == [[1]] * 8


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize("has_both_seats", [True, False])
def test_a_reused_tree_keeps_its_statistics(selection, has_both_seats):
    searches = []

    class Watched(MCTSAgent):
        def act_batch(self, turns):
            actions = super().act_batch(turns)
            searches.append((self.tree, {n: n.n_visits for n in self.tree.descendants()}))
            return actions

    task = generate_task("Connect4-v0")
    agent = Watched(task, selection=selection, budget=80, reuse_tree=True)
    rival = agent if has_both_seats else MCTSAgent(task, budget=20, reuse_tree=True)
    (moves,), gap = moves_of([task.run_episode([agent, rival], seed=1)]), 2 - has_both_seats
    n_reused = 0
    for i, (root, visits) in enumerate(searches[1:]):
        node, visits_before = searches[i]
        for move in moves[gap * i : gap * (i + 1)]:
            node = node and node.children.get(move)
        is_kept = node in visits_before
        assert visits[root] == 80 + (visits_before[node] if is_kept else 0)
        assert (root is node) == is_kept
        n_reused += visits[root] - 80
    assert n_reused > 0
    # No tree outlasts its game, after which the weights may change.
    assert sum(task.run_episode([agent, rival])[0].info[0]["visits"].values()) == 80


def test_reused_trees_of_any_depth_travel_to_workers_and_back():
    settings = {"budget": 12, "selection": "gumbel", "reuse_tree": True, "prove_outcomes": True}
    with generate_task("TicTacToe-v0") as task:
        agents = [MCTSAgent(task, **settings)] * 2
        runs = (task.run_episodes(agents, 5, 5, n_workers=n, seed=1) for n in (1, 2))
        alone, shared = ([step.info for game in games for step in game] for games in runs)
    assert alone == shared
    with generate_task(Corridor) as task:
        agent = MCTSAgent(task, budget=170, rollout_budget=0, reuse_tree=True)
        games = task.run_episodes([agent], 2, 2, n_workers=2)
    assert [step.info[0]["visits"] for step in games[0]] == [{0: 170}, {0: 339}]


class Corridor(Bandit):
    """It ends after two moves, but has no end in a search."""

    def __init__(self):
        super().__init__([0])

    def start(self):
        self.players, self.left = (0,), 2

    def step(self, action):
        self.left -= 1
        self.players = (0,) if self.left else ()
        return [0]

    def copy(self):
        twin = Corridor()
        twin.players, twin.left = (0,), math.inf
        return twin


def test_a_game_may_give_its_rewards_in_one_array():
    class Thrifty(Relay):
        shared = np.zeros(2)

        def step(self, action):
            self.shared[:] = super().step(action)
            return self.shared

    agent = MCTSAgent(exploration=100, rollout_budget=0, prove_outcomes=True)
    assert agent.search(after(Thrifty((0, 1, 0)))).proof == [6, 60]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"selection": "gumbel", "dirichlet_alpha": 1}, "dirichlet_alpha has no meaning"),
        ({"selection": "gumbel", "exploration": 2}, "exploration has no meaning.*'puct'"),
        ({"gumbel_moves": 4}, "gumbel_moves has no meaning.*selection='gumbel'"),
        ({"reuse_tree": True}, "pass reuse_tree=False"),
        ({"prove_outcomes": True}, "pass prove_outcomes=False"),
    ],
)
def test_settings_without_a_meaning_are_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        MCTSAgent(generate_task("KuhnPoker-v0"), **settings)
    with pytest.raises(ConfigError, match=message):
        MCTSAgent(**settings).search(after(KuhnPoker()))


@pytest.mark.torch
def test_expert_iteration_learns_the_improved_policy_and_proven_values():
    task, settings = generate_task("TicTacToe-v0"), {**SMALL["exit"], "buffer_size": 1000}
    settings |= {"budget": 12, "selection": "gumbel", "prove_outcomes": True, "temperature": 1}
    agent = ExpertIterationAgent(task, backend="torch", search_value_weight=0, **settings)
    task.env.symmetries = ()
    game = task.run_episode([agent, RandomGameAgent(task)], training=True, seed=3)
    moves, rows = game.transitions(0), agent.buffer.sample(200)
    assert {move.info["is_proven"] for move in moves} == {True, False}
    for move in moves:
        row = (rows.observations["observation"] == move.observation).all((1, 2, 3)).argmax()
        policy = [move.info["policy"].get(action, 0) for action in range(9)]
        assert rows.actions[row] == pytest.approx(policy, abs=1e-6)
        assert rows.rewards[row] == (
            move.info["value"] if move.info["is_proven"] else game.returns[0]
        )
    assert (agent.dirichlet_alpha, agent.freeze().gumbel_noise) == (None, 0)
    with pytest.raises(ConfigError, match="dirichlet_alpha has no meaning"):
        ExpertIterationAgent(task, selection="gumbel", dirichlet_alpha=1.0)


def board(shape):
    attributes = {"observation_space": spaces.Box(0, 1, shape, np.int8), "copy": Game.copy}
    attributes |= {"observe": lambda *_: np.ones(shape, np.int8), "perfect_information": True}
    return generate_task(type("Board", (Bandit,), attributes), payoffs=[0, 1])


@pytest.mark.torch
@pytest.mark.parametrize(
    ("shape", "n_planes"),
    [
        *[((3, 7, 6), 3), ((6, 7, 2), 2), ((3, 3, 2), 2), ((8, 8, 111), 111), ((20, 8, 8), 20)],
        *[((5, 4), 1), ((2, 3, 7, 6), 6)],
    ],
)
def test_convolutions_find_the_planes_of_a_board(shape, n_planes):
    task, settings = board(shape), {**SMALL["exit"], "minibatch_size": 4}
    agent = ExpertIterationAgent(task, backend="torch", board_channels=(4,), **settings)
    kernels = [v.shape for v in agent.policy.named_variables().values() if len(v.shape) == 4]
    assert kernels == [(4, 3, 3, n_planes)]
    task.run_episode([agent], training=True)
    assert agent.has_updated()


@pytest.mark.torch
@pytest.mark.parametrize(
    ("game", "settings", "message"),
    [
        ("KuhnPoker-v0", {"board_channels": (4,)}, "board_channels needs observations such as"),
        ("TicTacToe-v0", {"image_format": "NHWC"}, "give board_channels too"),
        ("TicTacToe-v0", {"board_channels": (4,), "image_format": "first"}, "must be 'NHWC' or"),
    ],
)
def test_convolutions_are_refused_where_they_do_not_apply(game, settings, message):
    with pytest.raises(ConfigError, match=message):
        ExpertIterationAgent(generate_task(game), **settings)


def short_run(out, backend="torch", game="Connect4-v0", callbacks=(), **config):
    config = {**SMALL["exit"], "budget": 2, "batch_size": 24, "n_envs": 2, "steps": 72, **config}
    config |= {"snapshot_gap": 1, "eval_episodes": 0, "backend": backend, "seed": 1}
    return train_self_play(game, "exit", out=out, config=config, callbacks=callbacks, console=False)


def test_a_run_with_all_of_it_resumes_exactly_and_its_agent_opens_in_numpy(tmp_path, backend_name):
    settings = {"selection": "gumbel", "reuse_tree": True, "prove_outcomes": True}
    settings |= {"board_channels": (4,), "game": "TicTacToe-v0", "budget": 3}
    whole = short_run(tmp_path / "whole", backend_name, **settings).algo
    with contextlib.suppress(Crash):
        short_run(tmp_path / "cut", backend_name, callbacks=[crash_at(2)], **settings)
    resumed = garage_lite.resume(tmp_path / "cut", console=False).algo
    np.testing.assert_equal(*(each.policy.get_param_values() for each in (whole, resumed)))
    save_agent(whole.agent, tmp_path / "agent.safetensors")
    agents = whole.agent, load_agent(tmp_path / "agent.safetensors", backend="np")
    first, second = (whole.task.run_episode([agent] * 2, seed=1) for agent in agents)
    assert moves_of([first]) == moves_of([second])
    assert first[0].info[0]["policy"] == pytest.approx(second[0].info[0]["policy"], abs=1e-3)


@pytest.mark.torch
def test_the_preset_gives_way_to_what_does_not_go_with_it(tmp_path):
    def resolved(name, **config):
        short_run(tmp_path / name, steps=1, **config)
        found = json.loads((tmp_path / name / "config.json").read_text())
        return found["selection"], found["dirichlet_alpha"], bool(found["board_channels"])

    assert resolved("plain") == ("gumbel", None, True)
    assert resolved("noisy", dirichlet_alpha=0.3, board_channels=()) == ("puct", 0.3, False)
    assert resolved("of mlp", init_from=str(tmp_path / "noisy")) == ("gumbel", None, False)
    assert resolved("of cnn", init_from=str(tmp_path / "plain"), exploration=2) == ("puct", 1, True)
    assert resolved("stacked", frame_stack=2) == ("gumbel", None, True)
    assert resolved("other", game="TicTacToe-v0", selection="gumbel") == ("gumbel", None, False)
    older = {"format_version": 1, "algo": "exit", "selection": "puct"}
    assert resolved("older", **older) == ("puct", 1, False)


@pytest.mark.torch
def test_a_convolutional_network_sees_each_position_of_a_move_once():
    task, sizes = generate_task("Connect4-v0"), []
    agent = ExpertIterationAgent(task, backend="torch", board_channels=(2,), budget=3)
    original = agent.baseline.value_with_policy

    def counted(policy, observations):
        sizes.append(len(observations["action_mask"]))
        return original(policy, observations)

    vars(agent.baseline)["value_with_policy"] = counted
    task.run_episodes([agent, RandomGameAgent(task)], 4, 4, seed=1)
    assert sizes[:4] == [1] * 4
    assert sizes[4] > 1
