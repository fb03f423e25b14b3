"""Has XLA's libraries watched from their start, which a program may bring about without JAX."""

import _cubind_xla as xla

ADAPTERS = {"jaxlib.version": lambda _module: xla.watch_libraries()}
