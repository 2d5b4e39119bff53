"""The actor process for a Python environment. `rollpack-actor` executes this module."""

import atexit
import os
import sys
import threading

from rollpack import _core
from rollpack._envs import apart
from rollpack._envs.errors import PULSE
from rollpack._envs.find import seed_forked_workers
from rollpack._run.pulse import EXIT_SECONDS
from rollpack._run.strays import Strays

only_evaluates = apart.ARGUMENTS[:1] == ["--evaluate"]
if only_evaluates:
    atexit.register(Strays.end_descendants)  # It runs after the environments' own exit handlers.
seed_forked_workers()
status = _core.run_actor([os.fsencode(argument) for argument in apart.ARGUMENTS])
PULSE.finish(status)
if only_evaluates:
    # An environment's thread may keep the exit handlers from running until this process is killed.
    timer = threading.Timer(EXIT_SECONDS / 2, Strays.end_descendants)
    timer.daemon = True
    timer.start()
sys.exit(status if status >= 0 else 128 - status)
