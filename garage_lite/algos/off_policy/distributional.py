"""Picks an action's distribution of returns out of a distributional Q-function's outputs."""

from garage_lite.algos.off_policy.dqn import DQN
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.core import Backend, Tensor


def outputs_of_taken_action(algorithm: DQN, batch: Minibatch) -> Tensor:
    """The Q-function's quantiles or logits for the action that was taken, of shape (n, outputs)."""
    outputs = algorithm.qf.outputs(batch.observations, batch.noise.values)
    return _of_action(algorithm.backend, outputs, algorithm.action_columns(batch))


def outputs_of_best_next_action(algorithm: DQN, batch: Minibatch) -> Tensor:
    """The target network's quantiles or logits for the best action in the next state.

    With `double`, the Q-function chooses that action. Otherwise the target network does.
    """
    b, qf = algorithm.backend, algorithm.qf
    following = batch.next_observations
    outputs = algorithm.target_qf.outputs(following, batch.noise.targets)
    chooser = qf.outputs(following, batch.noise.choice) if algorithm.double else outputs
    return _of_action(b, outputs, b.argmax(qf.values_of(chooser, following)))


def _of_action(b: Backend, outputs: Tensor, columns: Tensor) -> Tensor:
    return b.sum(outputs * b.one_hot(columns, outputs.shape[1])[:, :, None], 1)
