"""Train by name, go on for longer, and use the policy without a framework."""

import gymnasium

import garage_lite

runner = garage_lite.train("dqn", "CartPole-v1", steps=20_000, seed=1)
garage_lite.resume(runner.folder, steps=50_000)  # As after Ctrl-C or a crash.

policy = garage_lite.load_policy(runner.folder, backend="np")
env = gymnasium.make("CartPole-v1")
observation, _ = env.reset(seed=1)
total, is_over = 0.0, False
while not is_over:
    action, _ = policy.get_action(observation, deterministic=True)
    observation, reward, terminated, truncated, _ = env.step(action)
    total, is_over = total + reward, terminated or truncated
print("Return:", total)
