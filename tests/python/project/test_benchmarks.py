import json
import os

import pytest
from rollpack._bench.failures import Failures
from rollpack._bench.pipeline import benchmark, native_peers
from rollpack._bench.pipeline.runs import final_return, steady_figures
from rollpack._bench.pipeline.training import FOUR_PASSES
from rollpack._bench.transfer.verdict import verdict

# A cpprb that stores nothing, and runs a statement in each sample.
FAKE_CPPRB = """
import os
print("a peer may print")
class ReplayBuffer:
    def __init__(self, capacity, spec): pass
    def add(self, **rows): pass
    def sample(self, size):
        {}
        return dict(indexes=None)
    def update_priorities(self, indexes, priorities): pass
PrioritizedReplayBuffer = ReplayBuffer
"""


@pytest.fixture
def fake_packages(tmp_path, monkeypatch):
    """Takes modules' sources by name, and puts the modules ahead of any that are installed."""
    folder = tmp_path / "packages"
    folder.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)

    def install(**sources):
        for name, source in sources.items():
            (folder / f"{name}.py").write_text(source)

    return install


def fake_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def prints(**figures):
    return f"echo '{json.dumps(figures)}'"


@pytest.fixture
def fake_runs(monkeypatch):
    """Makes rollpack's runs instant, at 600 steps a second with one actor and 300 with two."""

    def timed_run(preset, seconds, *overrides, **_):
        rate = 600 if "actors.count=1" in overrides else 300
        return {"device": "cpu", "steps_per_second": rate, "final_return": 500}

    for module in (benchmark, native_peers):
        monkeypatch.setattr(module, "timed_run", timed_run)


def test_the_replay_benchmark_fills_every_cell(rollpack, tmp_path):
    output = rollpack("bench", "replay", "--quick", "--json", "replay.json")
    report = json.loads((tmp_path / "replay.json").read_text())
    assert len(report["cells"]) == 15
    assert all(cell["times"]["rollpack"]["us"] > 0 for cell in report["cells"])
    assert "sequences of 16" in output
    copied = [cell for cell in report["cells"] if "memcpy" in cell]
    assert [cell["memcpy"]["bytes"] for cell in copied] == [32 * 56_461, 512 * 56_461] * 2
    for cell in copied:
        assert f" {cell['memcpy']['us'] / cell['times']['rollpack']['us']:.0%}\n" in output


@pytest.mark.parametrize(
    ("in_sample", "said"),
    [
        ("raise ValueError('no\\nrows')", "ValueError: no rows"),
        ("os.kill(os.getpid(), 9)", "signal 9"),
    ],
)
def test_the_replay_benchmark_skips_broken_peers(
    rollpack, tmp_path, fake_packages, in_sample, said
):
    fake_packages(
        cpprb=FAKE_CPPRB.format(in_sample),
        flashbax="import sys; sys.exit('needs a newer jax')",
        torch="raise ImportError('undefined symbol')",
        torchrl="",
        gymnasium="raise ImportError('too old')",
        stable_baselines3="",
    )
    output = rollpack("bench", "replay", "--quick", "--workloads", "control", "--json", "r.json")
    report = json.loads((tmp_path / "r.json").read_text())
    failed = report["failed_peers"]
    assert said in failed["cpprb"]
    assert failed["flashbax"] == "needs a newer jax"
    assert failed["torchrl"] == "ImportError: undefined symbol"
    for peer, error in failed.items():
        assert output.count(f"Skipping {peer}, which failed: {error}\n") == 1
    timed = [set(cell["times"]) for cell in report["cells"]]
    assert timed == [{"rollpack", "cpprb"}] + [{"rollpack"}] * 4


def test_a_working_peer_is_timed_beside_broken_ones(rollpack, tmp_path, fake_packages):
    broken = dict.fromkeys(["flashbax", "gymnasium", "torch", "torchrl"], "1 / 0")
    fake_packages(cpprb=FAKE_CPPRB.format("pass"), **broken)
    output = rollpack("bench", "replay", "--quick", "--workloads", "control", "--json", "r.json")
    report = json.loads((tmp_path / "r.json").read_text())
    assert "cpprb" not in report["failed_peers"]
    assert report["failed_peers"]["torchrl"] == "ZeroDivisionError: division by zero"
    for cell in report["cells"]:
        assert f" {cell['times']['cpprb']['us'] / cell['times']['rollpack']['us']:.1f}x" in output


def test_the_replay_benchmark_reaches_a_device(rollpack, tmp_path, device):
    output = rollpack(
        *("bench", "replay", "--quick", "--workloads", "control"),
        *("--device", device, "--json", "r.json"),
    )
    report = json.loads((tmp_path / "r.json").read_text())
    assert len(report["cells"]) == 4
    assert {"rollpack", "rollpack resident", "by hand"} <= set(report["cells"][0]["times"])
    assert report["adds_ms"]["add"] > 0
    assert ("nothing crossed a link" in output) == (device == "cpu")


