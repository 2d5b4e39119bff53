"""Reads the command line."""

import sys
from pathlib import Path

from rollpack._cli.arguments import (
    Parser,
    count,
    dispatch,
    new_file,
    number,
    path_of,
    picture,
    video,
    write_json,
)
from rollpack._cli.doctor import doctor
from rollpack._cli.evaluate import OPPONENTS, can_render, evaluate, record_video
from rollpack._cli.export import export
from rollpack._cli.play import play
from rollpack._run import programs
from rollpack._run.actors import run_actors
from rollpack._run.configs import find_config, resolve
from rollpack._run.exporter import start_exporter
from rollpack._run.launch import Launch, launch
from rollpack._run.programs import FAILED, CommandError
from rollpack._run.progress import describe_score, say
from rollpack._version import __version__

_ADDRESS = "ipc://PATH or tcp://HOST:PORT; port 0 picks a free one, written to the folder's address"


def _launch(parser: Parser, arguments: list[str], with_actors: bool) -> None:
    parser.add_config("cartpole", "run.seed=1", unless="with --resume, the default is RUN's own")
    parser.add_argument(
        "--out", metavar="RUN", type=path_of, help="the run folder (default: a new one under runs/)"
    )
    parser.add_argument("--resume", action="store_true", help="continue from RUN's checkpoint")
    parser.add_argument("--listen", metavar="ADDRESS", required=not with_actors, help=_ADDRESS)
    parser.add_security()
    parser.add_metrics()
    parsed = parser.parse_intermixed_args(arguments)
    if parsed.resume and "=" in (parsed.config or "") and not Path(parsed.config).is_file():
        parsed.config, parsed.overrides = None, [parsed.config, *parsed.overrides]
    if parsed.config is None and not parsed.resume:
        parser.error("the following arguments are required: CONFIG")
    launch(Launch(**vars(parsed), with_actors=with_actors))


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
    parser.add_metrics()
    parsed = parser.parse_intermixed_args(arguments)
    config = find_config(parsed.config)
    folder = parsed.out or Path("runs", f"serve-{config.stem}")
    if parsed.metrics:
        say(f"metrics at {start_exporter(parsed.metrics, folder)}")
    programs.exec_program(
        "serve", [str(config), str(folder), parsed.listen, parsed.security, *parsed.overrides]
    )


def _eval(parser: Parser, arguments: list[str]) -> None:
    """Score the newest policy of a run, which may be live."""
    parser.add_saved_policy()
    parser.add_overrides("eval.episodes=1000")
    parser.add_argument("--json", metavar="FILE", type=new_file, help="also write the result here")
    parser.add_argument("--video", metavar="FILE", type=video, help="also film one episode")
    parser.add_argument(
        "--against",
        metavar="OPPONENT",
        default="",
        help=f"play a duplicate match against another run, or one of {', '.join(OPPONENTS)}",
    )
    parsed = parser.parse_intermixed_args(arguments)
    if parsed.video:
        programs.require("--video", "video", "imageio", "imageio_ffmpeg")
    if (result := evaluate(parsed.run, parsed.overrides, parsed.against)) is None:
        return
    print(f"{describe_score(result, with_interval=True)}, after {result['steps']:,} steps")
    write_json(parsed.json, result)
    if parsed.video:
        if not can_render(result["env_name"]):
            raise CommandError(f"--video: {result['env_name']} has no picture")
        record_video(parsed.run, parsed.overrides, result["env_name"], parsed.video)


def _plot(parser: Parser, arguments: list[str]) -> None:
    """Draw the learning curves and throughput of runs, which may be live."""
    parser.add_argument("runs", metavar="RUN", type=path_of, nargs="+", help="a run folder")
    parser.add_argument(
        "--out", metavar="FILE", type=picture, help="default: the first RUN's plot.png"
    )
    parser.add_argument(
        "--metric",
        metavar="NAME",
        action="append",
        default=[],
        help="draw this key of metrics.jsonl, such as entropy or info.success; may be repeated",
    )
    parsed = parser.parse_intermixed_args(arguments)
    from rollpack._cli.plot import plot_runs  # noqa: PLC0415 (takes a second)

    out = parsed.out or parsed.runs[0] / "plot.png"
    for line in plot_runs(parsed.runs, parsed.metric, out):
        print(line)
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


def _bench(parser: Parser, arguments: list[str]) -> None:
    """Measure this machine."""
    from rollpack._cli.bench import bench  # noqa: PLC0415 (imports NumPy)

    bench(parser, arguments)


_COMMANDS = {
    "train": _train,
    "learner": _learner,
    "actor": _actor,
    "serve": _serve,
    "eval": _eval,
    "play": play,
    "export": export,
    "plot": _plot,
    "keygen": _keygen,
    "config": _config,
    "bench": _bench,
    "doctor": doctor,
}


def run_command() -> int:
    """Returns the exit status: 0, 1 for a failure, or 2 for wrong usage or configuration."""
    parser = Parser("", "A reinforcement-learning experience pipeline.")
    parser.add_argument("--version", action="version", version=f"rollpack {__version__}")
    try:
        dispatch(parser, sys.argv[1:], _COMMANDS)
    except (CommandError, MemoryError, OSError) as error:
        if isinstance(error, CommandError):
            programs.show_traceback(error)
        print(f"rollpack: {error}", file=sys.stderr)
        return error.status if isinstance(error, CommandError) else FAILED
    return 0
