"""An env of your own, with Dict observations, sampled in two worker processes."""

import gymnasium
import numpy as np

import garage_lite


class Corridor(gymnasium.Env):
    """Walk to the door."""

    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Dict(
        position=gymnasium.spaces.Box(0, 9, (1,)), door=gymnasium.spaces.Discrete(2)
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.door = 5, self.np_random.integers(2)
        return self.observe(), {}

    def step(self, action):
        self.position = np.clip(self.position + (1 if action else -1), 0, 9)
        return self.observe(), -1.0, self.position == 9 * self.door, False, {}

    def observe(self):
        return {"position": np.float32([self.position]), "door": self.door}


config = {"max_episode_length": 30, "sampler": "multiprocessing", "n_workers": 2}
garage_lite.train("ppo", Corridor, steps=30_000, seed=1, config=config)
