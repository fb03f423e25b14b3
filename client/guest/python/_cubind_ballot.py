"""Has the processes of a JAX job either all load an executable, or all compile it.

XLA shares its autotuning out among them, so one that compiles waits for ever for one that does not.
They vote through the job's own store of keys, in which a key can be set only once.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import time
import uuid
from typing import Any, Iterator

_LOAD = "load"
_NOTHING = "nothing"

# It halves with each wait in vain, as for a process that does not run under cubind.
_patience_seconds = 20.0
_rounds: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)


class Ballot:
    def __init__(self, store: Any, name: str, rank: int, ranks: list[int]) -> None:
        subject = f"cubind/{uuid.uuid5(uuid.NAMESPACE_OID, f'{name} {ranks}')}"
        self._prefix = f"{subject}/{next(_rounds[subject])}"
        self._store, self._rank, self._ranks = store, rank, ranks

    def cast(self, origin: str | None) -> str | None:
        """None if all load. Otherwise a name for the compile that they now do together.

        `origin` is that name for what this process has loaded. All must have the same, since two
        compiles may order their collectives differently. One that has nothing does not wait.
        """
        deadline = time.monotonic() + _patience_seconds
        self._propose(self._rank, origin or _NOTHING)
        decision = uuid.uuid4().hex
        if origin and self._rank != self._ranks[0]:
            self._await("decision", deadline)
        elif origin and all(self._await(rank, deadline) == origin for rank in self._ranks[1:]):
            decision = _LOAD
        self._propose("decision", decision)
        agreed = self._await("decision", time.monotonic() + 60) or uuid.uuid4().hex
        return None if origin and agreed == _LOAD else agreed

    def _propose(self, key: object, value: str) -> None:
        with contextlib.suppress(RuntimeError):  # Another came first.
            self._store.key_value_set(f"{self._prefix}/{key}", value)

    def _await(self, key: object, deadline: float) -> str | None:
        global _patience_seconds
        # An answer that is there still takes a round trip.
        milliseconds = max(int((deadline - time.monotonic()) * 1000), 100)
        try:
            return str(self._store.blocking_key_value_get(f"{self._prefix}/{key}", milliseconds))
        except RuntimeError:
            _patience_seconds /= 2
            return None
