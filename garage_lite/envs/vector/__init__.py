"""Tools for stepping Gymnasium vector envs in a loop of your own."""
