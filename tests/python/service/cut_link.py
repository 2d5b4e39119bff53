"""cut_link.py CUTS: adds numbered rows across a link that is cut and healed. Prints how many.

It must run in a network namespace of its own, and makes a second one for the server.
"""

import random
import subprocess
import sys
import threading
import time

import numpy as np
import rollpack

ADDRESS = "tcp://10.0.0.2:5555"


def shell(command):
    subprocess.run(command, shell=True, check=True)


def cut_and_heal():
    chance = random.Random(0)
    for turn in range(int(sys.argv[1])):
        time.sleep(chance.uniform(0.3, 0.8))
        shell("ip link set near down")
        time.sleep(chance.uniform(1.2, 2) if turn % 2 == 0 else 0.2)  # Past the timeout, or not.
        shell("ip link set near up")
        healed_at = sent
        while sent < healed_at + 1000:
            time.sleep(0.01)


serve = [
    sys.executable,
    "-m",
    "rollpack",
    "serve",
    "buffer",
    "buffer.sampler=fifo",
    "buffer.capacity=1e7",
]
serve += ["serve.timeout_seconds=0.8", "--listen", ADDRESS, "--keys", "keys", "--out", "saved"]
far_side = 'echo; read _; ip address add 10.0.0.2/24 dev far && ip link set far up && exec "$@"'
pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
with subprocess.Popen(["unshare", "--net", "sh", "-c", far_side, "sh", *serve], **pipes) as server:
    try:
        server.stdout.readline()
        shell(f"ip link add near type veth peer name far netns {server.pid}")
        shell("ip address add 10.0.0.1/24 dev near && ip link set near up")
        server.stdin.close()
        server.stdout.readline()
        sent, cutter = 0, threading.Thread(target=cut_and_heal, daemon=True)
        with rollpack.Client(ADDRESS, keys="keys") as client:
            cutter.start()
            while cutter.is_alive():
                client.add({"n": np.arange(sent, sent + 5)})
                sent += 5
    finally:
        server.terminate()
    print(
        sent, "rows;", server.stdout.read().decode().count("silent"), "cuts outlasted the timeout"
    )
