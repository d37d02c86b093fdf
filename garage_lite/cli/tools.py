"""The commands for looking at runs and taking them elsewhere."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import garage_lite
from garage_lite.cli.options import (
    ENV_HELP,
    AllowPickle,
    Backend,
    Best,
    EnvKwargs,
    EnvWrappers,
    OtherEnv,
    RunPath,
    Stochastic,
)
from garage_lite.recipes.config_files import parse_structure

app = typer.Typer()


@app.command()
def plot(
    runs: Annotated[list[Path], typer.Argument(help="Runs, folders of runs, or CSV logs.")],
    out: Annotated[Path, typer.Option(help="A .png, .svg or .pdf file.")] = Path("curves.png"),
    column: Annotated[
        list[str] | None,
        typer.Option(
            help="Any logged column. By default the return in training, or else in evaluation."
        ),
    ] = None,
    x: Annotated[
        str | None, typer.Option("--x", help="Such as TotalTime. By default the run's steps.")
    ] = None,
) -> None:
    """Draw learning curves, with seeds grouped."""
    garage_lite.plot(runs, out, columns=column or None, x=x)
    print(f"Wrote {out}")


@app.command()
def play(
    run: RunPath,
    out: Annotated[Path | None, typer.Option(help="A .gif or .mp4. By default a window.")] = None,
    episodes: Annotated[int, typer.Option(min=1)] = 1,
    max_steps: Annotated[int, typer.Option(min=1, help="In each episode.")] = 2000,
    env: OtherEnv = None,
    env_kwargs: EnvKwargs = None,
    env_wrappers: EnvWrappers = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    stochastic: Stochastic = False,
    best: Best = False,
    allow_pickle: AllowPickle = False,
    task: Annotated[
        str | None,
        typer.Option(help="Such as \"{'goal': [0.3, 0]}\". By default a meta-run's test tasks."),
    ] = None,
    adapt: Annotated[bool, typer.Option(help="Let a meta-policy adapt to the task first.")] = True,
) -> None:
    """Watch a run's policy, or film it."""
    options: Any = {"env": env, "n_episodes": episodes, "max_steps": max_steps, "seed": seed}
    options.update(deterministic=not stochastic, best=best, allow_pickle=allow_pickle)
    options.update(env_kwargs=env_kwargs, env_wrappers=env_wrappers)
    options.update(task=task and parse_structure(task), adapt=adapt)
    returns = garage_lite.play(run, out, **options)
    print(
        f"Returns: {', '.join(f'{value:.1f}' for value in returns)}" + f". Wrote {out}" * bool(out)
    )


@app.command()
def record(
    run: RunPath,
    out: Annotated[Path, typer.Option(help="A new folder for the dataset.")],
    episodes: Annotated[int, typer.Option(min=1)] = 100,
    random: Annotated[
        float, typer.Option(help="The share of episodes with random actions, from 0 to 1.")
    ] = 0.0,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    deterministic: Annotated[
        bool, typer.Option("--deterministic/--stochastic", help="How the policy acts.")
    ] = False,
    env: OtherEnv = None,
    env_kwargs: EnvKwargs = None,
    env_wrappers: EnvWrappers = None,
    best: Best = False,
    allow_pickle: AllowPickle = False,
) -> None:
    """Write episodes of a run's policy as a Minari dataset."""
    options: Any = {"episodes": episodes, "random": random, "seed": seed, "env": env}
    options.update(deterministic=deterministic, best=best, allow_pickle=allow_pickle)
    options.update(env_kwargs=env_kwargs, env_wrappers=env_wrappers)
    dataset = garage_lite.record(run, out, **options)
    print(
        f"Wrote {dataset.n_episodes:,} episodes ({dataset.n_steps:,} steps, mean return "
        f"{dataset.returns.mean():.1f}) to {dataset.name}"
    )


@app.command()
def export(
    run: RunPath,
    out: Annotated[
        Path, typer.Option(help="A .onnx file, or a folder for a TensorFlow SavedModel.")
    ] = Path("policy.onnx"),
    best: Best = False,
    allow_pickle: AllowPickle = False,
) -> None:
    """Write a run's policy for programs that do not have garage_lite."""
    garage_lite.export(run, out, best=best, allow_pickle=allow_pickle)
    print(f"Wrote {out}")


@app.command("import")
def import_model(
    model: Annotated[Path, typer.Argument(help="A .zip of PPO, A2C, DQN, DDPG, SAC or TD3.")],
    env: Annotated[str, typer.Option(help=f"What it was trained on. {ENV_HELP}")],
    out: Annotated[Path, typer.Option(help="A new folder for the policy.")],
    env_kwargs: EnvKwargs = None,
    env_wrappers: EnvWrappers = None,
    vec_normalize: Annotated[
        str | None, typer.Option(help="The file from VecNormalize.save, or none.")
    ] = None,
    allow_pickle: Annotated[
        bool, typer.Option("--allow-pickle", help="Open that file, which may run code.")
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
    algo: Annotated[str | None, typer.Argument(help="Show this one's settings.")] = None,
    env: Annotated[str | None, typer.Argument(help="With the preset for this env.")] = None,
    backend: Backend = None,
    env_kwargs: EnvKwargs = None,
    env_wrappers: EnvWrappers = None,
) -> None:
    """Show the algorithms and their presets, or one's settings with their defaults."""
    if algo is not None:
        options: Any = {"env_kwargs": env_kwargs, "env_wrappers": env_wrappers}
        for name, value in garage_lite.list_settings(algo, env, backend=backend, **options).items():
            print(f"{name}: {json.dumps(value)}")
        return
    for info in garage_lite.list_algorithms():
        print(f"{info.name:<10} {info.summary}")
        print(f"{'':<10} actions: {', '.join(info.action_spaces) or 'as it decides'}")
        print(f"{'':<10} presets: {', '.join(info.presets)}")
    print("\nFor the settings of one: garage-lite list ALGO [ENV]")
