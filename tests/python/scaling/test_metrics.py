"""--metrics, as Prometheus reads it."""

import re
import socket
import urllib.error
import urllib.request

import numpy as np
import pytest
import rollpack as rp
from conftest import children, wait_until
from prometheus_client.parser import text_string_to_metric_families


def url_of(process):
    return re.fullmatch(r"metrics at (\S+)\n", process.stdout.readline())[1]


def scrape(url):
    """The values by name and labels. Empty if nothing listens."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            text = reply.read().decode()
    except (urllib.error.URLError, ConnectionError):
        return {}
    samples = (one for family in text_string_to_metric_families(text) for one in family.samples)
    return {" ".join([one.name, *one.labels.values()]): one.value for one in samples}


def test_serve_offers_its_counts_until_it_is_killed(rollpack, run):
    keys = ("buffer.capacity=100", "serve.durable=true", "--metrics", "127.0.0.1:0")
    server, address = rollpack.start_listening("serve", "buffer", *keys, out=run)
    url = url_of(server)
    with rp.Client(address) as client:
        client.add({"n": np.arange(130)})
        client.sample(7)
        wait_until(lambda: scrape(url).get("rollpack_windows_sampled_total") == 7)
        found = scrape(url)
    assert found["rollpack_buffer_rows"] == 100
    assert found["rollpack_rows_added_total"] == 130
    assert found["rollpack_rows_dropped_total evicted"] == 30
    assert found["rollpack_clients"] == 1
    assert found["rollpack_queue_depth writes"] == 0
    for stage in ("writing", "sampling", "logging"):
        assert found[f"rollpack_stage_seconds_total {stage}"] > 0
    server.kill()
    wait_until(lambda: not scrape(url))


def test_a_learner_offers_its_ledger_lag_and_stages(rollpack, run):
    keys = ("run.steps=1e12", "--metrics", "0")
    learner, address = rollpack.start_listening("learner", "cartpole", *keys, out=run)
    url = url_of(learner)
    assert url.startswith("http://127.0.0.1:")
    rollpack.start("actor", "--connect", address)
    wait_until(lambda: scrape(url).get("rollpack_steps_trained_total"))
    found = scrape(url)
    assert found["rollpack_steps_received_total"] >= found["rollpack_steps_trained_total"]
    assert found["rollpack_steps_per_second"] > 0
    assert found["rollpack_steps_dropped_total lag"] == 0
    assert 0 <= found["rollpack_policy_lag"] <= 4
    assert found["rollpack_stage_seconds_total training"] > 0
    assert found["rollpack_actors"] == 1


def test_nothing_is_offered_by_default(rollpack, run):
    server, _ = rollpack.start_listening("serve", "buffer", out=run)
    assert children(server) == {}


@pytest.mark.parametrize("address", ["in use", "ipc://metrics", "70000"])
def test_an_address_that_cannot_be_used_is_refused(rollpack, run, address):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        given = taken.getsockname()[1] if address == "in use" else address
        command = ("serve", "buffer", "--listen", "tcp://127.0.0.1:0", "--out", run)
        said = rollpack(*command, "--metrics", given, status=2)
    assert "--metrics" in said
    assert address in said
    assert not run.exists()
