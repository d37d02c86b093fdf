from garage_lite.bench import list_suites, load_suite, run_suite, sweep, write_report

print([suite.name for suite in list_suites()])
suite = load_suite({"envs": ["CartPole-v1"], "algorithms": ["ppo"], "seeds": [1], "steps": 2048})
run_suite(suite, "runs/suite", n_jobs=1)
print(write_report("runs/suite"))

best, *_ = sweep("ppo", "CartPole-v1", {"lr": [1e-4, 1e-3]}, "runs/sweep", steps=2048)
print(best.settings["lr"])
