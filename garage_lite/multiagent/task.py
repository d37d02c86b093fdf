"""A game with all that agents need to know about it, and the ways to play it."""

import itertools
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import field
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from garage_lite import spaces
from garage_lite.core import (
    ConfigError,
    Configurable,
    EnvError,
    EnvSpec,
    configurable,
    seeding,
    tree,
)
from garage_lite.core.errors import unknown_name
from garage_lite.core.hints import explains_keywords
from garage_lite.core.settings import Natural, check
from garage_lite.multiagent.agents import views
from garage_lite.multiagent.agents.agent import GameAgent
from garage_lite.multiagent.agents.seating import as_agents
from garage_lite.multiagent.games import drawing, registry
from garage_lite.multiagent.games.adapters import as_game, declaring
from garage_lite.multiagent.games.game import EnvType, Game
from garage_lite.multiagent.games.legal_moves import Legal
from garage_lite.multiagent.search.workers import SearchWorkers, count_or_cores
from garage_lite.multiagent.selfplay.sampler import GameSampler
from garage_lite.multiagent.table import GameObservationCheck, Table, play
from garage_lite.multiagent.trajectory import GameRecord
from garage_lite.sampler import Sampler
from garage_lite.sampler.choice import NeedsOwnSampler
from garage_lite.sampler.env_source import is_recipe
from garage_lite.spaces.nested import map_spaces

_TEXT_MODES = ("ansi", "human", "string")
_PICTURE_MODES = ("rgb", "rgb_array")


def generate_task(
    name_or_env: Any,
    env_type: EnvType | None = None,
    wrappers: Sequence[Callable[[Any], Any]] = (),
    *,
    perfect_information: bool | None = None,
    **env_kwargs: Any,
) -> "Task":
    """Make a task from a game's name, a `Game`, a Gymnasium or PettingZoo env, or their maker.

    OpenSpiel's games have names such as "openspiel/leduc_poker", or come as a `pyspiel.Game`.

    Args:
        env_type: By default the game's own. It picks the API of a name such as
            "pettingzoo/classic/rps-v2", and says how players move in a gym-style env that gives
            a list of observations and rewards. Any other game must match it.
        wrappers: Each takes an env and gives one. Put those of its own library first.
        perfect_information: Tells a search whether the game hides nothing from any player.
        env_kwargs: For the name or the maker.
    """
    options: Any = {"wrappers": wrappers, "perfect_information": perfect_information}
    return Task(name_or_env, env_type, env_kwargs=env_kwargs, masks_entries=True, **options)


