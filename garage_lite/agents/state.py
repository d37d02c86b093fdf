"""An agent's state, as a value."""

import os
from dataclasses import field
from pathlib import Path
from typing import Any

from garage_lite import spaces
from garage_lite.core import Configurable, Linear, State, StorageError, configurable, tree
from garage_lite.experiment.files import container
from garage_lite.experiment.files.encoding import Encoder
from garage_lite.recipes.networks import NETWORK_SETTINGS

#: Settings that say where an agent runs and not what it is. Comparisons pass over them.
PLACEMENT = ("backend", "device", "compile")


class _Value(Configurable):
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and tree.equal(self._essence(), other._essence())

    __hash__ = None  # type: ignore[assignment]

    def _essence(self) -> Any:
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
    """What an agent has stored. The sizes describe it: to change them, edit the `config`.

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
    """A deep snapshot. With `network` or `buffer` set to None, that part starts fresh.

    Attributes:
        model: The agent's name, such as "PPO".
        config: Its `hparams`.
    """

    model: str
    state_space: Any
    action_space: Any
    config: dict[str, Any]
    network: NetworkState | None = None
    buffer: BufferState | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a versioned, checksummed file. A failed write leaves an older file as it was."""
        encoder = Encoder()
        container.write(Path(path), "agent", {"agent": encoder.encode(self, "agent")}, encoder)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, allow_pickle: bool = False) -> "AgentState":
        """Read a file. One that holds or names code needs `allow_pickle`, and so your trust."""
        contents = container.read(Path(path), "agent")
        limits = {} if allow_pickle else {"kinds": (_Value, Linear, spaces.Space)}
        state = contents.decoder(allow_pickle=allow_pickle, **limits).decode(
            contents.fields["agent"]
        )
        if not isinstance(state, cls):
            raise StorageError(f"{path} holds no agent's state.")
        if not allow_pickle:
            _refuse_named_code(state, path)
        return state

    def _essence(self) -> Any:
        config = {k: v for k, v in self.config.items() if k not in PLACEMENT}
        return {**self.arguments(), "model": self.model.lower(), "config": config}


def _refuse_named_code(state: AgentState, path: str | os.PathLike[str]) -> None:
    """Building the agent would import and call what these entries name."""
    named = [state.config.get(setting) for setting in NETWORK_SETTINGS]
    for code in filter(None, [*named, ":" in str(state.model) and state.model]):
        raise StorageError(
            f"{path} names code to import ({code}), which could do anything. "
            "If you trust its source, pass allow_pickle=True."
        )
