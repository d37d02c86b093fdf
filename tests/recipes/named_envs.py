"""Envs that configs name. Each pays what its arguments say, so a return shows what was made."""

import gymnasium
import numpy as np

from garage_lite.envs import MultiTaskEnv, TaskDistribution, make_vec_env

#: The arguments of every `Paying` that this process has made.
MADE = []
#: What every `Watched` has passed on.
SEEN = []


class Paying(gymnasium.Env):
    """An episode has three steps."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space, action_space = gymnasium.spaces.Box(-1, 1, (2,)), gymnasium.spaces.Box(-1, 1)

    def __init__(self, pay=1.0, extra=None, render_mode=None):
        self.pay, self.render_mode = pay, render_mode
        MADE.append({"pay": pay, "extra": extra})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.zeros(2, "f"), {}

    def step(self, action):
        self.t += 1
        return np.zeros(2, "f"), float(self.pay), self.t == 3, False, {"success": self.pay > 1}

    def render(self):
        return np.full((8, 8, 3), self.t, np.uint8) if self.render_mode else None


class Padded(gymnasium.ObservationWrapper):
    def __init__(self, env, n=1):
        super().__init__(env)
        self.n = n
        self.observation_space = gymnasium.spaces.Box(-1, 1, (env.observation_space.shape[0] + n,))

    def observation(self, observation):
        return np.pad(observation, (0, self.n))


class Watched(gymnasium.ObservationWrapper):
    def observation(self, observation):
        SEEN.append(observation)
        return observation


class Masked(Paying):
    action_space = gymnasium.spaces.MultiBinary(2)

    def __init__(self, has_mask=True):
        super().__init__()
        self.info = {"action_mask": np.ones(2, np.int8)} if has_mask else {}

    def reset(self, **options):
        return super().reset(**options)[0], self.info


def make(pay=1.0):
    return Paying(pay)


def narrow(pay=1.0):
    space = gymnasium.spaces.Box(-1, 1)
    return gymnasium.wrappers.TransformObservation(Paying(pay), lambda values: values[:1], space)


def vector(pay=1.0):
    return make_vec_env(lambda: Paying(pay), 2)


def tasks(pays):
    makers = [lambda pay=pay: Paying(pay) for pay in pays]
    return MultiTaskEnv(makers, max_episode_length=3)


def split(pays):
    return TaskDistribution(lambda: tasks(pays), test_tasks=[0])


def nothing():
    pass


if "Paying-v0" not in gymnasium.registry:
    gymnasium.register("Paying-v0", Paying)