@configurable
class Task(Configurable, NeedsOwnSampler):
    """Made by `generate_task`.

    Attributes:
        env: The `Game`.
        spec: What to build networks from. It adds a mask of the legal moves to the observation.
        observation_dim: The shape of a player's observation, or for a `Discrete` one its size.
        observation_size: Its length when flattened.
        observation_type: "Discrete" or "Continuous", as `action_type` is.
        action_dim: The number of actions, or their length if they are continuous.
    """

    source: Any = field(kw_only=False)
    env_type: Any = field(default=None, kw_only=False)
    wrappers: Sequence[Callable[[Any], Any]] = ()
    perfect_information: bool | None = None
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    #: What a user registered under the name, since a process that resumes a run may not have.
    maker: Callable[..., Any] | None = None
    #: Whether `spec` adds a mask for actions of several entries too. Older runs' networks lack it.
    masks_entries: bool = False

    sampler_class: ClassVar[type[Sampler]] = GameSampler

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.wrappers, list | tuple) or not all(map(callable, self.wrappers)):
            raise ConfigError(
                f"wrappers must be a list such as [FrameStack(4)], not {self.wrappers!r}."
            )
        if self.env_kwargs and not is_recipe(self.source):
            raise ConfigError(f"The env is made already, so it cannot take {self.env_kwargs}.")
        self.env_type = _as_env_type(self.env_type)
        self.maker = self.maker or registry.users_maker(self.source)
        self.env = self._make_game()
        if self.env_type not in (None, self.env.env_type):
            raise ConfigError(
                f"{self.env.name} is {self.env.env_type}, not {self.env_type}. Pass that, or "
                "leave env_type out."
            )
        self.env_type, self.num_agents = self.env.env_type, self.env.num_agents
        self.name = self.source if isinstance(self.source, str) else self.env.name
        observations = EnvSpec(self.env.observation_space, self.env.action_space).observation_space
        self._check = GameObservationCheck(self.name, observations)
        legal = self._first_legal_moves()
        legal = legal if self.masks_entries else None
        self.spec = views.spec_with_mask(observations, self.env.action_space, legal)
        actions = self.spec.action_space
        self.observation_dim, self.observation_size = _dim(observations), observations.flat_dim
        self.observation_type, self.action_type = _kind(observations), _kind(actions)
        self.action_dim = actions.flat_dim
        self._games, self._workers = [self.env], SearchWorkers()

    def __repr__(self) -> str:
        return f"Task({self.name!r}, {self.env_type})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def arguments(self) -> dict[str, Any]:
        return {**super().arguments(), "env_type": self.env_type.value}

    @explains_keywords
    def run_episode(
        self,
        agents: Sequence[Any],
        training: bool = False,
        render_mode: str | None = None,
        save_gif: bool | str | os.PathLike[str] = False,
        *,
        seed: int | None = None,
    ) -> GameRecord:
        """Play one game in `env`, with an agent for each seat.

        Args:
            training: Whether the agents explore, and learn from it.
            render_mode: "string" prints each position. "rgb" keeps its picture in the
                trajectory's `frames`.
            save_gif: A path, or True for a new file that is named after the task.
            seed: Fixes chance and the built-in agents' choices. By default `set_seed` does.
        """
        if render_mode and render_mode not in (modes := (*_TEXT_MODES, *_PICTURE_MODES)):
            raise ConfigError(unknown_name("render_mode", render_mode, modes))
        seated, frames = self._seated(agents, training), []

        def watch(game: Game) -> None:
            if render_mode in _TEXT_MODES:
                print(game.describe(), end="\n\n")
            if save_gif or render_mode in _PICTURE_MODES:
                frames.append(game.draw())

        table = Table(self.env, seated, _seeds(seed, 1)[0], self._check, seated * training, watch)
        (trajectory,) = play([table])
        trajectory.frames = frames
        if save_gif:
            path = _new_gif_path(self.name) if save_gif is True else Path(save_gif)
            drawing.write_gif(path, frames, is_real_time=self.num_agents == 1)
        return trajectory

    @explains_keywords
    def run_episodes(
        self,
        agents: Sequence[Any],
        num_episodes: int,
        num_envs: int = 1,
        training: bool = False,
        *,
        n_workers: int | None = None,
        seed: int | None = None,
    ) -> list[GameRecord]:
        """Play exactly so many whole games. The other arguments are those of `run_episode`.

        Args:
            num_envs: How many are played at once, or -1 for one on each core. Agents decide for
                all of them in one call, and learn when all are over.
            n_workers: Processes that share the searches, this one included, or -1 for one on each
                core. By default all cores join in once there is enough to do.
        """
        seated = self._seated(agents, training)
        lineups = [seated] * check("num_episodes", num_episodes, Natural)
        options: Any = {"num_envs": num_envs, "n_workers": n_workers, "seed": seed}
        return self.run_lineups(lineups, learners=seated * training, **options)

    def run_lineups(
        self,
        lineups: Sequence[Sequence[Any]],
        *,
        num_envs: int = 1,
        learners: Sequence[Any] = (),
        n_workers: int | None = None,
        seed: int | None = None,
    ) -> list[GameRecord]:
        """As `run_episodes`, with a list of agents for each game. Only `learners` learn."""
        for lineup in lineups:
            self._check_seats(lineup)
        # All at once, so that a policy in many games is one agent.
        agents = iter(as_agents([*itertools.chain(*lineups), *learners], self))
        lineups = [[next(agents) for _ in lineup] for lineup in lineups]
        learners = list(agents)
        size, seeds = count_or_cores("num_envs", num_envs), _seeds(seed, len(lineups))
        self._workers.allow(n_workers)
        while len(self._games) < min(size, len(lineups)):
            self._games.append(self._another_game())
        trajectories = []
        for start in range(0, len(lineups), size):
            together = zip(self._games[:size], lineups[start:], seeds[start:], strict=False)
            tables = [Table(*setting, self._check, learners) for setting in together]
            trajectories += play(tables, self._workers)
        return trajectories

    def close(self) -> None:
        """End the search processes and close the extra envs. They come back if they are needed."""
        self._workers.close()
        while len(self._games) > 1:
            self._games.pop().close()

    def _another_game(self) -> Game:
        if is_recipe(self.source):
            game = self._make_game()
            # A maker may hand out one object every time.
            if all(_innermost(game) is not _innermost(other) for other in self._games):
                return game
        return self.env.copy()

    def _make_game(self) -> Game:
        with seeding.isolated():  # So that the number of envs made so far changes nothing.
            if self.maker is None and isinstance(self.source, str):
                env = registry.make(self.source, self.env_type, self.env_kwargs)
            elif is_recipe(self.source):
                env = registry.call_maker(self.maker or self.source, self.env_kwargs)
            else:
                env = self.source
            with declaring(self.env_type):
                for wrapper in self.wrappers:
                    env = wrapper(env)
                game = as_game(env)
        if self.perfect_information is not None:
            game.unwrapped.perfect_information = self.perfect_information
        return game

    def _first_legal_moves(self) -> Legal:
        """Checks the first position too."""
        game = self.env
        game.reset(0)
        if not game.players:
            raise EnvError(f"Nobody is to move at the start of {self.name}: set its `players`.")
        for seat in game.players:
            self._check(game.observe(seat))
        listed = (game.legal_actions(seat) for seat in game.players)
        return next((legal for legal in listed if legal is not None), None)

    def _seated(self, agents: Sequence[Any], training: bool) -> list[GameAgent]:
        check("training", training, bool)
        self._check_seats(agents)
        return as_agents(agents, self)

    def _check_seats(self, agents: Any) -> None:
        if not isinstance(agents, list | tuple):
            raise ConfigError(f"Expected a list of agents, not {agents!r}.")
        if len(agents) != self.num_agents:
            raise ConfigError(
                f"{self.name} has {self.num_agents} seats, but there are {len(agents)} agents. "
                "One agent may take several."
            )


