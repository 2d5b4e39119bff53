"""`rollpack bench`."""

import argparse
import os
from pathlib import Path

from rollpack._bench.embedding.benchmark import PARTS, Sizes, bench_embedding
from rollpack._bench.games import benchmark as games
from rollpack._bench.learning.scores import TASKS, bench_learning
from rollpack._bench.learning.times import bench_training
from rollpack._bench.pipeline.atari import bench_atari
from rollpack._bench.pipeline.benchmark import Setup, bench_pipeline
from rollpack._bench.pipeline.learner import bench_learner
from rollpack._bench.replay.benchmark import bench_replay
from rollpack._bench.replay.to_device import bench_replay_to_device
from rollpack._bench.scaling import benchmark as scaling
from rollpack._bench.service.benchmark import bench_service
from rollpack._bench.transfer.benchmark import bench_transfer
from rollpack._bench.transfer.fields import SYNTAX, parse_fields
from rollpack._bench.workloads import WORKLOADS
from rollpack._cli.arguments import (
    Parser,
    count,
    dispatch,
    new_file,
    number,
    path_of,
    picture,
    python,
    write_json,
)


def _parse_bench(parser: Parser, arguments: list[str]) -> argparse.Namespace:
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    parser.add_argument("--json", metavar="FILE", type=new_file, help="also write the figures here")
    return parser.parse_args(arguments)


def _add_device(parser: Parser) -> None:
    parser.add_argument("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")


def _add_seconds(parser: Parser) -> None:
    parser.add_argument(
        "--seconds", type=number(3, 1e5), default=15, help="of each run (default: 15)"
    )


def _bench_transfer(parser: Parser, arguments: list[str]) -> None:
    """Time per-field against packed transfers to a device."""
    _add_device(parser)
    parser.add_argument(
        "--fields",
        metavar="FIELD",
        nargs="+",
        default=["holdem"],
        help=f"holdem (default), control or atari; or your own, each as {SYNTAX}",
    )
    parser.add_argument(
        "--rows", type=count, nargs="+", default=[1, 8, 32, 256, 1024], help="batch sizes"
    )
    parser.add_argument(
        "--density", type=number(0, 1), default=0.05, help="the share of 1s in bits (default: 0.05)"
    )
    parser.add_argument("--plot", metavar="FILE", type=picture, help="draw the figures here")
    parsed = _parse_bench(parser, arguments)
    fields = parse_fields(parsed.fields)
    report = bench_transfer(parsed.device, fields, parsed.rows, parsed.density, parsed.quick)
    write_json(parsed.json, report)
    if parsed.plot:
        from rollpack._bench.transfer.plot import plot_transfers  # noqa: PLC0415 (takes a second)

        plot_transfers(report, parsed.plot)


def _bench_replay(parser: Parser, arguments: list[str]) -> None:
    """Time the replay buffer from Python, beside the peers that are installed."""
    parser.epilog = (
        "The peers are cpprb, TorchRL, Stable-Baselines3 and, without --device, Flashbax.\n"
        "A peer that fails is reported and skipped."
    )
    parser.add_argument(
        "--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="default: all"
    )
    parser.add_argument("--device", help="such as cuda: time batches all the way to tensors there")
    parsed = _parse_bench(parser, arguments)
    if parsed.device is None:
        report = bench_replay(parsed.workloads, parsed.quick)
    else:
        report = bench_replay_to_device(parsed.device, parsed.workloads, parsed.quick)
    write_json(parsed.json, report)


def _bench_embedding(parser: Parser, arguments: list[str]) -> None:
    """Measure the adapters, compression, a mapped store and Hindsight."""
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=list(PARTS), help="default: all"
    )
    parser.add_argument(
        "--games",
        nargs="+",
        default=["breakout"],
        help="Atari games to compress (default: breakout)",
    )
    parser.add_argument(
        "--mapped-gb",
        type=number(0.01, 1e6),
        default=2,
        help="the size of the mapped store, which goes in the current folder (default: 2)",
    )
    parsed = _parse_bench(parser, arguments)
    sizes = Sizes(parsed.quick, parsed.games, int(parsed.mapped_gb * 1e9))
    write_json(parsed.json, bench_embedding(parsed.parts, sizes))


