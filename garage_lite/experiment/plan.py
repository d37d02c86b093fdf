"""How a run's steps are shared out over its epochs."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Plan(NamedTuple):
    """The batch size of every epoch. It changes when a run is resumed with another one.

    Attributes:
        batch_size: The size of all epochs that `earlier` does not cover.
        earlier: Pairs of a number of epochs and their size, in order. With `[[10, 500]]`, the first
            ten epochs had 500 steps each.
    """

    batch_size: int
    earlier: Sequence[Sequence[int]] = ()

    def steps_in(self, n_epochs: int, steps_of: Callable[[int], int] = int) -> int:
        """The total steps of the first `n_epochs`.

        Args:
            steps_of: Turns a batch size into the steps to count, such as gradient steps.
        """
        total = 0
        for count, size in self.earlier:
            taken = min(count, n_epochs)
            total += taken * steps_of(size)
            n_epochs -= taken
        return total + n_epochs * steps_of(self.batch_size)

    def epochs_for(self, steps: int) -> int:
        """The fewest epochs that hold so many steps."""
        n_epochs = 0
        for count, size in self.earlier:
            if steps <= count * size:
                return n_epochs + math.ceil(steps / size)
            steps -= count * size
            n_epochs += count
        return n_epochs + math.ceil(steps / self.batch_size)

    def resized(self, batch_size: int, epochs_done: int) -> "Plan":
        """The plan in which the epochs that are still to come have another size."""
        count = epochs_done - sum(count for count, _ in self.earlier)
        if batch_size == self.batch_size or not count:
            return Plan(batch_size, self.earlier)
        return Plan(batch_size, [*self.earlier, [count, self.batch_size]])
