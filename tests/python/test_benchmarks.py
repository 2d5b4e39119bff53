import json

import pytest
from rollpack._bench.runs import steady_figures
from rollpack._bench.verdict import verdict


def test_the_replay_benchmark_fills_every_cell(rollpack, tmp_path):
    output = rollpack("bench", "replay", "--quick", "--json", "replay.json")
    report = json.loads((tmp_path / "replay.json").read_text())
    assert len(report["cells"]) == 15
    assert all(cell["times"]["rollpack"]["us"] > 0 for cell in report["cells"])
    assert "sequences of 16" in output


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
    assert set(report) == {"step", "eager_step", "round_trip_idle", "round_trip_training"}
    for times in report.values():
        assert 0 < times["p50_us"] <= times["p99_us"]
        assert f"{times['p50_us']:,.0f}" in output


def test_the_atari_benchmark_gives_a_share_of_the_emulators_speed(rollpack, tmp_path):
    output = rollpack("bench", "atari", "--quick", "--json", "out.json")
    report = json.loads((tmp_path / "out.json").read_text())
    share = report["run"]["steps_per_second"] / report["alone_steps_per_second"]
    assert share > 0
    assert f" {share:.0%}" in output
