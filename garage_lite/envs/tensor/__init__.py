"""Envs that are pure functions of tensors, so that a whole rollout compiles into one program."""
