"""Searches over a policy's flat parameters, which need no gradients."""
