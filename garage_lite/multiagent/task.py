"""`Task`: a game, what agents need to know about it, and the methods that play it."""

import itertools
import os
import re
from collections.abc import Sequence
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
from garage_lite.core.tree import Tree
from garage_lite.multiagent.agents import views
from garage_lite.multiagent.agents.agent import GameAgent
from garage_lite.multiagent.agents.seating import AgentLike, as_agents
from garage_lite.multiagent.games import drawing, registry
from garage_lite.multiagent.games.adapters import (
    GameMaker,
    GameSource,
    GameWrapper,
    as_game,
    declared_env_type,
    innermost_env,
)
from garage_lite.multiagent.games.game import EnvType, Game
from garage_lite.multiagent.games.legal_moves import LegalActions
from garage_lite.multiagent.live_game import GameObservationCheck, LiveGame, play_together
from garage_lite.multiagent.search.workers import SearchWorkers, count_or_cores
from garage_lite.multiagent.selfplay.sampler import GameSampler
from garage_lite.multiagent.trajectory import GameRecord
from garage_lite.sampler import Sampler
from garage_lite.sampler.choice import NeedsOwnSampler
from garage_lite.sampler.env_source import is_recipe
from garage_lite.spaces.nested import map_spaces

_TEXT_MODES = ("ansi", "human", "string")
_PICTURE_MODES = ("rgb", "rgb_array")


def generate_task(
    name_or_env: GameSource,
    env_type: EnvType | str | None = None,
    wrappers: Sequence[GameWrapper] = (),
    *,
    perfect_information: bool | None = None,
    **env_kwargs: object,
) -> "Task":
    """Make a task, as in `generate_task("Connect4-v0")`.

    Args:
        name_or_env: A game's name, a `Game`, a Gymnasium or PettingZoo env, a `pyspiel.Game`, or a
            function that makes one. OpenSpiel's games have names such as "openspiel/leduc_poker".
        env_type: By default the game's own. For a PettingZoo name such as
            "pettingzoo/classic/rps-v2", it picks the turn-based or the parallel API. For a
            gym-style env that gives a list of observations and rewards, it says how the players
            move. Any other game must be of this type already.
        wrappers: Functions from an env to an env, innermost first. Put the wrappers of the env's
            own library before `FrameStack`.
        perfect_information: Tells a search whether the game hides nothing from any player.
        env_kwargs: Arguments for the named game or for the function.
    """
    return Task(
        name_or_env,
        _as_env_type(env_type),
        wrappers=wrappers,
        perfect_information=perfect_information,
        env_kwargs=env_kwargs,
        masks_entries=True,
    )


