"""What `rollpack-actor` becomes when its environment is written in Python."""

import os
import sys

from rollpack import _core

sys.exit(_core.run_actor([os.fsencode(argument) for argument in sys.argv[1:]]))