def test_the_transfer_benchmark_times_the_users_fields(rollpack, tmp_path, device):
    output = rollpack(
        *("bench", "transfer", "--quick", "--device", device, "--rows", 8, 1, 8),
        *("--fields", "$é:uint8:2x100:stack", "mask:bool:9:bits", "r:float32", "--json", "t.json"),
    )
    report = json.loads((tmp_path / "t.json").read_text())
    assert report["fields"] == {"$é": "uint8[2, 100]", "mask": "bool[9]", "r": "float32[]"}
    assert [batch["rows"] for batch in report["batches"]] == [1, 8]
    for batch in report["batches"]:
        assert {"born_packed", "packed_bits", "sparse_indices"} <= set(batch["uploads"])
        assert ("link_share" in batch["from_store"]["staged"]) == (device != "cpu")
    assert output.endswith("\n".join(report["verdict"]) + "\n")
    assert ("nothing crossed a link" in output) == (device == "cpu")


@pytest.mark.parametrize("preset", ["holdem", "control", "atari"])
def test_each_preset_is_plotted(rollpack, tmp_path, preset):
    rollpack("bench", "transfer", "--quick", "--fields", preset, "--rows", 2, "--plot", "a b.png")
    assert (tmp_path / "a b.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--fields", "poker"], "expected one of control, holdem, atari"),
        (["--fields", "x:float33:4"], "float33"),
        (["--fields", "x:uint8:0"], '"x"'),
        (["--fields", "x:uint8:stack"], "needs a shape"),
        (["--fields", "x:int8", "x:int8"], "named twice"),
        (["--density", "nan"], "from 0 to 1"),
        (["--rows", "9" * 30], "--rows"),
        (["--plot", "plot.txt"], ".png"),
        (["--json", "absent/t.json"], "existing folder"),
    ],
)
def test_a_wrong_argument_of_the_transfer_benchmark_is_named(rollpack, arguments, said):
    assert said in rollpack("bench", "transfer", *arguments, status=2)


def test_the_verdict_says_where_packing_does_not_pay():
    def times(**us):
        return {name: {"median_us": value, "p90_us": 1.3 * value} for name, value in us.items()}

    batches = [
        {
            "rows": rows,
            "uploads": times(per_field_pinned=90, batch_call=theirs, born_packed=10),
            "from_store": {},
            "replies": {},
        }
        for rows, theirs in [(1, 30), (8, 20), (32, 12), (256, 10.5), (1024, 5)]
    ]
    overlap = {"rows": 8, **times(compute_alone=10, copy_then_train=21, overlapped=10.5)}
    assert verdict({"crossed_a_link": True, "batches": batches, "overlap": overlap}) == [
        "Being born packed, against the best per-field way: pays at 1 to 8 rows (2.00-3.00x); "
        "does not pay at 32 to 256 rows (1.05-1.20x); loses at 1,024 rows (0.50x).",
        "Overlap, against copy-then-train: pays at 8 rows (2.00x). "
        "The step then takes 1.05 times its compute alone.",
    ]


def test_the_service_benchmark_times_both_ways_beside_bare_zeromq(rollpack, tmp_path):
    assert "of zeromq" in rollpack("bench", "service", "--quick", "--json", "out.json")
    results = json.loads((tmp_path / "out.json").read_text())["results"]
    assert [result["call"] for result in results] == ["insert", "sample"] * 3
    assert all(min(result["mb_per_s"].values()) > 0 for result in results)


def test_the_service_benchmark_skips_broken_peers(rollpack, tmp_path, fake_packages):
    fake_packages(zmq="raise ImportError('no libzmq')")
    reverb = fake_program(tmp_path / "python", "exit 1")
    output = rollpack("bench", "service", "--quick", "--reverb", reverb, "--json", "out.json")
    report = json.loads((tmp_path / "out.json").read_text())
    assert set(report["failed_peers"]) == {"zeromq", "zeromq_no_copy", "Reverb"}
    assert "Skipping zeromq, which failed: ImportError: no libzmq" in output
    assert [list(result["mb_per_s"]) for result in report["results"]] == [["rollpack"]] * 6


