"""Components in NumPy: the acting twins of the networks, and baselines with no network."""
