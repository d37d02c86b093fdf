"""Snapshots of an agent, which can be compared, edited and saved."""

import os
from dataclasses import field
from pathlib import Path
from typing import Any

from garage_lite import spaces
from garage_lite.core import Configurable, Linear, State, StorageError, configurable, tree
from garage_lite.experiment.files import container
from garage_lite.experiment.files.encoding import DecoderOptions, Encoder
from garage_lite.recipes.networks import NETWORK_SETTINGS

#: Settings that only say where and how an agent runs. Comparisons of states ignore them.
PLACEMENT = ("backend", "device", "compile")


class _Value(Configurable):
    """The base of the states, which are equal if their contents are."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and tree.equal(self._compared(), other._compared())

    __hash__ = None  # type: ignore[assignment]

    def _compared(self) -> dict[str, object]:
        return self.arguments()


@configurable
class NetworkState(_Value):
    """What an agent has learned.

    Attributes:
        net: The state of each network by name, target networks included.
        learner: Optimizers, counters and generators.
    """

    net: State = field(kw_only=False)
    learner: State | None = None


@configurable
class BufferState(_Value):
    """What an agent has stored. To change the sizes, edit the `config` of its `AgentState`.

    Attributes:
        type: "Replay", "PrioritizedReplay" or "Rollout".
        batch_size: The transitions in each minibatch.
        data: With None, the buffer starts empty.
    """

    type: str
    batch_size: int
    buffer_size: int
    data: State | None = None


@configurable
class AgentState(_Value):
    """A copy of all of an agent's state. If `network` or `buffer` is None, that part starts fresh.

    Attributes:
        model: The agent's name, such as "PPO".
        config: The agent's `hparams`.
    """

    model: str
    state_space: spaces.Space
    action_space: spaces.Space
    config: dict[str, Any]
    network: NetworkState | None = None
    buffer: BufferState | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a versioned, checksummed file. A failed write leaves an older file as it was."""
        encoder = Encoder()
        container.write(Path(path), "agent", {"agent": encoder.encode(self, "agent")}, encoder)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, allow_pickle: bool = False) -> "AgentState":
        """Read a file. Pass `allow_pickle` if it holds or names code, and you trust it."""
        contents = container.read(Path(path), "agent")
        limits: DecoderOptions = {} if allow_pickle else {"kinds": (_Value, Linear, spaces.Space)}
        decoder = contents.decoder(allow_pickle=allow_pickle, **limits)
        state = decoder.decode(contents.fields["agent"])
        if not isinstance(state, cls):
            raise StorageError(f"{path} holds no {cls.__name__}: found {type(state).__name__}.")
        if not allow_pickle:
            _refuse_named_code(state, path)
        return state

    def _compared(self) -> dict[str, object]:
        config = {k: v for k, v in self.config.items() if k not in PLACEMENT}
        return {**self.arguments(), "model": self.model.lower(), "config": config}


def _refuse_named_code(state: AgentState, path: str | os.PathLike[str]) -> None:
    """Refuse a state with an entry such as "module:Class", which building the agent would call."""
    named = [state.config[setting] for setting in NETWORK_SETTINGS if state.config.get(setting)]
    if ":" in str(state.model):
        named.append(state.model)
    if named:
        raise StorageError(
            f"{path} names code to import ({named[0]}), which could do anything. "
            "If you trust its source, pass allow_pickle=True."
        )
