"""Times Reverb on loopback. Runs under a separate Python, so imports nothing from rollpack.

    PYTHON reverb_peer.py ROWS.npz CAPACITY SECONDS

Prints messages a second as JSON, for two layouts: each row as a Reverb item, and each whole message
as an item. The second layout is faster, but its batches are not sampled row by row.
"""

import json
import multiprocessing
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import reverb
import tensorflow as tf


def _serve(capacities: dict[str, int], pipe: Any) -> None:
    tables = [
        reverb.Table(
            name,
            reverb.selectors.Uniform(),
            reverb.selectors.Fifo(),
            capacity,
            reverb.rate_limiters.MinSize(1),
        )
        for name, capacity in capacities.items()
    ]
    server = reverb.Server(tables)
    pipe.send(server.port)
    pipe.recv()


def _rate(call: Callable[[], object], seconds: float) -> float:
    call()
    start, calls = time.perf_counter(), 0
    while (took := time.perf_counter() - start) < seconds:
        call()
        calls += 1
    return calls / took


def _time(
    address: str, table: str, items: list[dict[str, Any]], seconds: float
) -> dict[str, float]:
    """Messages a second for inserts and for samples, where a message holds all of `items`."""
    with reverb.Client(address).trajectory_writer(num_keep_alive_refs=1) as writer:

        def insert() -> None:
            for item in items:
                writer.append(item)
                writer.create_item(table, 1.0, {name: writer.history[name][-1] for name in item})
            writer.flush(block_until_num_items=8 * len(items))

        inserts = _rate(insert, seconds)
    dataset = reverb.TrajectoryDataset(
        address,
        table,
        shapes={name: tf.TensorShape(value.shape) for name, value in items[0].items()},
        dtypes={name: tf.as_dtype(value.dtype) for name, value in items[0].items()},
        max_in_flight_samples_per_worker=4 * len(items),
    )
    batches = (
        (dataset.batch(len(items)) if len(items) > 1 else dataset).prefetch(4).as_numpy_iterator()
    )
    return {"insert": inserts, "sample": _rate(lambda: next(batches), seconds)}


def main() -> None:
    rows, capacity, seconds = dict(np.load(sys.argv[1])), int(sys.argv[2]), float(sys.argv[3])
    count = len(next(iter(rows.values())))
    ours, theirs = multiprocessing.Pipe()
    capacities = {"rows": capacity, "messages": capacity // count}
    multiprocessing.get_context("spawn").Process(
        target=_serve, args=(capacities, theirs), daemon=True
    ).start()
    address = f"127.0.0.1:{ours.recv()}"
    single = [{name: array[i] for name, array in rows.items()} for i in range(count)]
    print(
        json.dumps(
            {
                "rows": _time(address, "rows", single, seconds),
                "messages": _time(address, "messages", [rows], seconds),
            }
        )
    )


if __name__ == "__main__":
    main()
