"""A run's logs: the console, progress.csv, debug.log and TensorBoard events."""
