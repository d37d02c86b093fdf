"""How well agents learn the built-in games, and how fast and exact the tools around them are.

    python benchmarks/games.py kuhn|tictactoe|connect4|search|nash

Training uses the presets, on one core. `search` needs OpenSpiel.
"""

import argparse
import math
import statistics
import tempfile
import time

import numpy as np
from game_oracles import PerfectTicTacToe, kuhn_returns

from garage_lite.cli.values import parse_assignments
from garage_lite.multiagent import (
    MCTSAgent,
    NeuralNetAgent,
    RandomGameAgent,
    compute_nash_averaging,
    generate_task,
    load_agent,
    train_self_play,
)

EVALUATION_SEED = 12345


def stop_within(seconds):
    """A callback that ends a run if two more epochs would take it past that much CPU time."""
    times = [time.process_time()]

    def callback(runner):
        times.append(time.process_time())
        if times[-1] + 2 * (times[-1] - times[-2]) > times[0] + seconds:
            runner.stop()

    return callback


def trainings(options, game, algo, seconds=math.inf, **config):
    """For each back end and seed: a label, and the agent as the run stored it."""
    if options.trained:
        yield from ((path, load_agent(path)) for path in options.trained)
        return
    config = {"eval_episodes": 0, **config, **parse_assignments(options.set)}
    for backend in options.backends:
        for seed in options.seeds:
            with tempfile.TemporaryDirectory() as scratch:
                out = f"{options.out or scratch}/{game}-{backend}-{seed}"
                started = time.process_time()
                how = {"backend": backend, "seed": seed, "out": out, "console": False}
                limit = [stop_within(seconds)]
                runner = train_self_play(game, algo, config=config, callbacks=limit, **how)
                cost = f"{runner.total_env_steps:,} steps in {time.process_time() - started:.0f} s"
                yield f"{backend}, seed {seed}, {cost} of CPU", load_agent(out)


def kuhn(options):
    for name, action, best in (("always-pass", 0, 1), ("always-bet", 1, 1 / 3)):
        config = {"opponent": f"always:{action}", "steps": 50_000}
        for label, agent in trainings(options, "KuhnPoker-v0", "ppo", **config):
            first, second = kuhn_returns(agent, action)
            print(f"{name}, {label}: {first:.3f} and {second:.3f} of {best:.3f}", flush=True)


def tictactoe(options):
    task, perfect = generate_task("TicTacToe-v0"), PerfectTicTacToe()

    def count_losses(agent):
        how = {"num_envs": 100, "n_workers": 1, "seed": EVALUATION_SEED}
        as_first = task.run_episodes([agent, perfect], 100, **how)
        as_second = task.run_episodes([perfect, agent], 100, **how)
        return sum(g.winner == 1 for g in as_first) + sum(g.winner == 0 for g in as_second)

    for label, agent in trainings(options, "TicTacToe-v0", "exit"):
        alone = count_losses(NeuralNetAgent(task, agent.policy, deterministic=True))
        plain = count_losses(MCTSAgent(task, budget=agent.budget))
        print(
            f"{label}: {count_losses(agent)} losses in 200 with {agent.budget} simulations "
            f"(the policy alone {alone}, plain MCTS {plain})",
            flush=True,
        )


def connect4(options):
    """At most 20 minutes of training, and then matches in which the seats are swapped."""
    task = generate_task("Connect4-v0")
    for label, agent in trainings(options, "Connect4-v0", "exit", seconds=20 * 60):
        print(label, flush=True)
        agent.budget = 100
        afresh, by_puct = agent.clone(), agent.clone()
        afresh.reuse_tree, by_puct.selection = False, "puct"
        alone = NeuralNetAgent(task, agent.policy, deterministic=True)
        for name, player in (("100 simulations", agent), ("100 simulations by PUCT", by_puct)):
            report_match(task, name, player, 100, 400)
            report_match(task, name, player, 2000, 200)
        report_match(task, "100 simulations, no reuse", afresh, 100, 400)
        report_match(task, "the policy alone", alone, 100, 400)


