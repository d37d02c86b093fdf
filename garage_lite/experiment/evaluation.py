"""Stored pickles may name `evaluate` by this module, where it was defined."""

from garage_lite.sampler.evaluation import evaluate as evaluate