def test_native_peers_take_turns_in_their_fastest_setups(tmp_path, monkeypatch, fake_runs, capsys):
    log = tmp_path / "log"
    jax = fake_program(
        tmp_path / "jax",
        f"echo jax >> {log}\n"
        f'if [ "$PJRT_NPROC" = 1 ]; then {prints(steps_per_second=200, final_return=480)}\n'
        f"else {prints(steps_per_second=100, final_return=9)}; fi",
    )
    # Its three trials and three rounds, for each workload in turn.
    rates = tmp_path / "rates"
    rates.write_text("1\n2\n1\n900\n400\n100\n" * 2)
    compiled = fake_program(
        tmp_path / "compiled",
        f"echo rltools >> {log}; rate=$(head -1 {rates}); sed -i 1d {rates}\n"
        """echo '{"steps_per_second": '$rate', "final_return": 490}'""",
    )
    compiler = f'while [ "$1" != -o ]; do shift; done; cp {compiled} "$2"'
    monkeypatch.setenv("CXX", str(fake_program(tmp_path / "c++", compiler)))
    rltools = fake_program(tmp_path / "rltools", prints(folder=str(tmp_path)))

    report = native_peers.compare_native({"JAX": jax, "RLtools": rltools}, 3, False, Failures())
    assert list(report) == ["one pass", "four passes"]
    for entry in report.values():
        assert {
            library: (result["setup"], result["steps_per_second"], result["final_return"])
            for library, result in entry["libraries"].items()
        } == {
            "rollpack": ("1 actor", 600, 500),
            "JAX": ("1 thread", 200, 480),
            "RLtools": ("OpenBLAS, 2 threads", 400, 490),
        }
        assert entry["gain"] == 1.5
    assert log.read_text().split()[-6:] == ["jax", "rltools"] * 3
    assert capsys.readouterr().out.count(" 1.50x") == 2


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("echo 'ImportError: no jaxlib' >&2; exit 1", "ImportError: no jaxlib"),
        ("kill -KILL $$", "signal 9"),
        ("echo hello", "it printed 'hello'"),
    ],
)
def test_the_pipeline_benchmark_skips_broken_peers(
    tmp_path, monkeypatch, fake_runs, capsys, script, said, quick
):
    monkeypatch.setattr(benchmark, "_sweep", lambda *_: [])
    broken = fake_program(tmp_path / "broken", script)
    working = fake_program(tmp_path / "working", prints(steps_per_second=200))
    pythons = {
        "Sample Factory": broken,
        "Stable-Baselines3": working,
        "JAX": broken,
        "RLtools": broken,
    }
    setup = benchmark.Setup("cpu", 3, 2048, 1, 512)
    report = benchmark.bench_pipeline(setup, [1], [512], [4], pythons, quick)
    output = capsys.readouterr().out
    assert list(report["failed_peers"]) == ["Sample Factory", "JAX", "RLtools"]
    for peer, error in report["failed_peers"].items():
        assert said in error
        assert output.count(f"Skipping {peer}, which failed: {error}") == 1
    assert list(report["peers"]["vector"]) == ["rollpack", "Stable-Baselines3"]
    assert " 3.0x" in output
    assert report["native_peers"]["one pass"]["gain"] is None


def test_a_peer_with_one_broken_setup_keeps_its_others(tmp_path, fake_runs):
    script = 'case "$XLA_FLAGS" in *ynn*) echo unknown flag >&2; exit 1;; esac\n'
    jax = fake_program(tmp_path / "jax", script + prints(steps_per_second=200, final_return=480))
    failures = Failures()
    report = native_peers.compare_native({"JAX": jax}, 3, False, failures)
    assert failures.errors == {"JAX (1 thread, Eigen)": "unknown flag"}
    assert report["four passes"]["gain"] == 3


def test_a_failed_compilation_is_reported_by_its_first_error(tmp_path, monkeypatch, fake_runs):
    script = "echo 'a.h:1: error: no cpu_mux.h' >&2; echo 'compilation terminated.' >&2; exit 1"
    monkeypatch.setenv("CXX", str(fake_program(tmp_path / "c++", script)))
    rltools = fake_program(tmp_path / "rltools", prints(folder=str(tmp_path)))
    failures = Failures()
    native_peers.compare_native({"RLtools": rltools}, 3, True, failures)
    assert failures.errors == {"RLtools": "compiling: a.h:1: error: no cpu_mux.h"}


def test_the_peers_settings_do_not_depend_on_the_preset(rollpack):
    def resolved(*changes):
        return rollpack("config", "cartpole", *changes, *FOUR_PASSES.overrides(actors=2))

    assert resolved("learner.epochs=9", "model.hidden=[8]", "ppo.clip=0.3") == resolved()
    assert "envs = 32\n" in resolved()


def test_the_final_return_covers_the_last_hundred_episodes():
    lines = [(900, 20), (90, 500), (0, None), (10, 400)]
    assert final_return([{"episodes": n, "episode_return": mean} for n, mean in lines]) == 490


