"""Starts an algorithm from the networks and statistics of another run. It unpickles nothing."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from garage_lite.algos import SAC
from garage_lite.algos.trainable import AlgorithmLike, as_trainable, settings_in_effect
from garage_lite.components import Component
from garage_lite.core import ConfigError, Configurable, State, Stateful, StorageError, devices
from garage_lite.core.blueprint import rebuild
from garage_lite.core.errors import warn_caller
from garage_lite.core.modules import get_part_state, set_part_state
from garage_lite.core.object_graph import ObjectGraph
from garage_lite.core.state import borrowing
from garage_lite.core.whole_state import UNNAMED
from garage_lite.experiment.files import container
from garage_lite.experiment.files.container import Contents, DamagedFileError
from garage_lite.experiment.files.policy_file import POLICY_FILE
from garage_lite.experiment.files.run_folder import RunFolder

# The keys under which a part's state holds what it has learned: a network's variables, a linear
# baseline's coefficients, or a reward scaler's statistics. Its optimizer and data are elsewhere.
_WEIGHT_KEYS = ("variables", "coefficients")
_LEARNED_KEYS = (*_WEIGHT_KEYS, "statistics")
# The key of a network's observation statistics, which have more digits there than in its variables.
_OBS_STATISTICS_KEY = "obs_statistics"
# The search for parts skips these keys of an algorithm's state. They hold data and spare copies.
_KEYS_WITHOUT_PARTS = ("buffer", "imagined_buffer", "spares", "start", "trackers", "values")


def init_from(algo: AlgorithmLike, run: str | os.PathLike[str]) -> None:
    """Give a new algorithm the networks and statistics of a run, from either back end.

    Each part takes what the run had in its role: the policy, the baseline or the critics, target
    networks, a dynamics model, the temperature and the reward statistics. Your own networks go by
    the names of their attributes. Optimizers, buffers, counters and generators stay fresh. A
    warning names the networks that found no partner.

    Args:
        run: A run's folder, whose newest snapshot is read, or else its policy. Or a policy file.

    Raises:
        ConfigError: If the policy does not fit, or any network of the same algorithm.
    """
    Source(run).copy_into(algo)


class Source:
    """The run that `init_from` names, with what each of its parts has learned.

    Parts are matched by role, which is their key in the algorithm's state, such as "policy",
    "baseline" or "target_qf".

    Attributes:
        config: The run's config.json. It is empty for a policy file.
    """

    def __init__(self, run: object) -> None:
        if not isinstance(run, str | os.PathLike):
            raise ConfigError(f"init_from must be a run's folder or a policy file, not {run!r}.")
        self.path = Path(run).expanduser()
        folder = RunFolder(self.path)
        file = self.path / POLICY_FILE if self.path.is_dir() else self.path
        self.config: dict[str, Any] = {}
        self._learned: dict[str, State] = {}
        self._policy_file = container.read(file, "policy") if file.is_file() else None
        if self.path.is_dir():
            with contextlib.suppress(DamagedFileError):
                self.config = folder.read_config()
            if folder.snapshot_epochs():
                snapshot = folder.read_snapshot()
                self._learned = _read_learned(snapshot, snapshot.fields["state"]["algo"])
        if "policy" not in self._learned and self._policy_file is not None:
            stored = {"policy": self._policy_file.fields.get("state")}
            # A meta-policy's file also holds other parts of its algorithm.
            stored |= self._policy_file.fields.get("algorithm_state", {})
            self._learned.update(_read_learned(self._policy_file, stored))
        if "policy" not in self._learned:
            raise StorageError(
                f"init_from finds no policy of this library's in {self.path}. Pass the folder of a "
                "run that has started, or a policy file."
            )

    def policy_arguments(self) -> dict[str, object]:
        """The stored policy's arguments that are plain values, such as `hidden_sizes`.

        For a policy that acts through a Q-function or a skill, they are that network's arguments.
        """
        if (contents := self._policy_file) is None:
            return {}
        found = {}
        decoder = contents.decoder(allow_pickle=False, kinds=())
        arguments = _stored_arguments(contents, contents.fields["policy"])
        for name, value in (
            _stored_arguments(contents, _acting_network(arguments)) or arguments
        ).items():
            # The argument is an object, which this decoder refuses.
            with contextlib.suppress(StorageError):
                found[name] = decoder.decode(value)
        left_out = ("name", "device", devices.LAST_DEVICE)
        return {name: value for name, value in found.items() if name not in left_out}

    def was_trained_by(self, *names: str) -> bool:
        """Whether its algorithm has one of these names, as `train` or its class spells it."""
        algo = self.config.get("algo")
        own = algo.get("class") if isinstance(algo, dict) else algo
        return _letters(own) in map(_letters, names)

    def copy_into(self, algo: AlgorithmLike) -> None:
        """As `init_from`. An error leaves the algorithm as it was."""
        policy = as_trainable(algo).policy_to_save()
        if not isinstance(policy, Component):
            raise ConfigError(
                f"init_from needs a policy of this library's, not a {type(policy).__name__}."
            )
        self._check_kind(policy)
        self._check_nonlinearities(policy)
        self._check_init_std(policy)
        with borrowing():
            named = algo.get_state() if isinstance(algo, Stateful) else {}
        named.pop(UNNAMED, None)
        others = ObjectGraph(algo).unnamed_parts
        states = {path: get_part_state(part) for path, part in others.items()}
        # Reversed, so that of two parts with one role the outermost wins.
        by_role = dict(reversed([*_parts_in(named), *_parts_in(states)]))
        # The algorithm's policy is a property, or is kept under another name.
        if "policy" not in by_role:
            others = {"policy": policy}
            states = {"policy": policy.get_state()}
            by_role = dict(states)
        settings = settings_in_effect(algo)
        if settings.get("learn_temperature") is False or self._has_new_temperature(settings):
            # The user's setting wins over the stored temperature.
            by_role.pop("log_temperature", None)
        taken = self._learned_for_roles(
            by_role, is_same_algorithm=self.was_trained_by(type(algo).__name__)
        )
        for role, learned in taken.items():
            by_role[role].update(learned)
        for role in by_role.keys() - taken.keys():
            _update_trunk(by_role[role], taken["policy"])
        for path, part in others.items():
            if path.lstrip("_") in taken:
                set_part_state(part, states[path])
        if isinstance(algo, Stateful) and named:
            algo.set_state(named)
            _restart_if_evolution(algo, named)
        self._warn_of_unmatched(type(algo).__name__, by_role, taken)

    def _learned_for_roles(
        self, by_role: dict[str, State], *, is_same_algorithm: bool
    ) -> dict[str, State]:
        """The stored values for each role that fits.

        A target network that the stored run lacks takes the values of the network that it follows.
        """
        taken = {}
        for role, own in sorted(by_role.items(), key=lambda slot: slot[0] != "policy"):
            if (learned := self._learned.get(role)) is None:
                continue
            if (mismatch := _first_mismatch(learned, own)) is None:
                taken[role] = learned
            elif role == "policy" or (
                is_same_algorithm and learned.keys() & own.keys() & {*_LEARNED_KEYS}
            ):
                raise ConfigError(
                    f"init_from: the {role} of {self.path} does not fit this one: {mismatch}. "
                    "Use the spaces and the network settings of that run, such as hidden_sizes."
                )
        online = {**taken, "qf": _without_prefix(taken.get("policy", {}), "qf.")}
        for role in by_role.keys() - taken.keys():
            learned = online.get(role.removeprefix("target_"))
            if learned is not None and _first_mismatch(learned, by_role[role]) is None:
                taken[role] = learned
        return taken

    def _has_new_temperature(self, settings: Mapping[str, object]) -> bool:
        """Whether the user chose another starting temperature than the run had."""
        described = self.config.get("algo")
        stored = (described if isinstance(described, dict) else self.config).get("temperature")
        return settings.get("temperature", SAC.temperature) not in (SAC.temperature, stored)

    def _check_init_std(self, policy: Component) -> None:
        """Warn if the user chose an `init_std`, which the stored weights will replace."""
        stored = self.policy_arguments().get("init_std")
        default = getattr(type(policy), "init_std", None)  # A user's policy may have it too.
        given = policy.arguments().get("init_std", stored)
        if stored is not None and given not in (stored, default):
            warn_caller(f"init_from: init_std has no effect, as the spread comes from {self.path}.")

    def _check_kind(self, policy: Component) -> None:
        """Refuse a deterministic policy for a Gaussian one, or the reverse. No setting helps."""
        if (contents := self._policy_file) is None:
            return
        stored = str(_stored_object(contents, contents.fields["policy"]).get("class"))
        theirs, ours = stored.rpartition(".")[2], type(policy).__name__
        are_unlike = all(kind in f"{theirs} {ours}" for kind in ("Deterministic", "Gaussian"))
        if are_unlike and _first_mismatch(self._learned["policy"], policy.get_state()) is not None:
            fitting = "td3 or ddpg" if "Deterministic" in theirs else "sac or ppo"
            raise ConfigError(
                f"init_from: the policy of {self.path} does not fit this one: it is a {theirs} "
                f"and this is a {ours}, and a deterministic policy has no spread. Go on with an "
                f"algorithm that trains its kind of policy, such as {fitting}."
            )

    def _check_nonlinearities(self, policy: Component) -> None:
        """Refuse another nonlinearity, under which the same weights would give other actions."""
        own, stored = policy._portable_arguments(), self.policy_arguments()
        if isinstance(network := _acting_network(own), Component):
            own = network._portable_arguments()
        for name in own.keys() & stored.keys():
            is_named = isinstance(own[name], str | None)
            if name.endswith("_nonlinearity") and is_named and own[name] != stored[name]:
                raise ConfigError(
                    f"init_from: the policy of {self.path} does not fit this one: its {name} is "
                    f"{stored[name]!r}, not {own[name]!r}. Use that."
                )

    def _warn_of_unmatched(
        self, kind: str, by_role: dict[str, State], taken: dict[str, State]
    ) -> None:
        def left_out(parts: dict[str, State]) -> set[str]:
            networks = {role for role, part in parts.items() if part.keys() & _WEIGHT_KEYS}
            return {role for role in networks - taken.keys() if "target_" not in role}

        unused, fresh = left_out(self._learned), left_out(by_role)
        notes = [
            f"The {role} does not fit: {_first_mismatch(self._learned[role], by_role[role])}."
            for role in sorted(unused & fresh)
        ]
        if unused - fresh:
            notes.append(f"These have no place: {', '.join(sorted(unused - fresh))}.")
        if fresh:
            notes.append(f"These start fresh: {', '.join(sorted(fresh))}.")
        if notes:
            took = ", ".join(sorted(taken.keys() & self._learned))
            warn_caller(f"init_from: {kind} takes {took} from {self.path}. {' '.join(notes)}")


def _restart_if_evolution(algo: Stateful, state: State) -> None:
    """CEM and CMA-ES centre their search on the policy when they are built, so build them again."""
    if isinstance(algo, Configurable) and "mean" in state and "generation" in state:
        restarted = rebuild(type(algo), algo.arguments()).get_state()
        restarted.pop(UNNAMED, None)
        algo.set_state({**restarted, "rng": state["rng"]})


def _items_with_suffixes(value: object) -> list[tuple[str, Any]]:
    """A list's items with ".0", ".1" and so on, for roles such as "critics.0"."""
    if isinstance(value, list | tuple):
        return [(f".{index}", item) for index, item in enumerate(value[:100])]
    return [("", value)]


