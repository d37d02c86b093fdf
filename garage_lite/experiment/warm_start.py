"""Starts an algorithm from the networks and statistics of another run. It unpickles nothing."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from garage_lite.algos import SAC
from garage_lite.algos.trainable import as_trainable, settings_in_effect
from garage_lite.components import Component
from garage_lite.core import ConfigError, State, Stateful, StorageError, devices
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

# A part's state has what it has learned under one of these keys: a network, a linear baseline,
# a reward scaler. Its generator, optimizer and data are under others.
_LEARNED = ("variables", "coefficients", "statistics")
# A network's observation statistics, to more digits than its variables hold.
_EXACT = "obs_statistics"
# Under these, an algorithm's state has data, and what makes its parts again.
_NOT_SEARCHED = ("buffer", "imagined_buffer", "spares", "start", "trackers", "values")


def init_from(algo: Any, run: str | os.PathLike[str]) -> None:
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
    """What a run has learned.

    Attributes:
        config: Its config.json, or nothing for a policy file.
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
                self._learned = _read(snapshot, snapshot.fields["state"]["algo"])
        if "policy" not in self._learned and self._policy_file is not None:
            stored = {"policy": self._policy_file.fields.get("state")}
            stored |= self._policy_file.fields.get("algorithm_state", {})  # Of a meta-policy.
            self._learned.update(_read(self._policy_file, stored))
        if "policy" not in self._learned:
            raise StorageError(
                f"init_from finds no policy of this library's in {self.path}. Pass the folder of a "
                "run that has started, or a policy file."
            )

    def policy_arguments(self) -> dict[str, Any]:
        """Those of its policy, or of that policy's Q-function or skill, that are plain values."""
        if (contents := self._policy_file) is None:
            return {}
        found, decoder = {}, contents.decoder(allow_pickle=False, kinds=())
        arguments = _stored_arguments(contents, contents.fields["policy"])
        for name, value in (_stored_arguments(contents, _body(arguments)) or arguments).items():
            with contextlib.suppress(StorageError):  # It is an object.
                found[name] = decoder.decode(value)
        left_out = ("name", "device", devices.LAST_DEVICE)
        return {name: value for name, value in found.items() if name not in left_out}

    def was_trained_by(self, *names: str) -> bool:
        """Whether its algorithm has one of these names, as `train` or its class spells it."""
        algo = self.config.get("algo")
        own = algo.get("class") if isinstance(algo, dict) else algo
        return _letters(own) in map(_letters, names)

    def copy_into(self, algo: Any) -> None:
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
        slots = dict(reversed([*_parts_in(named), *_parts_in(states)]))
        if "policy" not in slots:  # It is a property, or is kept under another name.
            others, states = {"policy": policy}, {"policy": policy.get_state()}
            slots = dict(states)
        settings = settings_in_effect(algo)
        if settings.get("learn_temperature") is False or self._has_new_temperature(settings):
            slots.pop("log_temperature", None)  # Then it is a setting, which is obeyed.
        taken = self._match(slots, is_same=self.was_trained_by(type(algo).__name__))
        for role, learned in taken.items():
            slots[role].update(learned)
        for role in slots.keys() - taken.keys():
            _update_trunk(slots[role], taken["policy"])
        for path, part in others.items():
            if path.lstrip("_") in taken:
                set_part_state(part, states[path])
        if named:
            algo.set_state(named)
        if "mean" in named and "generation" in named:
            # A search takes its start from the policy when it is built.
            restarted = rebuild(type(algo), algo.arguments()).get_state()
            restarted.pop(UNNAMED, None)
            algo.set_state({**restarted, "rng": named["rng"]})
        self._report(type(algo).__name__, slots, taken)

    def _match(self, slots: dict[str, State], *, is_same: bool) -> dict[str, State]:
        """What each role takes. A target network that has no partner follows its own network."""
        taken = {}
        for role, own in sorted(slots.items(), key=lambda slot: slot[0] != "policy"):
            if (learned := self._learned.get(role)) is None:
                continue
            if (misfit := _misfit(learned, own)) is None:
                taken[role] = learned
            elif role == "policy" or (is_same and learned.keys() & own.keys() & {*_LEARNED}):
                raise ConfigError(
                    f"init_from: the {role} of {self.path} does not fit this one: {misfit}. "
                    "Use the spaces and the network settings of that run, such as hidden_sizes."
                )
        online = {**taken, "qf": _inner(taken.get("policy", {}), "qf.")}
        for role in slots.keys() - taken.keys():
            learned = online.get(role.removeprefix("target_"))
            if learned is not None and _misfit(learned, slots[role]) is None:
                taken[role] = learned
        return taken

    def _has_new_temperature(self, settings: Mapping[str, Any]) -> bool:
        """Whether the user chose another starting temperature than the run had."""
        described = self.config.get("algo")
        stored = (described if isinstance(described, dict) else self.config).get("temperature")
        return settings.get("temperature", SAC.temperature) not in (SAC.temperature, stored)

    def _check_init_std(self, policy: Component) -> None:
        stored, default = (
            self.policy_arguments().get("init_std"),
            getattr(type(policy), "init_std", None),
        )
        if stored is not None and policy.arguments().get("init_std", stored) not in (
            stored,
            default,
        ):
            warn_caller(f"init_from: init_std has no effect, as the spread comes from {self.path}.")

    def _check_kind(self, policy: Component) -> None:
        """Between a deterministic policy and a stochastic one, no network setting would help."""
        if (contents := self._policy_file) is None:
            return
        stored = str(_stored_object(contents, contents.fields["policy"]).get("class"))
        theirs, ours = stored.rpartition(".")[2], type(policy).__name__
        are_unlike = all(kind in f"{theirs} {ours}" for kind in ("Deterministic", "Gaussian"))
        if are_unlike and _misfit(self._learned["policy"], policy.get_state()) is not None:
            fitting = "td3 or ddpg" if "Deterministic" in theirs else "sac or ppo"
            raise ConfigError(
                f"init_from: the policy of {self.path} does not fit this one: it is a {theirs} "
                f"and this is a {ours}, and a deterministic policy has no spread. Go on with an "
                f"algorithm that trains its kind of policy, such as {fitting}."
            )

    def _check_nonlinearities(self, policy: Component) -> None:
        """Weights of the right shapes would still give other actions under another."""
        own, stored = policy._portable_arguments(), self.policy_arguments()
        own = body._portable_arguments() if isinstance(body := _body(own), Component) else own
        for name in own.keys() & stored.keys():
            is_named = isinstance(own[name], str | None)
            if name.endswith("_nonlinearity") and is_named and own[name] != stored[name]:
                raise ConfigError(
                    f"init_from: the policy of {self.path} does not fit this one: its {name} is "
                    f"{stored[name]!r}, not {own[name]!r}. Use that."
                )

    def _report(self, kind: str, slots: dict[str, State], taken: dict[str, State]) -> None:
        def left_out(parts: dict[str, State]) -> set[str]:
            networks = {role for role, part in parts.items() if part.keys() & _LEARNED[:2]}
            return {role for role in networks - taken.keys() if "target_" not in role}

        unused, fresh = left_out(self._learned), left_out(slots)
        notes = [
            f"The {role} does not fit: {_misfit(self._learned[role], slots[role])}."
            for role in sorted(unused & fresh)
        ]
        if unused - fresh:
            notes.append(f"These have no place: {', '.join(sorted(unused - fresh))}.")
        if fresh:
            notes.append(f"These start fresh: {', '.join(sorted(fresh))}.")
        if notes:
            took = ", ".join(sorted(taken.keys() & self._learned))
            warn_caller(f"init_from: {kind} takes {took} from {self.path}. {' '.join(notes)}")