def test_the_pipeline_benchmark_trains_on_native_and_padded_rows(rollpack, tmp_path, device):
    output = rollpack(
        *("bench", "pipeline", "--quick", "--device", device),
        *("--envs", 64, "--floats", 9, "--json", "out.json"),
    )
    runs = json.loads((tmp_path / "out.json").read_text())["runs"]
    assert [(run["env"], run["floats"]) for run in runs] == [("native", 4), ("Gymnasium", 9)]
    for run in runs:
        assert f"{run['steps_per_second']:,.0f}" in output
        assert run["learner_us_per_step"] > 0
        stages = run["ns_per_step"]
        assert min(stages[stage] for stage in ("training", "inference", "socket", "actors")) > 0
        in_learner = sum(stages.values()) - stages["actors"]
        assert in_learner == pytest.approx(1000 * run["learner_us_per_step"], rel=0.2)
        assert run["limit"] in output
        assert 0 < run["inference_p50_us"] <= run["inference_p99_us"]


def test_the_pipelines_figures_leave_the_warm_up_out():
    def line(seconds, steps, cpu_seconds, p50, episode_return):
        return {
            **{"seconds": seconds, "steps": steps, "cpu_seconds": cpu_seconds, "lag": p50 / 10},
            "episode_return": episode_return,
            "inference_us": {"p50": p50, "p99": 3 * p50},
            "ledger": {"dropped": {"lag": steps // 100}},
        }

    lines = [(1, 0, 4, 900, None), (2, 100, 5, 800, 20), (3, 1100, 6, 10, 475), (6, 4100, 7, 30, 9)]
    assert steady_figures([line(*each) for each in lines], target=475) == {
        "steps_per_second": 1000,
        "learner_us_per_step": 500,
        "inference_p50_us": 20,
        "inference_p99_us": 60,
        "lag": 2,
        "dropped_for_lag": 41,
        "seconds_to_target": 3,
    }


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--floats", "3"], "has 4"),
        (["--sample-factory", "absent/python"], "not a program"),
        (["--device", "gpu7"], "gpu7"),
    ],
)
def test_a_wrong_argument_of_the_pipeline_benchmark_is_named(rollpack, arguments, said):
    assert said in rollpack("bench", "pipeline", *arguments, status=2)


def test_the_learner_benchmark_times_steps_and_round_trips(rollpack, tmp_path, device):
    output = rollpack("bench", "learner", "--quick", "--device", device, "--json", "out.json")
    report = json.loads((tmp_path / "out.json").read_text())
    assert report.pop("device").startswith(device)
    steps = {"step", "eager_step", "small_step", "small_eager_step"}
    assert set(report) == {*steps, "round_trip_idle", "round_trip_training"}
    for times in report.values():
        assert 0 < times["p50_us"] <= times["p99_us"]
        assert f"{times['p50_us']:,.0f}" in output


def test_the_atari_benchmark_gives_a_share_of_the_emulators_speed(rollpack, tmp_path):
    output = rollpack("bench", "atari", "--quick", "--json", "out.json")
    report = json.loads((tmp_path / "out.json").read_text())
    share = report["run"]["steps_per_second"] / report["alone_steps_per_second"]
    assert share > 0
    assert f" {share:.0%}" in output


def test_the_learning_benchmark_scores_seeds_and_draws_them(rollpack, tmp_path):
    tasks = ("--tasks", "cartpole-lstm", "hopper-ppo")
    rollpack(
        "bench",
        "learning",
        "--quick",
        *tasks,
        "--seeds",
        "2",
        "--plot",
        "c.png",
        "--json",
        "r.json",
    )
    report = json.loads((tmp_path / "r.json").read_text())
    assert all(1 < task["median"] == sum(task["scores"]) / 2 for task in report.values())
    assert len(report) == 2
    assert (tmp_path / "c.png").stat().st_size > 5000


def test_the_embedding_benchmark_measures_each_part(rollpack, tmp_path):
    parts = ("sb3", "torchrl", "compress", "mapped", "hindsight")
    rollpack("bench", "embedding", "--quick", "--parts", *parts, "--json", "r.json")
    report = json.loads((tmp_path / "r.json").read_text())
    assert all(
        report[part][key]["seconds"][0] > 0 for part in parts[:2] for key in ("rollpack", "own")
    )
    assert report["compress"]["breakout"]["compressed"]["rows"] == 400
    assert (report["mapped"]["bytes"], report["mapped"]["wrong_rows"]) == (4 << 20, 0)
    assert 0 <= report["hindsight"]["with"][0] <= 1


def test_the_training_benchmark_compares_three_kinds_of_network(rollpack, tmp_path):
    rollpack("bench", "training", "--quick", "--device", "cpu", "--json", "r.json")
    rates = json.loads((tmp_path / "r.json").read_text())["steps_per_second"]
    assert set(rates) == {"own", "libtorch", "fused"}
    assert min(rates.values()) > 0
