"""Learn to adapt with ProMP, and then adapt to one goal."""

import garage_lite
from garage_lite.envs import GymEnv
from garage_lite.experiment import MetaEvaluator

env_id = "garage_lite/PointNavigation-v0"
runner = garage_lite.train("promp", env_id, seed=1)
before, after = MetaEvaluator(runner.sampler.tasks).evaluate(runner.folder)
print(f"On held-out goals: {before.mean():.2f} before adapting, {after.mean():.2f} after")

policy = garage_lite.adapt(runner.folder, env_id, {"goal": [0.3, -0.2]})
print("First move:", policy.get_action(GymEnv(env_id).reset()[0], deterministic=True)[0])