def _bench_service(parser: Parser, arguments: list[str]) -> None:
    """Time a served buffer on loopback, beside bare ZeroMQ and Reverb."""
    parser.epilog = "A peer that fails is reported and skipped."
    parser.add_argument(
        "--reverb", metavar="PYTHON", type=python, help="a Python that has dm-reverb"
    )
    parsed = _parse_bench(parser, arguments)
    write_json(parsed.json, bench_service(parsed.reverb, parsed.quick))


def _bench_scaling(parser: Parser, arguments: list[str]) -> None:
    """Time the all-reduce, a crowd of actors, durable inserts and shards."""
    _add_device(parser)
    _add_seconds(parser)
    parser.add_argument(
        "--parts", nargs="+", choices=scaling.PARTS, default=scaling.PARTS, help="default: all"
    )
    parser.add_argument(
        "--folder", type=path_of, help="on the disk to log to (default: the temporary folder)"
    )
    parsed = _parse_bench(parser, arguments)
    seconds = 0.5 if parsed.quick else parsed.seconds
    report = scaling.bench_scaling(
        parsed.parts, parsed.device, seconds, parsed.folder, parsed.quick
    )
    write_json(parsed.json, report)


def _bench_pipeline(parser: Parser, arguments: list[str]) -> None:
    """Time whole runs as they grow, and beside other libraries."""
    parser.epilog = "A peer that fails is reported and skipped."
    actors = max(1, len(os.sched_getaffinity(0)) // 2)
    _add_device(parser)
    _add_seconds(parser)
    parser.add_argument("--batch-size", type=count, default=2048, help="default: 2048")
    for flag, sizes, meaning in [
        ("--actors", [actors, 2 * actors, 10 * actors], "processes; the other runs use the first"),
        ("--envs", [512, 32, 2048], "environments in an actor; the other runs use the first"),
        ("--floats", [4, 64, 1024], "sizes of a padded observation, from 4"),
    ]:
        parser.add_argument(
            flag, metavar="N", type=count, nargs="+", default=sizes, help=f"{meaning}: {sizes}"
        )
    for flag, meaning in [
        ("--sample-factory", "sample-factory: compare on Gymnasium's CartPole"),
        ("--stable-baselines3", "stable-baselines3: compare on Gymnasium's CartPole"),
        ("--jax", "jax: compare on the built-in CartPole, on the CPU, at two fixed sizes"),
        ("--rltools", "rltools and scipy-openblas32: as --jax, and compiles with $CXX or c++"),
    ]:
        parser.add_argument(
            flag, metavar="PYTHON", type=python, help=f"a Python that has {meaning}"
        )
    parsed = _parse_bench(parser, arguments)
    if min(parsed.floats) < 4:
        parser.error("argument --floats: CartPole's observation has 4")
    sweeps = [
        sizes[: 1 if parsed.quick else None]
        for sizes in (parsed.actors, parsed.envs, parsed.floats)
    ]
    seconds = 3 if parsed.quick else parsed.seconds
    base = Setup(parsed.device, seconds, parsed.batch_size, parsed.actors[0], parsed.envs[0])
    peers = {
        "Sample Factory": parsed.sample_factory,
        "Stable-Baselines3": parsed.stable_baselines3,
        "JAX": parsed.jax,
        "RLtools": parsed.rltools,
    }
    pythons = {peer: path for peer, path in peers.items() if path}
    report = bench_pipeline(base, sweeps[0], sweeps[1], sweeps[2], pythons, parsed.quick)
    write_json(parsed.json, report)


def _bench_learner(parser: Parser, arguments: list[str]) -> None:
    """Time a training step beside eager LibTorch, and an actor's round trip."""
    _add_device(parser)
    parsed = _parse_bench(parser, arguments)
    write_json(parsed.json, bench_learner(parsed.device, 0 if parsed.quick else 1.5))


def _bench_atari(parser: Parser, arguments: list[str]) -> None:
    """Time the atari preset beside its emulators alone."""
    actors = max(1, len(os.sched_getaffinity(0)) * 3 // 4)
    _add_device(parser)
    _add_seconds(parser)
    parser.add_argument("--actors", type=count, default=actors, help=f"default: {actors}")
    parser.add_argument("--envs", type=count, default=8, help="games in an actor (default: 8)")
    parsed = _parse_bench(parser, arguments)
    if parsed.quick:
        report = bench_atari(parsed.device, 1, 2, 5, "learner.batch_size=16", "learner.rollout=8")
    else:
        report = bench_atari(parsed.device, parsed.actors, parsed.envs, parsed.seconds)
    write_json(parsed.json, report)


def _bench_learning(parser: Parser, arguments: list[str]) -> None:
    """Train standard tasks, and compare their scores with targets."""
    parser.epilog = "The tasks need rollpack[mujoco], and simple-spread needs mpe2."
    parser.add_argument(
        "--tasks",
        metavar="TASK",
        nargs="+",
        choices=TASKS,
        default=list(TASKS),
        help=f"default: {' '.join(TASKS)}",
    )
    parser.add_argument("--seeds", type=count, default=3, help="default: 3")
    parser.add_argument(
        "--out",
        metavar="FOLDER",
        type=path_of,
        default=Path("runs/learning"),
        help="holds the runs, which a later call reuses (default: runs/learning)",
    )
    parser.add_argument("--plot", metavar="FILE", type=picture, help="also draw the curves here")
    parsed = _parse_bench(parser, arguments)
    folder = parsed.out / "quick" if parsed.quick else parsed.out
    write_json(
        parsed.json, bench_learning(parsed.tasks, parsed.seeds, folder, parsed.plot, parsed.quick)
    )


def _bench_training(parser: Parser, arguments: list[str]) -> None:
    """Time your own network beside built-in layers, and PPO and SAC beside a peer."""
    _add_device(parser)
    _add_seconds(parser)
    parser.add_argument(
        "--stable-baselines3",
        metavar="PYTHON",
        type=python,
        help="a Python that has stable-baselines3 and MuJoCo: compare on the CPU",
    )
    parsed = _parse_bench(parser, arguments)
    seconds = 3 if parsed.quick else parsed.seconds
    write_json(
        parsed.json, bench_training(parsed.device, seconds, parsed.stable_baselines3, parsed.quick)
    )


def _bench_games(parser: Parser, arguments: list[str]) -> None:
    """Time hold'em beside OpenSpiel, and tree search beside mctx if that is installed."""
    _add_device(parser)
    _add_seconds(parser)
    parser.add_argument(
        "--parts", nargs="+", choices=games.PARTS, default=list(games.PARTS), help="default: all"
    )
    parsed = _parse_bench(parser, arguments)
    seconds = 3 if parsed.quick else parsed.seconds
    write_json(parsed.json, games.bench_games(parsed.parts, parsed.device, seconds, parsed.quick))


def bench(parser: Parser, arguments: list[str]) -> None:
    """Measure this machine."""
    commands = {
        "transfer": _bench_transfer,
        "replay": _bench_replay,
        "embedding": _bench_embedding,
        "service": _bench_service,
        "scaling": _bench_scaling,
        "pipeline": _bench_pipeline,
        "learner": _bench_learner,
        "atari": _bench_atari,
        "learning": _bench_learning,
        "training": _bench_training,
        "games": _bench_games,
    }
    dispatch(parser, arguments, commands)