def report_match(task, name, agent, budget, n_games):
    """Against plain search with that budget. A draw counts half, and the interval is Wilson's."""
    plain, half = MCTSAgent(task, budget=budget), n_games // 2
    lineups = [[agent, plain], [plain, agent]] * half
    games = task.run_lineups(lineups, num_envs=200, n_workers=1, seed=EVALUATION_SEED)
    scores = [float(game.scores[i % 2]) for i, game in enumerate(games)]
    score, z = np.mean(scores), 1.96
    spread = z * math.sqrt(score * (1 - score) / n_games + z**2 / (4 * n_games**2))
    low, high = (score + z**2 / (2 * n_games) + np.array([-spread, spread])) / (1 + z**2 / n_games)
    print(
        f"  {name}, against plain MCTS with {budget:,}: {score:.1%} ({low:.1%} to {high:.1%}); "
        f"{scores.count(1)} wins, {scores.count(0.5)} draws, {scores.count(0)} losses",
        flush=True,
    )


def search(options):
    """UCT with one random rollout a leaf, from the same positions, taking turns, by CPU time."""
    import pyspiel
    from open_spiel.python.algorithms import mcts

    budget, c, task = 1000, 2**0.5, generate_task("Connect4-v0")
    rules, rng = pyspiel.load_game("connect_four"), np.random.RandomState(0)
    ours = MCTSAgent(task, budget=budget, exploration=c)
    rollouts = mcts.RandomRolloutEvaluator(1, rng)
    python = mcts.MCTSBot(rules, c, budget, rollouts, solve=False, random_state=rng)
    native_rollouts = pyspiel.RandomRolloutEvaluator(1, 0)
    native = pyspiel.MCTSBot(rules, native_rollouts, c, budget, 1000, False, 0, False)
    searches = {
        "garage_lite": lambda game, state: ours.search(game).n_visits,
        "OpenSpiel, Python": lambda game, state: python.mcts_search(state).explore_count,
        "OpenSpiel, C++": lambda game, state: native.mcts_search(state).explore_count,
    }
    rates = {name: [] for name in searches}
    for seed in range(7):
        moves = [step.action for step in task.run_episode([RandomGameAgent(task)] * 2, seed=seed)]
        game, state = task.env, rules.new_initial_state()
        game.reset()
        totals = {name: np.zeros(2) for name in searches}
        for move in moves:
            for name, run in searches.items():
                started = time.process_time()
                totals[name] += run(game, state), time.process_time() - started
            game.step(move)
            state.apply_action(move)
        for name, (simulations, seconds) in totals.items():
            rates[name].append(simulations / seconds)
    for name, own in rates.items():
        ratios = np.divide(own, rates["OpenSpiel, Python"])
        print(
            f"{name}: median {statistics.median(own):,.0f} simulations a second, "
            f"{np.median(ratios):.1f} times ({ratios.min():.1f} to {ratios.max():.1f})"
        )


def nash(options):
    rng, highest, started = np.random.default_rng(options.seeds), -np.inf, time.process_time()
    for _ in range(1000):
        upper = np.triu(rng.normal(size=(50, 50)), 1)
        highest = max(highest, compute_nash_averaging(upper - upper.T)[1].max())
    seconds = time.process_time() - started
    print(f"1,000 random 50 x 50 matrices: highest rating {highest:.1e}, {seconds:.1f} ms each")


def main() -> None:
    figures = {f.__name__: f for f in (kuhn, tictactoe, connect4, search, nash)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("figure", choices=figures)
    parser.add_argument("--backends", nargs="+", default=["torch", "tf"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--out", help="keep the runs in this folder")
    parser.add_argument("--trained", nargs="+", help="measure these runs, and train none")
    parser.add_argument("--set", nargs="*", default=[], metavar="NAME=VALUE")
    options = parser.parse_args()
    figures[options.figure](options)


if __name__ == "__main__":
    main()
