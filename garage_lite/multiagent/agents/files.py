"""Saves and loads frozen agents. docs/formats.md describes the files."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from garage_lite import spaces
from garage_lite.components import Component
from garage_lite.core import ConfigError, EnvSpec, StorageError, get_backend, naming
from garage_lite.core.hints import explains_keywords
from garage_lite.experiment import load_policy
from garage_lite.experiment.divergence import check_weights
from garage_lite.experiment.files import container
from garage_lite.experiment.files.container import DamagedFileError
from garage_lite.experiment.files.encoding import DecoderOptions, Encoder
from garage_lite.experiment.files.policy_file import POLICY_FILE, lightest_backend
from garage_lite.multiagent.agents.agent import BuiltInAgent, GameAgent, name_of
from garage_lite.multiagent.agents.mcts import MCTSAgent
from garage_lite.multiagent.agents.neural import NeuralNetAgent
from garage_lite.multiagent.agents.seating import AgentLike, as_agent
from garage_lite.multiagent.agents.simple import DeterministicAgent, MixtureAgent, RandomGameAgent

AGENT_FILE = "agent.safetensors"
#: The subfolder of a self-play run that holds its archive. The run's snapshots need it.
POPULATION = "population"

_FROZEN_AGENTS = (DeterministicAgent, MCTSAgent, MixtureAgent, NeuralNetAgent, RandomGameAgent)
#: The classes that a file may name without `allow_pickle`.
_SAFE_TO_BUILD = (*_FROZEN_AGENTS, Component, EnvSpec, spaces.Space)


def save_agent(agent: AgentLike, path: str | os.PathLike[str]) -> None:
    """Write an agent as it plays now, without what only learning needs."""
    write_frozen(as_agent(agent, None).freeze(), Path(path))


def write_frozen(agent: GameAgent, path: Path) -> None:
    """Write an agent that is frozen already. A user's own class is stored as a pickle."""
    check_weights(agent)
    encoder = Encoder()
    fields: dict[str, object] = {"name": name_of(agent)}
    if isinstance(agent, BuiltInAgent) and naming.public_name(type(agent)):
        fields["agent"] = encoder.encode(agent, "agent")
        fields["state"] = encoder.encode(agent.get_state(), "state", is_state=True)
    else:
        fields["agent"] = encoder.encode(agent, "agent", is_state=True)
    container.write(path, "player", fields, encoder)


def load_agent(
    path: str | os.PathLike[str],
    *,
    backend: str | None = None,
    device: str | None = None,
    allow_pickle: bool = False,
) -> GameAgent:
    """Open an agent's file, a policy's file, or the latest agent of a run's folder.

    Args:
        backend: The back end of its networks. By default NumPy for an MLP, and otherwise the one
            that trained it.
        device: The device of its networks. A GPU needs `backend` too.
        allow_pickle: Needed for an agent with code of its own. Only for files that you trust.
    """
    if device is not None and backend is not None:
        get_backend(backend, device)  # Raises if the device is not there.
    elif device not in (None, "cpu"):
        raise ConfigError(f"For an agent on {device}, pass backend='torch' or 'tf' too.")
    file = Path(path)
    if file.is_dir():
        file /= AGENT_FILE if (file / AGENT_FILE).exists() else POLICY_FILE
    if not file.is_file():
        raise StorageError(f"There is no agent at {path}. Pass an agent's file or a run's folder.")
    try:
        contents = container.read(file, "player")
    except DamagedFileError as error:
        try:  # It may be a policy's file.
            backend = backend or lightest_backend(file)
            policy = load_policy(file, backend, device=device or "cpu", allow_pickle=allow_pickle)
        except DamagedFileError:
            raise error from None
        return NeuralNetAgent(None, policy, name=Path(path).stem)
    options: DecoderOptions = {"backend": backend, "device": device}
    if not allow_pickle:
        options["kinds"] = _SAFE_TO_BUILD
    decoder = contents.decoder(allow_pickle=allow_pickle, **options)
    agent = decoder.decode(contents.fields["agent"])
    if not isinstance(agent, GameAgent):
        raise StorageError(f"{file} holds no agent.")
    if isinstance(agent, BuiltInAgent) and "state" in contents.fields:
        agent.set_state(decoder.decode(contents.fields["state"]))
    agent.name = contents.fields["name"]
    return agent


@explains_keywords
def load_population_from_path(
    path: str | os.PathLike[str],
    *,
    sort_fn: Callable[[str], Any] | None = None,
    backend: str | None = None,
    allow_pickle: bool = False,
) -> list[GameAgent]:
    """The archive of a self-play run, oldest first, or the agents' files in any folder.

    Args:
        sort_fn: A sort key for another order. It gets each file's absolute path, as a string.
    """
    if not (sort_fn is None or callable(sort_fn)):
        raise ConfigError(f"sort_fn must be a function of a file's path, not {sort_fn!r}.")
    folder = Path(path, POPULATION) if Path(path, POPULATION).is_dir() else Path(path)
    files = sorted(folder.glob("[!.]*.safetensors"), key=_natural_order)
    if not files:
        raise StorageError(
            f"There are no agents in {path}. Pass the folder of a self-play run, or one with files "
            "from save_agent."
        )
    if sort_fn is not None:
        files.sort(key=lambda file: sort_fn(os.path.abspath(file)))
    return [load_agent(file, backend=backend, allow_pickle=allow_pickle) for file in files]


def _natural_order(file: Path) -> str:
    """A sort key under which agent_2 comes before agent_10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), file.name)
