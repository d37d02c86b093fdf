"""Learn tic-tac-toe by Expert Iteration, and rank the result against other players."""

from garage_lite import multiagent

runner = multiagent.train_self_play("TicTacToe-v0", "exit", seed=1)
task = multiagent.generate_task("TicTacToe-v0")
players = {
    "learned": multiagent.load_agent(runner.folder),
    "search": multiagent.MCTSAgent(task, budget=50),
    "random": multiagent.RandomGameAgent(task),
}
winrates = multiagent.compute_winrate_matrix_metagame(list(players.values()), 20, task)
for name, rating in zip(players, multiagent.compute_elo_ratings(winrates), strict=True):
    print(f"{name}: {rating:.0f}")