@configurable
class Task(Configurable, NeedsOwnSampler):
    """A game that agents can be built for and can play. Make one with `generate_task`.

    Attributes:
        env: The `Game`.
        spec: The `EnvSpec` to build networks from. Its observation has a mask of the legal moves.
        observation_dim: The shape of a player's observation, or the size of a `Discrete` one.
        observation_size: The length of a flattened observation.
        observation_type: "Discrete" or "Continuous". `action_type` says the same of the actions.
        action_dim: The number of actions, or their length if they are continuous.
    """

    source: GameSource = field(kw_only=False)
    env_type: EnvType | None = field(default=None, kw_only=False)
    wrappers: Sequence[GameWrapper] = ()
    perfect_information: bool | None = None
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    #: What `register_game` was given for this name. It is stored with the task, because the process
    #: that resumes a run may not register the game again.
    maker: GameMaker | None = None
    #: Whether `spec` also has a mask for `MultiDiscrete` and `MultiBinary` actions. It is False for
    #: the tasks of older runs, whose networks were built without that mask.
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
        self.maker = self.maker or registry.registered_maker(self.source)
        self.env = self._make_game()
        if self.env_type not in (None, self.env.env_type):
            raise ConfigError(
                f"{self.env.name} is {self.env.env_type}, not {self.env_type}. Pass that, or "
                "leave env_type out."
            )
        self.env_type = self.env.env_type
        self.num_agents = self.env.num_agents
        self.name = self.source if isinstance(self.source, str) else self.env.name
        observations = EnvSpec(self.env.observation_space, self.env.action_space).observation_space
        self._check = GameObservationCheck(self.name, observations)
        self._check_first_position()
        legal = self._first_legal_moves()
        self.spec = views.spec_with_mask(
            observations, self.env.action_space, legal if self.masks_entries else None
        )
        self.observation_dim = _dimensions(observations)
        self.observation_size = observations.flat_dim
        self.observation_type = _discrete_or_continuous(observations)
        self.action_dim = self.spec.action_space.flat_dim
        self.action_type = _discrete_or_continuous(self.spec.action_space)
        self._games = [self.env]  # More are added when several games are played at once.
        self._workers = SearchWorkers()

    def __repr__(self) -> str:
        return f"Task({self.name!r}, {self.env_type})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def arguments(self) -> dict[str, Any]:
        return {**super().arguments(), "env_type": self.env.env_type.value}

    @explains_keywords
    def run_episode(
        self,
        agents: Sequence[AgentLike],
        training: bool = False,
        render_mode: str | None = None,
        save_gif: bool | str | os.PathLike[str] = False,
        *,
        seed: int | None = None,
    ) -> GameRecord:
        """Play one game in `env`, with an agent for each seat.

        Args:
            training: Whether the agents explore, and learn from the game.
            render_mode: "string" prints each position. "rgb" keeps a picture of each position in
                the record's `frames`.
            save_gif: A path, or True for a new file that is named after the task.
            seed: Fixes the game's chance and the built-in agents' choices. By default they follow
                from `set_seed`.
        """
        modes = (*_TEXT_MODES, *_PICTURE_MODES)
        if render_mode and render_mode not in modes:
            raise ConfigError(unknown_name("render_mode", render_mode, modes))
        seated = self._seated(agents, training)
        frames: list[np.ndarray] = []

        def watch(game: Game) -> None:
            if render_mode in _TEXT_MODES:
                print(game.describe(), end="\n\n")
            if save_gif or render_mode in _PICTURE_MODES:
                frames.append(game.draw())

        learners = seated if training else []
        live = LiveGame(self.env, seated, _seeds(seed, 1)[0], self._check, learners, watch)
        (trajectory,) = play_together([live])
        trajectory.frames = frames
        if save_gif:
            path = _new_gif_path(self.name) if save_gif is True else Path(save_gif)
            drawing.write_gif(path, frames, is_real_time=self.num_agents == 1)
        return trajectory

    @explains_keywords
    def run_episodes(
        self,
        agents: Sequence[AgentLike],
        num_episodes: int,
        num_envs: int = 1,
        training: bool = False,
        *,
        n_workers: int | None = None,
        seed: int | None = None,
    ) -> list[GameRecord]:
        """Play `num_episodes` whole games. The other arguments are those of `run_episode`.

        Args:
            num_envs: How many games are played at once, or -1 for one on each core. An agent
                chooses its moves for all of them in one call, and learns when all are over.
            n_workers: How many processes share the searches, this one included, or -1 for one on
                each core. By default all cores are used once the searches are worth starting them.
        """
        seated = self._seated(agents, training)
        lineups = [seated] * check("num_episodes", num_episodes, Natural)
        learners = seated if training else []
        return self.run_lineups(
            lineups, num_envs=num_envs, learners=learners, n_workers=n_workers, seed=seed
        )

    def run_lineups(
        self,
        lineups: Sequence[Sequence[AgentLike]],
        *,
        num_envs: int = 1,
        learners: Sequence[AgentLike] = (),
        n_workers: int | None = None,
        seed: int | None = None,
    ) -> list[GameRecord]:
        """Like `run_episodes`, but with a list of agents for each game. Only `learners` learn."""
        for lineup in lineups:
            self._check_seats(lineup)
        # Convert them all in one call, so that a policy which is in many games becomes one agent.
        agents = iter(as_agents([*itertools.chain(*lineups), *learners], self))
        seated = [[next(agents) for _ in lineup] for lineup in lineups]
        learning = list(agents)
        n_at_once = count_or_cores("num_envs", num_envs)
        seeds = _seeds(seed, len(lineups))
        self._workers.allow(n_workers)
        while len(self._games) < min(n_at_once, len(lineups)):
            self._games.append(self._another_game())
        trajectories = []
        for start in range(0, len(lineups), n_at_once):
            together = zip(self._games[:n_at_once], seated[start:], seeds[start:], strict=False)
            games = [
                LiveGame(game, players, game_seed, self._check, learning)
                for game, players, game_seed in together
            ]
            trajectories += play_together(games, self._workers)
        return trajectories

    def close(self) -> None:
        """End the search processes and close the extra envs. Playing again makes new ones."""
        self._workers.close()
        while len(self._games) > 1:
            self._games.pop().close()

    def _another_game(self) -> Game:
        if is_recipe(self.source):
            game = self._make_game()
            # A function may return the same env every time, which must then be copied.
            if all(innermost_env(game) is not innermost_env(other) for other in self._games):
                return game
        return self.env.copy()

    def _make_game(self) -> Game:
        with seeding.isolated():  # Making more envs must not shift the run's random numbers.
            env: object
            if self.maker is None and isinstance(self.source, str):
                env = registry.make(self.source, self.env_type, self.env_kwargs)
            elif self.maker is not None:
                env = registry.call_maker(self.maker, self.env_kwargs)
            elif callable(self.source) and is_recipe(self.source):
                env = registry.call_maker(self.source, self.env_kwargs)
            else:
                env = self.source
            with declared_env_type(self.env_type):
                for wrapper in self.wrappers:
                    env = wrapper(env)
                game = as_game(env)
        if self.perfect_information is not None:
            game.unwrapped.perfect_information = self.perfect_information
        return game

    def _check_first_position(self) -> None:
        game = self.env
        game.reset(0)
        if not game.players:
            raise EnvError(f"Nobody is to move at the start of {self.name}: set its `players`.")
        for seat in game.players:
            self._check(game.observe(seat))

    def _first_legal_moves(self) -> LegalActions:
        """The legal moves of a player who starts, or None if the game does not list them."""
        listed = (self.env.legal_actions(seat) for seat in self.env.players)
        return next((legal for legal in listed if legal is not None), None)

    def _seated(self, agents: Sequence[AgentLike], training: bool) -> list[GameAgent]:
        check("training", training, bool)
        self._check_seats(agents)
        return as_agents(agents, self)

    def _check_seats(self, agents: object) -> None:
        if not isinstance(agents, list | tuple):
            raise ConfigError(f"Expected a list of agents, not {agents!r}.")
        if len(agents) != self.num_agents:
            raise ConfigError(
                f"{self.name} has {self.num_agents} seats, but there are {len(agents)} agents. "
                "Give an agent for each seat. The same agent may take several seats."
            )


