"""Collects a whole batch on tensors: in a tensor env, a learned model or a simulator on a GPU."""
