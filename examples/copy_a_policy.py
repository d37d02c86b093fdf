"""Clone a policy, pickle it, and move it to another back end."""

import pickle

from garage_lite.envs import GymEnv
from garage_lite.torch.policies import GaussianMLPPolicy

env = GymEnv("Pendulum-v1")
policy = GaussianMLPPolicy(env.spec)
observation, _ = env.reset(seed=1)

copies = {
    "clone": policy.clone("target"),
    "pickle": pickle.loads(pickle.dumps(policy)),
    "in NumPy": policy.to_backend("np"),  # or "tf"
}
policy.set_param_values(0 * policy.get_param_values())  # The copies keep their weights.
for name, each in {**copies, "zeroed original": policy}.items():
    print(name, each.get_action(observation, deterministic=True)[0])
