"""The commands for games."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from garage_lite.cli import options
from garage_lite.cli.values import parse_assignments, parse_option, reading_settings
from garage_lite.core import ConfigError, set_seed
from garage_lite.core.text import one_line

if TYPE_CHECKING:
    from garage_lite.multiagent import Task

app = typer.Typer()

_AGENT_HELP = (
    "An agent is random, always:ACTION, mcts:BUDGET, or the PATH[:BUDGET] of a run or an agent. "
    "BUDGET is how much it searches for each move, such as 100."
)
GameName = Annotated[
    str | None,
    typer.Option(help="The game, such as Connect4-v0. By default that of the first run named."),
]
GameSeed = Annotated[int, typer.Option(min=0, help="The random seed.")]
GameSettings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="Change a setting of the game, such as env_kwargs or frame_stack.",
    ),
]


@app.command()
def selfplay(
    game: Annotated[str | None, typer.Argument(help="The game, such as Connect4-v0.")] = None,
    algo: Annotated[
        str | None,
        typer.Option(
            help="The algorithm that learns: ppo (the default), any other on- or off-policy one, "
            "or exit for Expert Iteration."
        ),
    ] = None,
    scheme: Annotated[
        str | None,
        typer.Option(
            help="How opponents are chosen: naive (the default), delta-uniform, "
            "delta-limit-uniform or psro."
        ),
    ] = None,
    opponent: Annotated[
        str | None, typer.Option(help=f"Train against this fixed agent instead. {_AGENT_HELP}")
    ] = None,
    backend: options.Backend = None,
    steps: Annotated[
        str | None, typer.Option(help="The total of all players' moves to train for, such as 100k.")
    ] = None,
    seed: options.Seed = None,
    out: options.Out = None,
    assignments: options.Assignments = None,
    config: options.Config = None,
    resume: options.Resume = False,
) -> None:
    """Train an agent in a game, against itself or a fixed opponent."""
    from garage_lite.multiagent import train_self_play

    with reading_settings(config, assignments, algo) as settings:
        runner = train_self_play(
            game,
            algo,
            scheme,
            opponent=opponent,
            backend=backend,
            steps=parse_option(steps),
            seed=seed,
            out=out,
            config=settings,
            resume=resume,
        )
        options.report(runner)


@app.command()
def tournament(
    agents: Annotated[
        list[str],
        typer.Argument(
            help=f"The agents to rank. {_AGENT_HELP} For every archived agent of a run, pass "
            "RUN/population."
        ),
    ],
    game: GameName = None,
    episodes: Annotated[int, typer.Option(min=1, help="How many games each pair plays.")] = 100,
    random_moves: Annotated[
        int,
        typer.Option(
            min=0, help="How many of each player's first moves are random, so that games differ."
        ),
    ] = 0,
    seed: GameSeed = 0,
    out: options.Out = None,
    workers: Annotated[
        int | None,
        typer.Option(help="How many processes run tree searches. By default up to one per core."),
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
        standings, folder = hold_tournament(
            task,
            players,
            episodes,
            out,
            show_progress=True,
            seed=seed,
            n_workers=workers,
            random_moves=random_moves,
        )
    standings = [row._replace(agent=one_line(row.agent)) for row in standings]
    width = max(len("Agent"), *(len(row.agent) for row in standings))
    print(f"{'Agent':{width}}  Nash rating  Nash share     Elo  Win rate")
    for name, rating, share, elo, winrate in standings:
        print(f"{name:{width}}  {rating:11.3f}  {share:10.3f}  {elo:6.0f}  {winrate:8.3f}")
    print(f"The results are in {folder}")


@app.command()
def versus(
    agent: Annotated[str, typer.Argument(help=f"Your opponent. {_AGENT_HELP}")],
    game: GameName = None,
    seat: Annotated[
        int, typer.Option(min=0, help="Your seat in the game. Seat 0 moves first.")
    ] = 0,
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
    agent: Annotated[str, typer.Argument(help=f"The agent to measure. {_AGENT_HELP}")],
    game: GameName = None,
    exact: Annotated[
        bool | None,
        typer.Option(
            "--exact/--trained",
            help="Compute the best response, or train one. By default exact, if possible.",
        ),
    ] = None,
    algo: Annotated[
        str | None, typer.Option(help="The algorithm that trains the response, by default ppo.")
    ] = None,
    steps: Annotated[
        str | None, typer.Option(help="How many moves the response trains for, such as 500k.")
    ] = None,
    episodes: Annotated[
        int | None,
        typer.Option(
            min=2, help="How many games score the response in each seat, by default 2,000."
        ),
    ] = None,
    backend: options.Backend = None,
    config: Annotated[
        Path | None,
        typer.Option(help="A YAML, TOML or JSON file of settings for training the response."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Keep the response's run in this folder.")
    ] = None,
    seed: GameSeed = 0,
    assignments: GameSettings = None,
    allow_pickle: options.AllowPickle = False,
) -> None:
    """Measure what a best response gains against an agent: exactly, or else by training one."""
    from garage_lite.multiagent import compute_exploitability
    from garage_lite.multiagent.agents.names import agents_named

    with (
        _open_task(game, assignments, [agent], allow_pickle) as task,
        reading_settings(config, None, algo) as settings,
    ):
        named = agents_named(agent, task, allow_pickle=allow_pickle)
        found = compute_exploitability(
            named,
            task,
            exact=exact,
            algo=algo,
            steps=parse_option(steps),
            num_episodes=episodes,
            backend=backend,
            config=settings,
            out=out,
            seed=seed,
            console=True,
        )
    header = "Seat  Its return  Best response        Gain"
    print(header if found.is_exact else f"{header}  Standard error")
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
    """The game that `--game` names, or else the one that the agents were trained in."""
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
            # Check each of the game's parameters as a text of its own.
            named["game"] = re.split("[(),=]", stored["game"])
        refuse_named_code("The agents' run", [named[key] for key in named.keys() - given])
    settings = Settings(stored, given)
    task = task_from(settings)
    settings.refuse_unknown("for a game")
    return task


def _stored_config(agents: list[str]) -> dict[str, Any]:
    """The config of the first self-play run that holds one of the agents."""
    from garage_lite.experiment.files.run_folder import RunFolder
    from garage_lite.multiagent.agents.names import split_budget

    for path in (split_budget(name)[0].absolute() for name in agents):
        for folder in (path, *path.parents[:2]) if path.exists() else ():
            if (folder / "config.json").is_file():
                config = RunFolder(folder).read_config()
                if "game" in config:
                    return config
    return {}
