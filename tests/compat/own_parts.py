"""An env, a policy and an algorithm as a user of garage writes them, with no framework."""

import numpy as np

from garage_lite.compat import Environment, EnvSpec, EnvStep, StepType, log_performance
from garage_lite.compat.experiment import SnapshotConfig
from garage_lite.compat.np.policies import Policy
from garage_lite.compat.sampler import LocalSampler
from garage_lite.compat.trainer import Trainer
from garage_lite.spaces import Box


class Corridor(Environment):
    """Shows the number of steps taken, pays the action plus `bonus`, and ends after `length`."""

    observation_space, action_space = Box(0, 1000, (1,)), Box(-1, 1, (1,))
    render_modes = ()

    def __init__(self, length=30, limit=1000):
        self.length, self.limit, self.bonus, self.steps = length, limit, 0.0, 0

    @property
    def spec(self):
        return EnvSpec(self.observation_space, self.action_space, self.limit)

    def set_task(self, bonus):
        self.bonus = bonus

    def reset(self):
        self.steps = 0
        return np.zeros(1, np.float32), {"door": "north"}

    def step(self, action):
        self.steps += 1
        step_type = StepType.get_step_type(self.steps, self.limit, self.steps == self.length)
        observation, info = np.full(1, self.steps, np.float32), {"task": {"bonus": self.bonus}}
        reward = float(action[0]) + self.bonus
        return EnvStep(self.spec, action, reward, observation, info, step_type)

    def render(self, mode):
        self._validate_render_mode(mode)

    def visualize(self):
        print("on the screen")

    def close(self):
        pass


class Constant(Policy):
    def __init__(self, value=0.5, noise=0.0):
        self.value, self.noise = np.array([value], np.float32), noise

    def get_action(self, observation):
        return self.value + np.float32(self.noise * np.random.randn()), {"mean": self.value}

    def get_actions(self, observations):
        return np.array([self.get_action(each)[0] for each in observations]), {}

    def get_param_values(self):
        return self.value

    def set_param_values(self, value):
        self.value = value


class Climbing:
    """Moves its policy to the mean action of each epoch's best episode."""

    def __init__(self, policy, sampler=None):
        self.policy, self._sampler, self.max_episode_length = policy, sampler, 1000
        self.history = []

    def train(self, trainer):
        for _ in trainer.step_epochs():
            trainer.step_episode = episodes = trainer.obtain_episodes(trainer.step_itr)
            returns = log_performance(trainer.step_itr, episodes, discount=1.0)
            best = episodes.split()[np.argmax(returns)]
            self.policy.set_param_values(best.actions.mean(axis=0))
            self.history.append(float(np.mean(returns)))
            trainer.step_itr += 2
        return self.history[-1]


def set_up(ctxt, noise=0.3):
    env, policy = Corridor(), Constant(noise=noise)
    algo, trainer = Climbing(policy, LocalSampler(policy, env)), Trainer(ctxt)
    trainer.setup(algo, env)
    return trainer, algo


def config(folder, mode="last", gap=1):
    return SnapshotConfig(str(folder), mode, gap)
