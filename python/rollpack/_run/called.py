"""The command as `rollpack.train` runs it: python -m rollpack._run.called PARENT ARGUMENT ...

It stops cleanly if the process PARENT dies.
"""

import signal
import sys

from rollpack._cli.main import main
from rollpack._run.programs import follow_parent

follow_parent(int(sys.argv.pop(1)), signal.SIGTERM)
sys.exit(main())
