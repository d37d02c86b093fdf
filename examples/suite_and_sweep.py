"""Search for a learning rate, then compare it with another algorithm on other seeds."""

from garage_lite.bench import run_suite, sweep, write_report

best, *_ = sweep("ppo", "CartPole-v1", {"lr": [1e-4, 1e-3]}, "runs/sweep", steps=20_000)
suite = {
    "envs": ["CartPole-v1"],
    "seeds": [2, 3, 4],
    "steps": 20_000,
    "groups": [{"algorithms": ["ppo"], "settings": best.settings}, {"algorithms": ["dqn"]}],
}
run_suite(suite, "runs/suite")
print(write_report("runs/suite"))
