"""Keeps what an autotuner chose, as the tool `tuning`.

Nobody waits for another's timing. That ends only when the GPU's queue is empty, which may take a
collective that the one who waits has yet to join.
"""

from __future__ import annotations

import functools
import json
import os
import re
from typing import Any, Iterable

import _cubind_deposits as deposits
import _cubind_host as host

TOOL = "tuning"
_CHOICE = "choice.json"
# `cubind show` prints the file of this name.
_LOG = "log.txt"


def retunes() -> bool:
    return os.environ.get("CUBIND_RETUNE", "").lower() in ("1", "on", "t", "true", "y", "yes")


@functools.lru_cache(None)
def _driver() -> str:
    """The library's own name has the driver's full version, which CUDA's calls do not give."""
    paths = "\n".join(each.path for each in host.mappings())
    return " ".join(sorted(set(re.findall(r"/libcuda\.so\.([\d.]+)", paths))))


def gpu_terms(properties: Any) -> list[str]:
    """Of torch.cuda.get_device_properties. A slice of a GPU has less of both sizes."""
    return [
        f"GPU={properties.name}",
        f"GPU's multiprocessors={properties.multi_processor_count}",
        f"GPU's memory={properties.total_memory}",
        f"driver={_driver()}",
    ]


class Choice:
    """One problem's stored choice. The adapter decides what JSON value stands for it."""

    def __init__(self, name: str, target: str, terms: Iterable[str], source: str) -> None:
        self._request = deposits.Request(TOOL, name, target)
        self._request.add_terms(*terms)
        self._source = source.encode(errors="backslashreplace")
        self._replaces = retunes()

    def find(self) -> Any:
        """None for a miss. A choice that is kept after this has found one replaces that."""
        files = None if retunes() else self._request.look_up(self._source)
        if files is None:
            return None
        self._replaces = True
        try:
            return json.loads(files[_CHOICE])
        except (KeyError, ValueError):
            return None

    def keep(self, value: Any, milliseconds: Iterable[tuple[str, float]], seconds: float) -> None:
        """`milliseconds` has the candidates and their times, for people."""
        ranked = sorted(milliseconds, key=lambda candidate: candidate[1])
        log = "".join(f"{time:10.4f} ms  {name}\n" for name, time in ranked)
        files = {_CHOICE: json.dumps(value).encode(), _LOG: log.encode(errors="backslashreplace")}
        self._request.put(self._source, files, seconds, replace=self._replaces)
