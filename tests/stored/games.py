"""The stored files of games: frozen agents, and self-play runs that stop after 2 epochs of 4."""

import contextlib
import json
import tempfile

from garage_lite.experiment import set_seed
from garage_lite.multiagent import (
    DeterministicAgent,
    MCTSAgent,
    MixtureAgent,
    NeuralNetAgent,
    RandomGameAgent,
    generate_task,
    load_population_from_path,
    save_agent,
    train_self_play,
)
from garage_lite.np.baselines import ContinuousMLPBaseline
from garage_lite.np.policies import CategoricalMLPPolicy
from tests.experiment.helpers import Crash, crash_at
from tests.multiagent.helpers import SMALL

#: The scheme and the back end that began each run.
GAME_RUNS = {"ppo": ("psro", "torch"), "exit": ("delta-uniform", "tf")}


def mixture():
    task, tiny = generate_task("KuhnPoker-v0"), {"output_w_init": "orthogonal"}
    policy = CategoricalMLPPolicy(task.spec, hidden_sizes=(4,), **tiny)
    baseline = ContinuousMLPBaseline(task.spec, trunk=policy)
    members = [
        MCTSAgent(task, budget=3, policy=policy, baseline=baseline),
        NeuralNetAgent(task, policy),
        DeterministicAgent(task, 1),
        RandomGameAgent(task),
    ]
    return MixtureAgent(task, members, [4, 3, 2, 1])


def returns_of(agent):
    games = generate_task("KuhnPoker-v0").run_episodes([agent, agent], 30, seed=1)
    return [game.returns[0] for game in games]


def archived_weights(folder):
    return [agent.policy.get_param_values().tolist() for agent in load_population_from_path(folder)]


def train(algo, folder, callbacks=()):
    scheme, backend = GAME_RUNS[algo]
    config = {**SMALL[algo], "hidden_sizes": (2,), "batch_size": 32, "minibatch_size": 16}
    config |= {"n_envs": 4, "archive_gap": 2, "snapshot_gap": 2, "eval_episodes": 0}
    config |= {"frame_stack": 1, "backend": backend, "steps": 128, "seed": 1, "out": folder}
    train_self_play("KuhnPoker-v0", algo, scheme, config=config, callbacks=callbacks, console=False)


def write_games(folder):
    set_seed(1)
    save_agent(agent := mixture(), folder / "player.safetensors")
    answers = {"player": returns_of(agent)}
    for algo in GAME_RUNS:
        with tempfile.TemporaryDirectory() as whole:
            train(algo, whole)
            answers[algo] = archived_weights(whole)
        with contextlib.suppress(Crash):
            train(algo, folder / algo, [crash_at(3)])
        for pattern in (".lock", "debug.log", "events.*", "snapshots/epoch_000000.*"):
            for file in (folder / algo).glob(pattern):
                file.unlink()
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")
