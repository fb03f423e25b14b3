"""What adapters ask of the process that they are in, and of its machine."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import warnings
from typing import Any, Iterator, NamedTuple

_IGNORE_ALL = ("ignore", None, Warning, None, 0)


class Mapping(NamedTuple):
    span: range
    rights: str
    path: str


def mappings() -> Iterator[Mapping]:
    with open("/proc/self/maps", "rb") as file:
        lines = os.fsdecode(file.read()).split("\n")[:-1]
    for line in lines:
        span, rights, _, _, _, *path = line.split(None, 5)
        yield Mapping(range(*(int(end, 16) for end in span.split("-"))), rights, "".join(path))


@functools.lru_cache(None)
def processor_terms() -> tuple[str, str]:
    with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
        first = dict(re.findall(r"(.*?)\s*: (.*)", "".join(iter(file.readline, "\n"))))
    names = ("vendor_id", "cpu family", "model", "flags", "CPU part", "Features")
    features = hashlib.sha256(repr([first.get(name) for name in names]).encode()).hexdigest()
    return f"the CPU={first.get('model name', '')}", f"the CPU's digest={features}"


@contextlib.contextmanager
def without_warnings() -> Iterator[None]:
    """warnings.catch_warnings would make Python forget which warnings it has shown."""
    filters: Any = warnings.filters
    filters.insert(0, _IGNORE_ALL)
    try:
        yield
    finally:
        filters.remove(_IGNORE_ALL)
