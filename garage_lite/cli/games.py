"""The commands for games."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from garage_lite.cli import options
from garage_lite.cli.values import parse_assignments, reading_settings
from garage_lite.core import ConfigError, set_seed
from garage_lite.core.text import one_line
from garage_lite.recipes.config_files import parse_value

if TYPE_CHECKING:
    from garage_lite.multiagent import Task

app = typer.Typer()

_AGENT_HELP = "random, mcts:BUDGET, always:ACTION, or the PATH[:BUDGET] of a run or an agent."
GameName = Annotated[
    str | None, typer.Option(help="Such as Connect4-v0. By default that of the first run named.")
]
GameSettings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="The game's env_kwargs, frame_stack, ..."),
]


@app.command()
def selfplay(
    game: Annotated[str | None, typer.Argument(help="Such as Connect4-v0.")] = None,
    algo: Annotated[
        str | None,
        typer.Option(help="ppo (the default), dqn, any other on- or off-policy one, or exit."),
    ] = None,
    scheme: Annotated[
        str | None,
        typer.Option(help="naive (the default), delta-uniform, delta-limit-uniform or psro."),
    ] = None,
    opponent: Annotated[str | None, typer.Option(help=f"A fixed one: {_AGENT_HELP}")] = None,
    backend: options.Backend = None,
    steps: options.Steps = None,
    seed: options.Seed = None,
    out: options.Out = None,
    assignments: options.Assignments = None,
    config: options.Config = None,
    resume: options.Resume = False,
) -> None:
    """Train an agent in a game, against itself or a fixed opponent."""
    from garage_lite.multiagent import train_self_play

    given: Any = {"opponent": opponent, "backend": backend, "seed": seed, "out": out}
    with reading_settings(config, assignments, algo) as settings:
        given.update(steps=steps and parse_value(steps), config=settings, resume=resume)
        options.report(train_self_play(game, algo, scheme, **given))


@app.command()
def tournament(
    agents: Annotated[
        list[str], typer.Argument(help=f"{_AGENT_HELP} RUN/population is a run's whole archive.")
    ],
    game: GameName = None,
    episodes: Annotated[int, typer.Option(min=1, help="Games for each pair.")] = 100,
    random_moves: Annotated[
        int, typer.Option(min=0, help="Each player's first, so that the games differ.")
    ] = 0,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    out: options.Out = None,
    workers: Annotated[
        int | None, typer.Option(help="Processes that search. By default up to one a core.")
    ] = None,
    assignments: GameSettings = None,
    allow_pickle: options.AllowPickle = False,
) -> None:
    """Play every pair of agents, and write the win rates, the ratings and a heat map."""
    from garage_lite.multiagent.agents.names import agents_named
    from garage_lite.multiagent.ranking.tournament import hold_tournament

    set_seed(seed)
    with _open_task(game, assignments, agents, allow_pickle) as task:
        players = agents_named(agents, task, allow_pickle=allow_pickle)
        how = {"seed": seed, "n_workers": workers, "random_moves": random_moves}
        standings, folder = hold_tournament(task, players, episodes, out, show_progress=True, **how)
    standings = [row._replace(agent=one_line(row.agent)) for row in standings]
    width = max(len("Agent"), *(len(row.agent) for row in standings))
    print(f"{'Agent':{width}}  Nash rating  Nash share     Elo  Win rate")
    for name, rating, share, elo, winrate in standings:
        print(f"{name:{width}}  {rating:11.3f}  {share:10.3f}  {elo:6.0f}  {winrate:8.3f}")
    print(f"The results are in {folder}")


@app.command()
def versus(
    agent: Annotated[str, typer.Argument(help=_AGENT_HELP)],
    game: GameName = None,
    seat: Annotated[int, typer.Option(min=0, help="Yours. Seat 0 moves first.")] = 0,
    seed: options.Seed = None,
    assignments: GameSettings = None,
    allow_pickle: options.AllowPickle = False,
) -> None:
    """Play a game against an agent, in the terminal."""
    from garage_lite.multiagent import HumanAgent
    from garage_lite.multiagent.agents.names import agents_named

    with _open_task(game, assignments, [agent], allow_pickle) as task:
        if seat >= task.num_agents:
            raise ConfigError(f"{task.name} has the seats 0 to {task.num_agents - 1}, not {seat}.")
        opponent = agents_named(agent, task, allow_pickle=allow_pickle)[-1]
        seated = [HumanAgent(task) if s == seat else opponent for s in range(task.num_agents)]
        trajectory = task.run_episode(seated, seed=seed)
        print(f"\n{task.env.describe(seat)}")
    verdict = {1.0: "You win", 0.0: "You lose"}.get(trajectory.scores[seat], "It is a draw")
    verdict = verdict if task.num_agents > 1 else "The game is over"
    print(f"{verdict}. Your return is {trajectory.returns[seat]:g}.")


@app.command()
def exploit(
    agent: Annotated[str, typer.Argument(help=_AGENT_HELP)],
    game: GameName = None,
    exact: Annotated[
        bool | None,
        typer.Option("--exact/--trained", help="By default exact wherever that is possible."),
    ] = None,
    algo: Annotated[
        str | None, typer.Option(help="What trains a response: as for selfplay, by default ppo.")
    ] = None,
    steps: Annotated[str | None, typer.Option(help="Moves that train it, such as 500k.")] = None,
    episodes: Annotated[
        int | None, typer.Option(min=2, help="Games that score it in each seat, by default 2,000.")
    ] = None,
    backend: options.Backend = None,
    config: Annotated[
        Path | None, typer.Option(help="A YAML, TOML or JSON file of its learner's settings.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Keep its run in this folder.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    assignments: GameSettings = None,
    allow_pickle: options.AllowPickle = False,
) -> None:
    """Measure what a best response gains against an agent: exactly, or else by training one."""
    from garage_lite.multiagent import compute_exploitability
    from garage_lite.multiagent.agents.names import agents_named

    how: Any = {"exact": exact, "algo": algo, "backend": backend, "out": out, "seed": seed}
    how.update(steps=steps and parse_value(steps), num_episodes=episodes, console=True)
    with (
        _open_task(game, assignments, [agent], allow_pickle) as task,
        reading_settings(config, None, algo) as settings,
    ):
        named = agents_named(agent, task, allow_pickle=allow_pickle)
        found = compute_exploitability(named, task, config=settings, **how)
    print("Seat  Its return  Best response        Gain" + "  Standard error" * (not found.is_exact))
    rows = zip(found.returns, found.response_returns, found.gains, found.gain_errors, strict=True)
    for seat, (own, best, gain, error) in enumerate(rows):
        row = f"{seat:4}  {own:z10.6f}  {best:z13.6f}  {gain:z10.6f}"
        print(row if found.is_exact else f"{row}  {error:14.6f}")
    if found.is_exact:
        print(f"The exploitability, which is the mean gain, is exactly {found.value:.6f}.")
    else:
        print(one_line(str(found.why_not_exact)))
        print(
            f"A trained response gains {found.value:.4f} in the mean, with a standard error of "
            f"{found.standard_error:.4f}. That is a lower bound: the exploitability may be higher."
        )


def _open_task(
    game: str | None, assignments: list[str] | None, agents: list[str], allow_pickle: bool
) -> "Task":
    from garage_lite.multiagent.games import openspiel
    from garage_lite.multiagent.selfplay.recipe import task_from
    from garage_lite.recipes.settings import Settings
    from garage_lite.recipes.trust import refuse_named_code

    stored = _stored_config(agents)
    if game not in (None, stored.get("game")):
        stored = {"game": game}
    if not isinstance(stored.get("game"), str):
        raise ConfigError("These agents do not name their game: pass one, as --game Connect4-v0.")
    given = parse_assignments(assignments or ())
    if not allow_pickle:
        named = {"game": None if game else stored["game"], "env_kwargs": stored.get("env_kwargs")}
        if stored["game"].startswith(openspiel.PREFIX) and not game:
            named["game"] = re.split("[(),=]", stored["game"])  # Each parameter counts by itself.
        refuse_named_code("The agents' run", [named[key] for key in named.keys() - given])
    settings = Settings(stored, given)
    task = task_from(settings)
    settings.refuse_unknown("for a game")
    return task


def _stored_config(agents: list[str]) -> dict[str, Any]:
    """That of the first self-play run that holds one of the agents."""
    from garage_lite.experiment.files.run_folder import RunFolder
    from garage_lite.multiagent.agents.names import split_budget

    for path in (split_budget(name)[0].absolute() for name in agents):
        for folder in (path, *path.parents[:2]) if path.exists() else ():
            if (folder / "config.json").is_file():
                config = RunFolder(folder).read_config()
                if "game" in config:
                    return config
    return {}
