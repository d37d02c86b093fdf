"""An agent that learns inside a loop of your own."""

import gymnasium

from garage_lite.agents import PPOAgent

env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("CartPole-v1"))
agent = PPOAgent(4, 2, is_discrete=True, seed=1)
observation, _ = env.reset(seed=1)
for _ in range(60_000):
    action = agent.act(observation)
    following, reward, terminated, truncated, _ = env.step(action)
    agent.step(observation, action, reward, following, terminated, truncated)
    observation = env.reset()[0] if terminated or truncated else following
print("Last return:", env.return_queue[-1])
