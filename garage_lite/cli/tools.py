"""The commands for looking at runs and taking them elsewhere."""

import json
from pathlib import Path
from typing import Annotated

import typer

import garage_lite
from garage_lite.cli.options import (
    ENV_HELP,
    AllowPickle,
    Backend,
    Best,
    EnvKwargs,
    EnvWrappers,
    EpisodeSeed,
    OtherEnv,
    RunPath,
    Stochastic,
)
from garage_lite.cli.values import parse_kwargs, parse_wrappers
from garage_lite.recipes.config_files import parse_structure

app = typer.Typer()


@app.command()
def plot(
    runs: Annotated[list[Path], typer.Argument(help="Runs, folders of runs, or CSV logs.")],
    out: Annotated[Path, typer.Option(help="The .png, .svg or .pdf file to write.")] = Path(
        "curves.png"
    ),
    column: Annotated[
        list[str] | None,
        typer.Option(
            help="A logged column to draw. Repeat it for more. By default the return in "
            "training, or else in evaluation."
        ),
    ] = None,
    x: Annotated[
        str | None,
        typer.Option(
            "--x", help="The column for the x axis, such as TotalTime. By default the steps."
        ),
    ] = None,
) -> None:
    """Draw learning curves. Runs that differ only in their seeds share a line."""
    garage_lite.plot(runs, out, columns=column or None, x=x)
    print(f"Wrote {out}")


@app.command()
def play(
    run: RunPath,
    out: Annotated[
        Path | None,
        typer.Option(help="The .gif or .mp4 file to write. By default it opens a window."),
    ] = None,
    episodes: Annotated[int, typer.Option(min=1, help="How many episodes to play.")] = 1,
    max_steps: Annotated[
        int, typer.Option(min=1, help="Cut each episode off after this many steps.")
    ] = 2000,
    env: OtherEnv = None,
    env_kwargs: EnvKwargs = None,
    env_wrappers: EnvWrappers = None,
    seed: EpisodeSeed = 0,
    stochastic: Stochastic = False,
    best: Best = False,
    allow_pickle: AllowPickle = False,
    task: Annotated[
        str | None,
        typer.Option(
            help="The env's task, such as \"{'goal': [0.3, 0]}\". By default a meta-learning "
            "run plays its test tasks."
        ),
    ] = None,
    adapt: Annotated[bool, typer.Option(help="Let a meta-policy adapt to the task first.")] = True,
) -> None:
    """Watch a run's policy, or film it."""
    returns = garage_lite.play(
        run,
        out,
        env=env,
        env_kwargs=parse_kwargs(env_kwargs),
        env_wrappers=parse_wrappers(env_wrappers),
        n_episodes=episodes,
        max_steps=max_steps,
        deterministic=not stochastic,
        seed=seed,
        best=best,
        allow_pickle=allow_pickle,
        task=None if task is None else parse_structure(task),
        adapt=adapt,
    )
    summary = f"Returns: {', '.join(f'{value:.1f}' for value in returns)}"
    print(f"{summary}. Wrote {out}" if out else summary)


@app.command()
def record(
    run: RunPath,
    out: Annotated[Path, typer.Option(help="A new folder for the dataset.")],
    episodes: Annotated[int, typer.Option(min=1, help="How many episodes to record.")] = 100,
    random: Annotated[
        float, typer.Option(help="The share of episodes with random actions, from 0 to 1.")
    ] = 0.0,
    seed: EpisodeSeed = 0,
    deterministic: Annotated[
        bool,
        typer.Option(
            "--deterministic/--stochastic",
            help="Whether the policy acts deterministically, or samples its actions.",
        ),
    ] = False,
    env: OtherEnv = None,
    env_kwargs: EnvKwargs = None,
    env_wrappers: EnvWrappers = None,
    best: Best = False,
    allow_pickle: AllowPickle = False,
) -> None:
    """Write episodes of a run's policy as a Minari dataset."""
    dataset = garage_lite.record(
        run,
        out,
        episodes=episodes,
        random=random,
        seed=seed,
        deterministic=deterministic,
        env=env,
        env_kwargs=parse_kwargs(env_kwargs),
        env_wrappers=parse_wrappers(env_wrappers),
        best=best,
        allow_pickle=allow_pickle,
    )
    print(
        f"Wrote {dataset.n_episodes:,} episodes ({dataset.n_steps:,} steps, mean return "
        f"{dataset.returns.mean():.1f}) to {dataset.name}"
    )


@app.command()
def export(
    run: RunPath,
    out: Annotated[
        Path, typer.Option(help="The .onnx file to write, or a folder for a TensorFlow SavedModel.")
    ] = Path("policy.onnx"),
    best: Best = False,
    allow_pickle: AllowPickle = False,
) -> None:
    """Write a run's policy for programs that do not have garage_lite."""
    garage_lite.export(run, out, best=best, allow_pickle=allow_pickle)
    print(f"Wrote {out}")


@app.command("import")
def import_model(
    model: Annotated[
        Path, typer.Argument(help="The .zip of a PPO, A2C, DQN, DDPG, SAC or TD3 model.")
    ],
    env: Annotated[str, typer.Option(help=f"The env that it was trained on. {ENV_HELP}")],
    out: Annotated[Path, typer.Option(help="A new folder for the policy.")],
    env_kwargs: EnvKwargs = None,
    env_wrappers: EnvWrappers = None,
    vec_normalize: Annotated[
        str | None,
        typer.Option(
            help="The file from VecNormalize.save, or none if the model had no VecNormalize."
        ),
    ] = None,
    allow_pickle: Annotated[
        bool,
        typer.Option(
            "--allow-pickle", help="Allow opening the --vec-normalize file, which may run code."
        ),
    ] = False,
) -> None:
    """Turn a Stable-Baselines3 model into a policy that gives the same actions."""
    garage_lite.import_sb3(
        model,
        env,
        out,
        env_kwargs=env_kwargs,
        env_wrappers=env_wrappers,
        vec_normalize=False if vec_normalize in ("none", "None") else vec_normalize,
        allow_pickle=allow_pickle,
    )
    print(f"The policy is in {out}. Score it with: garage-lite eval {out}")


@app.command("list")
def list_things(
    algo: Annotated[str | None, typer.Argument(help="An algorithm whose settings to show.")] = None,
    env: Annotated[str | None, typer.Argument(help="The env whose preset to show.")] = None,
    backend: Backend = None,
    env_kwargs: EnvKwargs = None,
    env_wrappers: EnvWrappers = None,
) -> None:
    """List the algorithms and their presets, or the settings of one algorithm."""
    if algo is not None:
        settings = garage_lite.list_settings(
            algo,
            env,
            backend=backend,
            env_kwargs=parse_kwargs(env_kwargs),
            env_wrappers=parse_wrappers(env_wrappers),
        )
        for name, value in settings.items():
            print(f"{name}: {json.dumps(value)}")
        return
    for info in garage_lite.list_algorithms():
        print(f"{info.name:<10} {info.summary}")
        print(f"{'':<10} actions: {', '.join(info.action_spaces) or 'as it decides'}")
        print(f"{'':<10} presets: {', '.join(info.presets)}")
    print("\nFor the settings of one: garage-lite list ALGO [ENV]")
