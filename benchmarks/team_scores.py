"""Returns of the presets for teams, on two of MPE's tasks.

    python benchmarks/team_scores.py spread [mappo ippo] [--backend torch] [--seeds 1 2 3]
    python benchmarks/team_scores.py speaker-listener random deaf mappo

A score is an agent's mean return over 500 episodes, with the last policy's deterministic actions.
`deaf` is a script that ignores the speaker. It steers to the centre of the landmarks, where the
expected squared distance to the goal is least.
"""

import argparse
import tempfile
import time

import numpy as np

import garage_lite
from garage_lite.experiment import evaluate
from garage_lite.recipes.environment import open_env

ENVS = {
    "spread": "mpe2.simple_spread_v4:parallel_env",
    "speaker-listener": "mpe2.simple_speaker_listener_v4:parallel_env",
}
EPISODES, EVALUATION_SEED = 500, 12345
# Stay, left, right, down and up.
PUSHES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])


class RandomTeam:
    def __init__(self, action_space):
        self.action_space = action_space
        action_space.seed(0)

    def get_action(self, observation):
        return self.action_space.sample(), {}


class DeafListener:
    def get_action(self, observation):
        seen = observation["listener_0"]
        velocity, centre = seen[:2], seen[2:8].reshape(3, 2).mean(axis=0)
        # Left alone it would glide 0.4 times its velocity, and a push adds 0.2 to that.
        misses = np.linalg.norm(centre - 0.4 * velocity - 0.2 * PUSHES, axis=1)
        return {"listener_0": int(misses.argmin()), "speaker_0": 0}, {}


def report(label, policy, env):
    returns = evaluate(policy, env, EPISODES, seed=EVALUATION_SEED)
    print(f"{label}: {returns.mean():.2f} ± {returns.std() / EPISODES**0.5:.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("task", choices=ENVS)
    parser.add_argument("teams", nargs="*", default=["random", "mappo", "ippo", "maddpg"])
    parser.add_argument("--backend", default="torch")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    options = parser.parse_args()
    name = ENVS[options.task]
    env = open_env(name).source
    scripts = {"random": RandomTeam(env.action_space), "deaf": DeafListener()}
    for team in options.teams:
        if team in scripts:
            report(team, scripts[team], env)
            continue
        for seed in options.seeds:
            start, config = time.process_time(), {"eval_episodes": 0, "check_resume": False}
            with tempfile.TemporaryDirectory() as folder:
                how = {"backend": options.backend, "seed": seed, "console": False}
                runner = garage_lite.train(team, name, out=folder, config=config, **how)
            minutes = (time.process_time() - start) / 60
            label = f"{team}, seed {seed}, {runner.steps_done:,} steps, {minutes:.1f} CPU minutes"
            report(label, runner.policy, env)


if __name__ == "__main__":
    main()
