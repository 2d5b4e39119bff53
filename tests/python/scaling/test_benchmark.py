import json


def test_the_benchmark_measures_each_part(rollpack, tmp_path):
    said = rollpack("bench", "scaling", "--quick", "--device", "cpu", "--json", "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert 0 < report["all_reduce"]["all_reduce_ms"] < report["all_reduce"]["update_ms"]
    assert [one["actors"] for one in report["actors"] if one["us_per_step"] > 0] == [2, 4]
    assert all(report["durable"][0][name] > 0 for name in ("plain", "durable", "disk"))
    assert [one["call"] for one in report["shards"]] == ["add", "add by stream", "sample"]
    assert "of disk" in said
