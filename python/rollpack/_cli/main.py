"""Reads the command line."""

import sys
from pathlib import Path

from rollpack import _programs as programs
from rollpack._cli.actors import run_actors
from rollpack._cli.arguments import (
    Parser,
    count,
    dispatch,
    new_file,
    number,
    path_of,
    picture,
    write_json,
)
from rollpack._cli.bench import bench
from rollpack._cli.configs import find_config, resolve
from rollpack._cli.evaluate import evaluate
from rollpack._cli.launch import Launch, launch
from rollpack._cli.progress import describe_score
from rollpack._programs import FAILED, CommandError

_ADDRESS = "ipc://PATH or tcp://HOST:PORT; port 0 picks a free one, written to the folder's address"


def _launch(parser: Parser, arguments: list[str], with_actors: bool) -> None:
    parser.add_config("cartpole", "run.seed=1")
    parser.add_argument(
        "--out", metavar="RUN", type=path_of, help="the run folder (default: a new one under runs/)"
    )
    parser.add_argument("--resume", action="store_true", help="continue from RUN's checkpoint")
    parser.add_argument("--listen", metavar="ADDRESS", required=not with_actors, help=_ADDRESS)
    parser.add_security()
    launch(Launch(**vars(parser.parse_intermixed_args(arguments)), with_actors=with_actors))


def _train(parser: Parser, arguments: list[str]) -> None:
    """Run a learner and its actors on this machine."""
    _launch(parser, arguments, with_actors=True)


def _learner(parser: Parser, arguments: list[str]) -> None:
    """Run a learner, for actors that are started elsewhere."""
    _launch(parser, arguments, with_actors=False)


def _actor(parser: Parser, arguments: list[str]) -> None:
    """Run actors for a learner."""
    parser.add_argument("--connect", metavar="ADDRESS", required=True, help="the learner's address")
    parser.add_argument("--count", metavar="PROCESSES", type=count, default=1, help="default: 1")
    parser.add_argument(
        "--wait",
        metavar="SECONDS",
        type=number(0.1, 1e9),
        default=60,
        help="how long to wait for a learner to appear or come back (default: 60)",
    )
    parser.add_argument(
        "overrides", metavar="env.KEY=VALUE", nargs="*", default=[], help="changes to [env]"
    )
    parser.add_security()
    parsed = parser.parse_intermixed_args(arguments)
    run_actors(parsed.count, [parsed.connect, parsed.security, str(parsed.wait), *parsed.overrides])


def _serve(parser: Parser, arguments: list[str]) -> None:
    """Run a replay buffer alone, as a service."""
    parser.add_config("buffer", "buffer.capacity=1e5")
    parser.add_argument("--listen", metavar="ADDRESS", required=True, help=_ADDRESS)
    parser.add_argument(
        "--out",
        metavar="FOLDER",
        type=path_of,
        help="where it saves, and restores from (default: runs/serve-CONFIG)",
    )
    parser.add_security()
    parsed = parser.parse_intermixed_args(arguments)
    config = find_config(parsed.config)
    folder = parsed.out or Path("runs", f"serve-{config.stem}")
    programs.become(
        "serve", [str(config), str(folder), parsed.listen, parsed.security, *parsed.overrides]
    )


def _eval(parser: Parser, arguments: list[str]) -> None:
    """Score the newest policy of a run, which may be live."""
    parser.add_argument("run", metavar="RUN", help="a run folder, a policy file or a checkpoint")
    parser.add_argument(
        "overrides", metavar="KEY=VALUE", nargs="*", default=[], help="such as eval.episodes=1000"
    )
    parser.add_argument("--json", metavar="FILE", type=new_file, help="also write the result here")
    parsed = parser.parse_intermixed_args(arguments)
    if (result := evaluate(parsed.run, parsed.overrides)) is not None:
        print(f"{describe_score(result)}, after {result['steps']:,} steps")
        write_json(parsed.json, result)


def _plot(parser: Parser, arguments: list[str]) -> None:
    """Draw the learning curves and throughput of runs, which may be live."""
    parser.add_argument("runs", metavar="RUN", type=path_of, nargs="+", help="a run folder")
    parser.add_argument(
        "--out", metavar="FILE", type=picture, help="default: the first RUN's plot.png"
    )
    parsed = parser.parse_intermixed_args(arguments)
    from rollpack._cli.plot import plot_runs  # noqa: PLC0415 (takes a second)

    out = parsed.out or parsed.runs[0] / "plot.png"
    plot_runs(parsed.runs, out)
    print(out)


def _keygen(parser: Parser, arguments: list[str]) -> None:
    """Make keys for a server and its clients."""
    parser.add_argument("folder", metavar="DIR", type=path_of, help="what --keys will name")
    folder = parser.parse_args(arguments).folder
    programs.output_of("serve", ["--keygen", str(folder)])
    print(f"wrote the keys to {folder}; clients need only client.secret and server.public")


def _config(parser: Parser, arguments: list[str]) -> None:
    """Check a run's configuration, and print it with every key."""
    parser.add_config("cartpole", "run.seed=1")
    parsed = parser.parse_args(arguments)
    print(resolve(find_config(parsed.config), parsed.overrides).toml, end="")


_COMMANDS = {
    "train": _train,
    "learner": _learner,
    "actor": _actor,
    "serve": _serve,
    "eval": _eval,
    "plot": _plot,
    "keygen": _keygen,
    "config": _config,
    "bench": bench,
}


def main() -> int:
    """Returns the exit status: 0, 1 for a failure, or 2 for wrong usage or configuration."""
    try:
        dispatch(
            Parser("", "A reinforcement-learning experience pipeline."), sys.argv[1:], _COMMANDS
        )
    except (CommandError, MemoryError, OSError) as error:
        if isinstance(error, CommandError):
            programs.show_traceback(error)
        print(f"rollpack: {error}", file=sys.stderr)
        return error.status if isinstance(error, CommandError) else FAILED
    except KeyboardInterrupt:
        pass
    return 0