def _as_env_type(given: EnvType | str | None) -> EnvType | None:
    try:
        return None if given is None else EnvType(given)
    except ValueError:
        known = [kind.value for kind in EnvType]
        raise ConfigError(unknown_name("env_type", given, known)) from None


def _dimensions(space: spaces.Space) -> Tree:
    """A space's shape, or its size if it has none. A nested space gives a dict or tuple of them."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return space.pack(_dimensions(part) for _, part in space.parts())
    return space.shape or space.flat_dim


def _discrete_or_continuous(space: spaces.Space) -> str:
    are_boxes = map_spaces(lambda part: isinstance(part, spaces.Box), space)
    return "Continuous" if any(tree.leaves(are_boxes)) else "Discrete"


def seed_source(seed: int | None) -> np.random.Generator:
    """A generator to draw the seeds of games from. Without a seed, it follows from `set_seed`."""
    seed = check("seed", seed, Natural | None)
    return seeding.new_generator() if seed is None else np.random.default_rng(seed)


def _seeds(seed: int | None, count: int) -> list[int]:
    return list(seed_source(seed).integers(2**63, size=count).tolist())


def _new_gif_path(name: str) -> Path:
    stem = re.sub(r"\W+", "-", name)
    paths = (Path(f"{stem}_{n}.gif" if n else f"{stem}.gif") for n in itertools.count())
    return next(path for path in paths if not path.exists())