def _numbered(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, list | tuple):
        return [(f".{index}", item) for index, item in enumerate(value[:100])]
    return [("", value)]


def _parts_in(state: Any) -> Iterator[tuple[str, State]]:
    """The state of each part under its role, which is its key. The outermost come first."""
    queue = [state]
    for table in queue:
        for key, value in table.items() if isinstance(table, dict) else ():
            items = [] if key in _NOT_SEARCHED else _numbered(value)
            parts = [
                (str(key).lstrip("_") + suffix, item) for suffix, item in items if _is_part(item)
            ]
            yield from parts
            # Self-play lists its learner before the opponents.
            queue += [item for _, item in items[:1] if not parts and isinstance(item, dict)]


def _is_part(state: Any) -> bool:
    return isinstance(state, dict) and any(key in state for key in _LEARNED)


def _read(contents: Contents, stored: Any) -> dict[str, State]:
    """What each part has learned."""
    decoder = contents.decoder(allow_pickle=False, kinds=())
    found: dict[str, State] = {}
    for role, state in _parts_in(stored):
        with contextlib.suppress(StorageError):  # It is a user's own, and pickled.
            learned = {key: decoder.decode(state[key]) for key in _LEARNED if key in state}
            if "variables" in learned:  # Without them, as in older files, the variables count.
                learned[_EXACT] = decoder.decode(state.get(_EXACT, {}))
            found.setdefault(role, learned)
    return found


def _stored_object(contents: Contents, reference: Any) -> dict[str, Any]:
    is_object = isinstance(reference, dict) and "$object" in reference
    return contents.objects[reference["$object"]] if is_object else {}


def _stored_arguments(contents: Contents, reference: Any) -> dict[str, Any]:
    return _stored_object(contents, reference).get("arguments", {})


def _body(arguments: Mapping[str, Any]) -> Any:
    """The network that a policy acts through, if its arguments name one. For a team, the first."""
    if isinstance(members := arguments.get("members"), dict):
        return next(iter(members.values()))
    return arguments.get("qf", arguments.get("skill"))


def _inner(learned: State, prefix: str) -> State:
    return {
        key: {name.removeprefix(prefix): value for name, value in learned.get(key, {}).items()}
        for key in ("variables", _EXACT)
    }


def _update_trunk(fresh: State, policy: State) -> None:
    """A fresh baseline that shares the policy's body would put the old weights back into it."""
    for key in ("variables", _EXACT):
        for name, value in policy.get(key, {}).items():
            if f"trunk.{name}" in fresh.get(key, {}):
                fresh[key][f"trunk.{name}"] = value


def _misfit(learned: State, own: State) -> str | None:
    """The first difference in the names or the shapes of their arrays."""
    theirs, ours = _shapes(learned), _shapes(own)
    for name in sorted(theirs.keys() | ours.keys()):
        if theirs.get(name) != ours.get(name):
            there, here = (shapes.get(name, "missing") for shapes in (theirs, ours))
            return f"{name} is {there} there, and {here} here"
    return None


def _shapes(state: State) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for key in state.keys() & _LEARNED:
        arrays = state[key] if isinstance(state[key], dict) else {key: state[key]}
        shapes.update({name: np.shape(value) for name, value in arrays.items()})
    return shapes


def _letters(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).lower())
