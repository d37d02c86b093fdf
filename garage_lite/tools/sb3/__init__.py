"""Policies from the models of Stable-Baselines3 (SB3), which need not be installed."""
