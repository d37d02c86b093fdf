"""One policy for several tasks, which it tells apart by a one-hot id."""
