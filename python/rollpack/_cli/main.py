"""Reads the command line."""

import argparse
import contextlib
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from rollpack._bench.fields import SYNTAX, parse_fields
from rollpack._bench.replay import bench_replay
from rollpack._bench.replay_to_device import bench_replay_to_device
from rollpack._bench.transfer import bench_transfer
from rollpack._bench.workloads import WORKLOADS
from rollpack._cli.actors import run_actors
from rollpack._cli.evaluate import evaluate
from rollpack._cli.launch import Launch, launch
from rollpack._cli.programs import FAILED, CommandError
from rollpack._cli.progress import describe_score


class _Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(
            prog=f"rollpack {command}".strip(),
            description=description,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    def error(self, message: str) -> NoReturn:
        raise CommandError(f"{message}; see {self.prog} --help")

    def add_insecure(self) -> None:
        self.add_argument(
            "--insecure",
            action="store_true",
            help="allow an address beyond loopback, with no encryption or authentication",
        )


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 to 2^31, got {text!r}")
    return int(text)


def _path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()


def _launch(parser: _Parser, arguments: list[str], with_actors: bool) -> None:
    parser.add_argument(
        "config", metavar="CONFIG", help="a TOML file, or a preset such as cartpole"
    )
    parser.add_argument(
        "overrides", metavar="KEY=VALUE", nargs="*", default=[], help="such as run.seed=1"
    )
    parser.add_argument(
        "--out", metavar="RUN", type=_path, help="the run folder (default: a new one under runs/)"
    )
    parser.add_argument("--resume", action="store_true", help="continue from RUN's checkpoint")
    parser.add_argument(
        "--listen",
        metavar="ADDRESS",
        required=not with_actors,
        help="ipc://PATH or tcp://HOST:PORT; port 0 picks a free one, written to RUN/address",
    )
    parser.add_insecure()
    launch(Launch(**vars(parser.parse_intermixed_args(arguments)), with_actors=with_actors))


def _train(parser: _Parser, arguments: list[str]) -> None:
    """Run a learner and its actors on this machine."""
    _launch(parser, arguments, with_actors=True)


def _learner(parser: _Parser, arguments: list[str]) -> None:
    """Run a learner, for actors that are started elsewhere."""
    _launch(parser, arguments, with_actors=False)


def _actor(parser: _Parser, arguments: list[str]) -> None:
    """Run actors for a learner."""
    parser.add_argument("--connect", metavar="ADDRESS", required=True, help="the learner's address")
    parser.add_argument("--count", metavar="PROCESSES", type=_count, default=1, help="default: 1")
    parser.add_argument(
        "overrides", metavar="env.KEY=VALUE", nargs="*", default=[], help="changes to [env]"
    )
    parser.add_insecure()
    parsed = parser.parse_intermixed_args(arguments)
    run_actors(parsed.connect, parsed.count, parsed.overrides, parsed.insecure)


def _eval(parser: _Parser, arguments: list[str]) -> None:
    """Score the newest policy of a run, which may be live."""
    parser.add_argument("run", metavar="RUN", help="a run folder, a policy file or a checkpoint")
    parser.add_argument(
        "overrides", metavar="KEY=VALUE", nargs="*", default=[], help="such as eval.episodes=1000"
    )
    parser.add_argument("--json", metavar="FILE", type=_new_file, help="also write the result here")
    parsed = parser.parse_intermixed_args(arguments)
    if (result := evaluate(parsed.run, parsed.overrides)) is not None:
        print(f"{describe_score(result)}, after {result['steps']:,} steps")
        _write_json(parsed.json, result)


def _new_file(text: str) -> Path:
    path = _path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a file in an existing folder")
    return path


def _picture(text: str) -> Path:
    if Path(text).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise argparse.ArgumentTypeError(f"{text!r} does not end in .png, .svg or .pdf")
    return _new_file(text)


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, got {text!r}")


def _parse_bench(parser: _Parser, arguments: list[str]) -> argparse.Namespace:
    parser.add_argument("--quick", action="store_true", help="tiny stores, to check that it runs")
    parser.add_argument(
        "--json", metavar="FILE", type=_new_file, help="also write the figures here"
    )
    return parser.parse_args(arguments)


def _write_json(path: Path | None, report: object) -> None:
    if path:
        path.write_text(json.dumps(report, indent=2) + "\n")


def _bench_transfer(parser: _Parser, arguments: list[str]) -> None:
    """Time per-field against packed transfers to a device."""
    parser.add_argument("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")
    parser.add_argument(
        "--fields",
        metavar="FIELD",
        nargs="+",
        default=["holdem"],
        help=f"holdem (default), control or atari; or your own, each as {SYNTAX}",
    )
    parser.add_argument(
        "--rows", type=_count, nargs="+", default=[1, 8, 32, 256, 1024], help="batch sizes"
    )
    parser.add_argument(
        "--density", type=_share, default=0.05, help="the share of 1s in bits (default: 0.05)"
    )
    parser.add_argument("--plot", metavar="FILE", type=_picture, help="draw the figures here")
    parsed = _parse_bench(parser, arguments)
    fields = parse_fields(parsed.fields)
    report = bench_transfer(parsed.device, fields, parsed.rows, parsed.density, parsed.quick)
    _write_json(parsed.json, report)
    if parsed.plot:
        from rollpack._bench.transfer_plot import plot_transfers  # noqa: PLC0415 (takes a second)

        plot_transfers(report, parsed.plot)


def _bench_replay(parser: _Parser, arguments: list[str]) -> None:
    """Time the replay buffer from Python, beside the peers that are installed."""
    parser.add_argument(
        "--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="default: all"
    )
    parser.add_argument("--device", help="such as cuda: time batches all the way to tensors there")
    parsed = _parse_bench(parser, arguments)
    if parsed.device is None:
        report = bench_replay(parsed.workloads, parsed.quick)
    else:
        report = bench_replay_to_device(parsed.device, parsed.workloads, parsed.quick)
    _write_json(parsed.json, report)


_Command = Callable[[_Parser, list[str]], None]


def _dispatch(parser: _Parser, arguments: list[str], commands: dict[str, _Command]) -> None:
    # argparse's own subcommands cannot mix flags with KEY=VALUE arguments.
    parser.add_argument("command", metavar="COMMAND", choices=commands, help="one of those below")
    parser.epilog = "\n".join(f"  {name:10}{run.__doc__}" for name, run in commands.items())
    name = parser.parse_args(arguments[:1]).command
    path = " ".join([*parser.prog.split()[1:], name])
    commands[name](_Parser(path, commands[name].__doc__), arguments[1:])


def _bench(parser: _Parser, arguments: list[str]) -> None:
    """Measure this machine."""
    _dispatch(parser, arguments, {"transfer": _bench_transfer, "replay": _bench_replay})


def main() -> int:
    """Returns the exit status: 0, 1 for a failure, or 2 for wrong usage or configuration."""
    try:
        _dispatch(
            _Parser("", "A reinforcement-learning experience pipeline."),
            sys.argv[1:],
            {"train": _train, "learner": _learner, "actor": _actor, "eval": _eval, "bench": _bench},
        )
    except (CommandError, MemoryError, OSError) as error:
        print(f"rollpack: {error}", file=sys.stderr)
        return error.status if isinstance(error, CommandError) else FAILED
    except KeyboardInterrupt:
        pass
    return 0
