"""The main commands. Each imports what it needs when it runs, so that `--help` is quick."""

import io
import json
import os
import sys
import warnings
from typing import TYPE_CHECKING, Annotated

import typer

import garage_lite
from garage_lite.cli import bench, checking, games, tools
from garage_lite.cli.options import (
    Algo,
    AllowPickle,
    Assignments,
    Backend,
    Best,
    Config,
    Env,
    EnvKwargs,
    EnvWrappers,
    EpisodeSeed,
    OtherEnv,
    Out,
    Resume,
    RunPath,
    Seed,
    Steps,
    Stochastic,
    algo_and_env_if_any,
    report,
)
from garage_lite.cli.values import parse_option, reading_settings
from garage_lite.core import GarageLiteError, signals

if TYPE_CHECKING:
    from garage_lite.recipes.scoring import RunScores

app = typer.Typer(
    help="Train, resume, evaluate and rank reinforcement-learning agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(checking.app)
app.add_typer(tools.app)
app.add_typer(bench.app)
app.add_typer(games.app)


@app.command()
def train(
    algo: Algo = None,
    env: Env = None,
    backend: Backend = None,
    steps: Steps = None,
    seed: Seed = None,
    out: Out = None,
    assignments: Assignments = None,
    config: Config = None,
    resume: Resume = False,
) -> None:
    """Train an algorithm with the preset for an env."""
    with reading_settings(config, assignments, algo) as settings:
        algo, env = algo_and_env_if_any(algo, env, settings)
        runner = garage_lite.train(
            algo,
            env,
            backend=backend,
            steps=parse_option(steps),
            seed=seed,
            out=out,
            config=settings,
            resume=resume,
        )
        report(runner)


@app.command()
def resume(
    run: RunPath,
    steps: Steps = None,
    backend: Backend = None,
    device: Annotated[
        str | None, typer.Option(help="The device to continue on: cpu, cuda or cuda:N.")
    ] = None,
    batch_size: Annotated[
        str | None, typer.Option(help="The steps of each epoch from now on.")
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(help="Where an offline run's dataset has moved to.")
    ] = None,
) -> None:
    """Continue a run to its planned end, or to a new total of steps."""
    runner = garage_lite.resume(
        run,
        steps=parse_option(steps),
        batch_size=parse_option(batch_size),
        backend=backend,
        device=device,
        dataset=dataset,
    )
    report(runner)


@app.command("eval")
def evaluate(
    run: RunPath,
    episodes: Annotated[int, typer.Option(min=1, help="How many episodes to play.")] = 20,
    env: OtherEnv = None,
    env_kwargs: EnvKwargs = None,
    env_wrappers: EnvWrappers = None,
    seed: EpisodeSeed = 0,
    stochastic: Stochastic = False,
    best: Best = False,
    backend: Annotated[
        str | None,
        typer.Option(help="What the policy runs on: torch, tf or np. By default np, if it can."),
    ] = None,
    allow_pickle: AllowPickle = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the scores as one JSON object.")
    ] = False,
) -> None:
    """Play episodes with a run's policy, and print its mean return."""
    from garage_lite.recipes.scoring import evaluate_run

    scores = evaluate_run(
        run,
        episodes,
        env=env,
        env_kwargs=env_kwargs,
        env_wrappers=env_wrappers,
        deterministic=not stochastic,
        seed=seed,
        best=best,
        backend=backend,
        allow_pickle=allow_pickle,
    )
    if as_json:
        print(json.dumps(_scores_as_json(scores, episodes)))
    else:
        _print_scores(scores, episodes)


def _scores_as_json(scores: "RunScores", episodes: int) -> dict[str, object]:
    returns, success_rate, by_task, by_agent = scores
    summary: dict[str, object] = {
        "episodes": episodes,
        "mean_return": returns.mean(),
        "std_return": returns.std(),
        "min_return": returns.min(),
        "max_return": returns.max(),
        "success_rate": success_rate,
    }
    if by_task:
        keys = "mean_return", "success_rate", "episodes"
        summary["tasks"] = {k: dict(zip(keys, v, strict=True)) for k, v in by_task.items()}
    if by_agent:
        summary["agents"] = {name: {"mean_return": value} for name, value in by_agent.items()}
    return {**summary, "returns": returns.tolist()}


def _print_scores(scores: "RunScores", episodes: int) -> None:
    from garage_lite.core.task_scores import mean_over_tasks

    returns, success_rate, by_task, by_agent = scores
    decimals = 3 if abs(returns).max() < 10 else 1
    print(
        f"Mean return {returns.mean():.{decimals}f} over {episodes} episodes "
        f"(std {returns.std():.{decimals}f}, {returns.min():g} to {returns.max():g})"
    )
    if success_rate is not None:
        print(f"Success rate {success_rate:.2f}")
    rows = [*by_task.items(), ("Mean over tasks", mean_over_tasks(by_task))] if by_task else []
    for name, (value, rate, count) in rows:
        success = "" if success_rate is None else f", success rate {rate or 0:.2f}"
        print(f"{name}: mean return {value:.{decimals}f}{success}, over {count} episodes")
    for name, value in (by_agent or {}).items():
        print(f"{name}: mean return {value:.{decimals}f}")


def main() -> None:
    """Run the command. Errors that users can fix are printed as one message."""
    sys.path.append(os.getcwd())  # For names such as my_envs:make_maze.
    signals.outlast_sigusr1()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may have letters that the console lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app(prog_name="garage-lite")
    except GarageLiteError as error:
        print(f"Error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        raise SystemExit(1) from None
