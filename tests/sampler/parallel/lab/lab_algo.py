import pkgutil
import time
from pathlib import Path

from lab_envs import whereabouts

from garage_lite.np.policies import DeterministicMLPPolicy


class Drift:
    """Its weights depend on every observation. It waits at epoch 3 while there is a gate."""

    def __init__(self, policy, rule):
        self.policy, self.rule = policy, rule

    def train(self, runner):
        for epoch in runner.step_epochs():
            while epoch == 3 and (Path.home() / "gate").exists():
                time.sleep(0.05)
            change = pkgutil.resolve_name(self.rule)(runner.obtain_steps().observations)
            self.policy.set_param_values(self.policy.get_param_values() / 2 + change)
            with (Path.home() / "diary").open("a") as diary:
                print(epoch, *whereabouts().values(), file=diary)


def make(env_spec, backend, rule=None):
    return Drift(DeterministicMLPPolicy(env_spec, hidden_sizes=()), rule)