def _innermost(game: Game) -> Any:
    return getattr(getattr(game.unwrapped, "env", None), "unwrapped", game.unwrapped)


def _as_env_type(given: Any) -> EnvType | None:
    try:
        return None if given is None else EnvType(given)
    except ValueError:
        known = [kind.value for kind in EnvType]
        raise ConfigError(unknown_name("env_type", given, known)) from None


def _dim(space: Any) -> Any:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return space.pack(_dim(part) for _, part in space.parts())
    return space.shape or space.flat_dim


def _kind(space: Any) -> str:
    are_boxes = map_spaces(lambda part: isinstance(part, spaces.Box), space)
    return "Continuous" if any(tree.leaves(are_boxes)) else "Discrete"


def seed_source(seed: int | None) -> np.random.Generator:
    seed = check("seed", seed, Natural | None)
    return seeding.new_generator() if seed is None else np.random.default_rng(seed)


def _seeds(seed: int | None, count: int) -> list[int]:
    return list(seed_source(seed).integers(2**63, size=count).tolist())


def _new_gif_path(name: str) -> Path:
    stem = re.sub(r"\W+", "-", name)
    paths = (Path(f"{stem}_{n}.gif" if n else f"{stem}.gif") for n in itertools.count())
    return next(path for path in paths if not path.exists())
