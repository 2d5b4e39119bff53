"""Lets `python -m rollpack` stand for `rollpack`."""

import sys

from rollpack._cli.main import main

sys.exit(main())
