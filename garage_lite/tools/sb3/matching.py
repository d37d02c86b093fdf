"""Pairs a model's spaces with an env's, or says how they differ."""

from typing import NamedTuple

import numpy as np

from garage_lite import spaces
from garage_lite.core import EnvSpec
from garage_lite.core.action_masks import has_action_mask
from garage_lite.core.errors import warn_caller
from garage_lite.spaces.box import is_raw_picture
from garage_lite.tools.sb3.archive import Model, refusal
from garage_lite.tools.sb3.stored_spaces import StoredSpace

_OTHER_ENV = "Name the env that it was trained on, with its --env-kwargs and --env-wrappers"


class Part(NamedTuple):
    """One array of the observation.

    Attributes:
        key: Its key in a Dict, or None.
        is_transposed: Whether the env gives its channels last, and SB3 moved them to the front.
    """

    key: str | None
    space: spaces.Space
    stored: StoredSpace
    is_transposed: bool


def match_observations(model: Model, spec: EnvSpec) -> list[Part]:
    """The parts, in the order in which our networks join them."""
    space = spec.observation_space
    own = dict(space.parts()) if isinstance(space, spaces.Dict) else {None: space}
    if own.keys() != model.observations.keys():
        described = [
            f"{key}: {part}" if key else str(part) for key, part in model.observations.items()
        ]
        cause = f"it observes {', '.join(described)}, but the env gives {space}"
        raise refusal(model.path, f"{cause}. {_OTHER_ENV}")
    if has_action_mask(spec):
        raise refusal(
            model.path,
            "it may take actions that the env's action_mask rules out, which no policy here does",
        )
    return [_match_part(model, key, part) for key, part in own.items()]


def check_actions(model: Model, space: spaces.Space) -> None:
    stored = model.actions
    if _describe(space)[:2] != stored[:2]:
        cause = f"its actions are {stored}, but the env takes {space}"
        raise refusal(model.path, f"{cause}. {_OTHER_ENV}")
    _check_start(model, space)
    if not isinstance(space, spaces.Box):
        return
    if space.dtype.kind != "f":
        raise refusal(model.path, f"its actions are not whole numbers, as those of {space} are")
    if stored.bounds is not None and not _are_close(stored.bounds, _bounds(space)):
        low, high = stored.bounds
        raise refusal(
            model.path,
            f"its actions go from {low} to {high}, but the env takes {space}. {_OTHER_ENV}, such "
            "as gymnasium.wrappers:RescaleAction",
        )


def _match_part(model: Model, key: str | None, space: spaces.Space) -> Part:
    stored, own = model.observations[key], _describe(space)
    is_transposed = stored.is_image and own.sizes != stored.sizes and len(own.sizes) == 3
    sizes = (own.sizes[2], *own.sizes[:2]) if is_transposed else own.sizes
    if (own.kind, sizes) != stored[:2] or (stored.is_image and not own.is_image):
        name = f"{key} as " if key else ""
        cause = f"it observes {name}{stored}, but the env gives {space}"
        raise refusal(model.path, f"{cause}. {_stacking_advice(stored, own) or _OTHER_ENV}")
    _check_start(model, space)
    # Sorted, since VecFrameStack lists the bounds of a stack in another order than its values.
    if (
        isinstance(space, spaces.Box)
        and stored.bounds is not None
        and not _are_close(np.sort(stored.bounds), np.sort(_bounds(space)))
    ):
        warn_caller(
            f"The observations of {model.path} had other bounds than {space}. Check that this "
            "is the env that it was trained on, with the same wrappers."
        )
    return Part(key, space, stored, is_transposed)


def _stacking_advice(stored: StoredSpace, own: StoredSpace) -> str | None:
    """Advice on wrappers, if the model's observation looks like a stack of the env's."""
    if not (stored.kind == own.kind == "Box" and stored.sizes and own.sizes and all(own.sizes)):
        return None
    if len(stored.sizes) == len(own.sizes) == 1 and stored.sizes[0] % own.sizes[0] == 0:
        stack = {"stack_size": stored.sizes[0] // own.sizes[0], "padding_type": "zero"}
        wrappers = [
            {"gymnasium.wrappers:FrameStackObservation": stack},
            "gymnasium.wrappers:FlattenObservation",
        ]
        return f'If it was trained under VecFrameStack, add --env-wrappers "{wrappers}"'
    if stored.is_image and own.is_image and stored.sizes[1:] in (own.sizes[:2], own.sizes[1:]):
        n_channels = own.sizes[2 if stored.sizes[1:] == own.sizes[:2] else 0]
        stack = {"n_frames": stored.sizes[0] // n_channels}
        advice = f"For an Atari game, add --env-kwargs \"{{'n_frames': {stored.sizes[0]}}}\""
        if stored.sizes[0] % n_channels == 0:
            wrapper = {"garage_lite.envs.wrappers:StackFrames": stack}
            advice = f'If it saw stacked frames, add --env-wrappers "{wrapper}". {advice} instead'
        return advice
    return None


def _describe(space: spaces.Space) -> StoredSpace:
    if isinstance(space, spaces.Discrete):
        return StoredSpace("Discrete", (int(space.n),))
    if isinstance(space, spaces.MultiDiscrete):
        return StoredSpace("MultiDiscrete", tuple(space.nvec.ravel().tolist()))
    if isinstance(space, spaces.Box):
        return StoredSpace("Box", space.shape, is_raw_picture(space) and len(space.shape) == 3)
    shape = space.shape if isinstance(space, spaces.MultiBinary) else ()
    return StoredSpace(type(space).__name__, shape)


def _check_start(model: Model, space: spaces.Space) -> None:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and np.any(space.start):
        raise refusal(
            model.path,
            f"Stable-Baselines3 counts from 0, but {space} does not. Wrap the env so that it does",
        )


def _bounds(space: spaces.Box) -> np.ndarray:
    return np.array([space.low.ravel(), space.high.ravel()], float)


def _are_close(stored: np.ndarray, own: np.ndarray) -> bool:
    """The text is rounded, and older envs have the largest float32 where newer have infinity."""
    stored, own = np.clip([stored, own], -1e30, 1e30)
    return np.allclose(stored, own, rtol=1e-3, atol=1e-3)
