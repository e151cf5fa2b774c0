"""Each command imports what it needs when it runs, so that `--help` is quick."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

import recbandit
from recbandit_tuning.conditions import CONDITIONS, DEFAULT_SEEDS

app = typer.Typer(
    help="Bandit experiments on recommendation data. Start with: recbandit sweep demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _option(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar)


def _argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help)


Json = Annotated[bool, _option("Print JSON.", "--json")]
Settings = Annotated[
    list[str] | None, _option("Set a value. Repeatable.", "--set", metavar="KEY=VALUE")
]
Built = Annotated[str, _argument("DIR", "A built environment, a dataset's folder or its name.")]
Served = Annotated[str, _argument("POLICY_DIR", "A saved policy, or a sweep for its winner.")]


def _assignments(settings: list[str] | None, *arguments: str) -> dict[str, Any]:
    from recbandit_tuning.sweep.document import parse_assignments

    values = parse_assignments(settings or [])
    for name in values.keys() & set(arguments):
        raise recbandit.InputError(f"--set {name}: that is an argument of the command")
    return values


@contextmanager
def _users_code() -> Iterator[None]:
    """Keep what a policy prints out of the results, and do not let it end the command quietly."""
    results = os.dup(1)
    os.dup2(2, 1)  # For compiled code, and for programs that the policy starts.
    try:
        with redirect_stdout(sys.stderr):
            yield
    except SystemExit as error:
        from recbandit_envs.core.errors import cause_of

        raise recbandit.InputError(f"the policy stopped: {cause_of(error)}") from None
    finally:
        os.dup2(results, 1)
        os.close(results)


@app.command()
def sweep(
    spec: Annotated[str, _argument("SPEC", "A YAML file, or a built-in name such as demo.")],
    out: Annotated[
        str | None, _option("A folder or s3:// address for results.", metavar="DIR")
    ] = None,
    settings: Settings = None,
    dry_run: Annotated[bool, _option("List what would run.", "--dry-run")] = False,
) -> None:
    """Run a spec's trials and rank them. Run it again to resume or extend."""
    from recbandit.cli import show_sweep

    if dry_run:
        from recbandit.sweeps import prepare

        with _users_code():
            planned = prepare(spec, out, _assignments(settings))
        show_sweep.plan(*planned)
        return
    with _users_code():
        result = recbandit.sweep(spec, out, _assignments(settings))
    show_sweep.sweep(result)
    raise typer.Exit(1 if result.errors else 0)


@app.command()
def init(
    name: Annotated[str, _argument("NAME", "demo, new-users, or paper-movielens, -imdb or -its.")],
) -> None:
    """Copy a built-in spec here to edit."""
    from recbandit.spec_files import copy_built_in

    copy = copy_built_in(name)
    print(f"Wrote {copy}. Run it with: recbandit sweep {copy}")


@app.command()
def build(
    source: Annotated[str, _argument("SOURCE", "A folder, a file, or a name such as ml-1m.")],
    out: Annotated[str, _option("Where to save it.", metavar="DIR")],
    format: Annotated[
        str | None,
        _option("movielens, imdb, netflix, lastfm, msd, table, log, features or labels."),
    ] = None,
    settings: Settings = None,
) -> None:
    """Make an environment from data."""
    from recbandit.cli import show
    from recbandit_envs.core.home import output_location
    from recbandit_envs.world.environment import ENVIRONMENT_FOLDER

    ENVIRONMENT_FOLDER.check_free(output_location(out))
    flags = {"format": format} if format else {}
    options = _assignments(settings, "source", *flags) | flags
    environment = recbandit.build(source, **options)
    environment.save(out)
    show.overview(environment)
    print(f"Saved in {output_location(out)}")


@app.command()
def inspect(
    folder: Built,
    as_json: Json = False,
    plot: Annotated[
        str | None, _option("Draw the ratings to a PNG or PDF.", metavar="FILE")
    ] = None,
) -> None:
    """Describe an environment, and say how real its reward is."""
    from recbandit.cli import show

    environment = recbandit.build(folder)
    if plot:
        show.plot_ratings(environment, plot)
    if as_json:
        print(json.dumps(environment.describe(), indent=2, ensure_ascii=False))
    else:
        show.overview(environment)
        show.details(environment)


