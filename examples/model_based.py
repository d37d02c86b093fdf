"""Swing a pendulum up from twenty real episodes, by training in a learned model."""

import garage_lite

garage_lite.train("me-trpo", "Pendulum-v1", steps=4_000, seed=1)
