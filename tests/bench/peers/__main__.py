"""python -m tests.bench.peers MODULE.FUNCTION ARGUMENT..."""

import sys
from importlib import import_module

module, function = sys.argv[1].split(".")
print(getattr(import_module(f"tests.bench.peers.{module}"), function)(*sys.argv[2:]))