def _parts_in(state: object) -> Iterator[tuple[str, State]]:
    """The state of each part under its role, which is its key. The outermost come first."""
    queue = [state]
    for table in queue:
        for key, value in table.items() if isinstance(table, dict) else ():
            items = [] if key in _KEYS_WITHOUT_PARTS else _items_with_suffixes(value)
            parts = [
                (str(key).lstrip("_") + suffix, item) for suffix, item in items if _is_part(item)
            ]
            yield from parts
            # Of a list, only the first item is searched: self-play lists its learner first.
            queue += [item for _, item in items[:1] if not parts and isinstance(item, dict)]


def _is_part(state: object) -> bool:
    return isinstance(state, dict) and any(key in state for key in _LEARNED_KEYS)


def _read_learned(contents: Contents, stored: object) -> dict[str, State]:
    """What each part in a file has learned, by role."""
    decoder = contents.decoder(allow_pickle=False, kinds=())
    found: dict[str, State] = {}
    for role, state in _parts_in(stored):
        with contextlib.suppress(StorageError):  # Skip a user's own part that is pickled.
            learned = {key: decoder.decode(state[key]) for key in _LEARNED_KEYS if key in state}
            # Older files lack these statistics, and the copy among the variables is used.
            if "variables" in learned:
                learned[_OBS_STATISTICS_KEY] = decoder.decode(state.get(_OBS_STATISTICS_KEY, {}))
            found.setdefault(role, learned)
    return found


