import numpy as np

from garage_lite.agents import DDPGAgent, DQNAgent, PPOAgent, RainbowAgent, SACAgent, TD3Agent

LEARNERS = [PPOAgent, DQNAgent, RainbowAgent, DDPGAgent, TD3Agent, SACAgent]


def tiny(cls, backend, sizes=(3, 2), **settings):
    small = {"hidden_sizes": (4,), "minibatch_size": 4, "compile": False}
    if cls is PPOAgent:
        small.update(batch_size=8, update_epochs=1)
    else:
        small.update(min_buffer_size=8, buffer_size=30, train_every=4)
    return cls(*sizes, backend=backend, **small | settings)


def play(agent, n_steps, seed=0):
    """A user's loop over noise, with episodes of six steps. Gives the actions."""
    rng, actions = np.random.default_rng(seed), []
    observation = rng.normal(size=3)
    for t in range(1, n_steps + 1):
        actions.append(agent.act(observation))
        following = rng.normal(size=3)
        agent.step(observation, actions[-1], rng.normal(), following, t % 12 == 0, t % 6 == 0)
        observation = rng.normal(size=3) if t % 6 == 0 else following
    return np.array(actions)


def weights(agent):
    return agent.policy.get_param_values()