def _with_conditions(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each condition of a run, in place of its `**conditions`."""
    *own, _ = signature(command).parameters.values()
    options = [
        Parameter(
            name,
            Parameter.POSITIONAL_OR_KEYWORD,
            default=None if name == "steps" else about.default,  # That depends on the evidence.
            annotation=Annotated[int | None, _option(about.help)],
        )
        for name, about in CONDITIONS.items()
    ]
    required = [parameter for parameter in own if parameter.default is Parameter.empty]
    parameters = [*required, *options, *own[len(required) :]]
    vars(command)["__signature__"] = signature(command).replace(parameters=parameters)
    return command


@app.command()
@_with_conditions
def run(
    folder: Built,
    policy: Annotated[str, _option("A policy's name, or module:Class.", metavar="NAME")],
    seeds: Annotated[int, _option("How many runs.")] = DEFAULT_SEEDS,
    settings: Settings = None,
    save: Annotated[str | None, _option("Keep the last seed's policy.", metavar="DIR")] = None,
    overwrite: Annotated[
        bool, _option("Let --save replace a policy that has real feedback.", "--overwrite")
    ] = False,
    log: Annotated[
        str | None, _option("Write the last seed's choices as Parquet or CSV.", metavar="FILE")
    ] = None,
    as_json: Json = False,
    **conditions: int,
) -> None:
    """Run one configuration in this process."""
    from recbandit.cli import show
    from recbandit.serving.lineage import Lineage
    from recbandit_envs.core.home import output_location
    from recbandit_tuning.artifacts.policy_folder import POLICY_FOLDER

    if overwrite and not save:
        raise recbandit.InputError("--overwrite is for the folder that --save names")
    if save:  # Said before the run, which may be long.
        POLICY_FOLDER.check_free(
            output_location(save), None if overwrite else Lineage().check_replaces
        )
    options: dict[str, Any] = {"seeds": seeds, "log_file": log, **conditions}
    parameters = _assignments(settings, "environment", "policy", *options)
    with _users_code():
        result = recbandit.run(folder, policy, **options, **parameters)
    if as_json:
        print(json.dumps(result.to_dict(), indent=2, ensure_ascii=False))
    else:
        show.run(result)
    if save:
        with _users_code():
            result.trained.save(save, overwrite=overwrite)


@app.command()
def policies() -> None:
    """List the policies with their parameters and defaults."""
    from recbandit.cli import show

    show.policies()


@app.command()
def report(folder: Annotated[str, _argument("DIR", "A sweep's folder.")]) -> None:
    """Rebuild a sweep's report, and bring MLflow up to date."""
    from recbandit.cli import show_sweep

    result = recbandit.report(folder)
    show_sweep.sweep(result)
    raise typer.Exit(1 if result.tracking_error else 0)


@app.command()
def ui(port: Annotated[int, _option("The port on localhost.")] = 5000) -> None:
    """Serve the MLflow UI on the store that sweeps use."""
    from recbandit.tracking.server import serve_ui

    serve_ui(port)


@app.command()
def recommend(
    folder: Served,
    user: Annotated[list[str] | None, _option("A known user. Repeatable.", metavar="ID")] = None,
    history: Annotated[str | None, _option("Rows of item, rating[, user].", metavar="FILE")] = None,
    contexts: Annotated[str | None, _option("A column for each feature.", metavar="FILE")] = None,
    top: Annotated[int, _option("Arms for each user.", metavar="K")] = 10,
    exclude: Annotated[
        list[str] | None, _option("An item to leave out. Repeatable.", metavar="ID")
    ] = None,
    available: Annotated[
        str | None, _option("A list of the only items to give.", metavar="FILE")
    ] = None,
    explore: Annotated[
        bool, _option("Draw each slate, with exact propensities.", "--explore")
    ] = False,
    log: Annotated[
        str | None, _option("Add what is served to a CSV or Parquet log.", metavar="FILE")
    ] = None,
    settings: Annotated[
        list[str] | None,
        _option(
            "floor or seed; how to read a file, such as encoding.", "--set", metavar="KEY=VALUE"
        ),
    ] = None,
    as_json: Json = False,
    as_csv: Annotated[bool, _option("Print CSV.", "--csv")] = False,
) -> None:
    """Print a trained policy's best items for some users, or a draw that explores."""
    from recbandit.cli import show

    if as_json and as_csv:
        raise recbandit.InputError("give one of --json and --csv")
    options = {
        "top": top,
        "exclude": exclude,
        "available": available,
        "explore": explore,
        "log": log,
    }
    more = _assignments(settings, "user", "history", "contexts", *options)
    with _users_code():
        trained = recbandit.load_policy(folder)
        found = trained.recommendations(user or None, history, contexts, **options, **more)
    show.recommendations(found, "json" if as_json else "csv" if as_csv else "table")


@app.command()
def learn(
    folder: Served,
    feedback: Annotated[
        str | None, _argument("[FEEDBACK]", "A decision log, or rows of item, reward and user.")
    ] = None,
    items: Annotated[
        str | None, _option("New items, or the whole catalogue as it is now.", metavar="FILE")
    ] = None,
    retire: Annotated[
        list[str] | None, _option("An item to stop showing. Repeatable.", metavar="ID")
    ] = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Teach a saved policy from real feedback, and save it again. Nothing counts twice."""
    from recbandit.cli import show

    options = _assignments(settings, "feedback", "items", "retire")
    with _users_code():
        trained = recbandit.load_policy(folder)
        learnt = trained.learn(feedback, items=items, retire=retire or None, **options)
        if learnt.rows or items or retire:
            trained.save()
    if as_json:
        print(json.dumps(learnt._asdict(), indent=2))
    else:
        show.learnt(learnt)