def _stored_object(contents: Contents, reference: object) -> dict[str, Any]:
    if isinstance(reference, dict) and "$object" in reference:
        return contents.objects[reference["$object"]]
    return {}


def _stored_arguments(contents: Contents, reference: object) -> dict[str, Any]:
    return _stored_object(contents, reference).get("arguments", {})


def _acting_network(arguments: Mapping[str, object]) -> object:
    """The network that a policy acts through, if its arguments name one. For a team, the first."""
    if isinstance(members := arguments.get("members"), dict):
        return next(iter(members.values()))
    return arguments.get("qf", arguments.get("skill"))


def _without_prefix(learned: State, prefix: str) -> State:
    return {
        key: {name.removeprefix(prefix): value for name, value in learned.get(key, {}).items()}
        for key in ("variables", _OBS_STATISTICS_KEY)
    }


def _update_trunk(fresh: State, policy: State) -> None:
    """Copy the policy's new weights into the state of a baseline that shares its trunk.

    Otherwise, setting that baseline's state would put the old weights back into the policy.
    """
    for key in ("variables", _OBS_STATISTICS_KEY):
        for name, value in policy.get(key, {}).items():
            if f"trunk.{name}" in fresh.get(key, {}):
                fresh[key][f"trunk.{name}"] = value


def _first_mismatch(learned: State, own: State) -> str | None:
    """The first difference in the names or shapes of two states' arrays, or None if they fit."""
    theirs, ours = _shapes(learned), _shapes(own)
    for name in sorted(theirs.keys() | ours.keys()):
        if theirs.get(name) != ours.get(name):
            there, here = (shapes.get(name, "missing") for shapes in (theirs, ours))
            return f"{name} is {there} there, and {here} here"
    return None


def _shapes(state: State) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for key in state.keys() & _LEARNED_KEYS:
        arrays = state[key] if isinstance(state[key], dict) else {key: state[key]}
        shapes.update({name: np.shape(value) for name, value in arrays.items()})
    return shapes


def _letters(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).lower())
