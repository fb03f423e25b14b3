"""Lets any Python code keep its results in cubind."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import json
import os
import re
import stat
from typing import Any, Callable, Sequence

from cubind import _agent
from cubind._installation import ROOT

_DEPOSITS = os.path.join(ROOT, "lib", "cubind", "python", "_cubind_deposits.py")
# No adapter has this as its main input, so no tool's name can lead to an adapter's results.
_MAIN_INPUT = b"cubind.cached, version 1"
# The stored files are numbered, and this one has their names in order.
_NAMES = "names.json"
_LONGEST_SHOWN_TERM = 200


def cached(
    tool: str,
    terms: Sequence[str | bytes],
    make: Callable[[], dict[str, bytes]],
    files: Sequence[str | os.PathLike[str]] = (),
) -> dict[str, bytes]:
    """Returns what `make` returned for the same tool, terms and contents of files, or calls it.

    Of the threads and processes that ask at once, one calls `make` and the others wait. Where
    cubind cannot be reached, each calls it. An exception of `make` passes through, and nothing is
    stored. Nor is anything stored if one of the files changes meanwhile.

    Args:
        tool: 1 to 32 lower-case letters and digits, by which `cubind list --tool` knows it.
        terms: All else that the result depends on, in order. The first is its name in lists.
        make: Does the work, and returns names and their bytes.
        files: What `make` reads. Their content and order count, and their paths do not.

    Raises:
        TypeError, ValueError: An argument, or what `make` returned, is not as described.
        OSError: One of the files is missing.
    """
    _check_arguments(tool, terms, make, files)
    # Neither `make` nor another thread can then change what these mean.
    paths = [_absolute(os.fsdecode(file)) for file in files]
    stamps = [_stamp_of(path) for path in paths]
    found = _find(tool, terms, paths)
    if isinstance(found, dict):
        names = json.loads(found[_NAMES])
        return {name: found[_stored_name(number, name)] for number, name in enumerate(names)}
    if found is None:
        return _checked(make())
    with found as lease:
        made = _checked(make())
        if _are_unchanged(paths, stamps):
            stored = {_stored_name(number, name): made[name] for number, name in enumerate(made)}
            stored[_NAMES] = json.dumps(list(made), ensure_ascii=False).encode(
                errors="surrogatepass"
            )
            lease.deposit(stored)
        return made


def _check_arguments(tool: object, terms: Any, make: object, files: Any) -> None:
    if not isinstance(tool, str):
        raise TypeError(f"tool must be a str, not {type(tool).__name__}")
    if not re.fullmatch("[a-z0-9]{1,32}", tool):
        raise ValueError(f"tool must be 1 to 32 lower-case letters and digits, not {tool!r}")
    _check_sequence("terms", terms, (str, bytes), "a str or bytes")
    _check_sequence("files", files, (str, os.PathLike), "a path")
    if not callable(make):
        raise TypeError(f"make must be a function, not {type(make).__name__}")


def _check_sequence(name: str, items: Any, kinds: tuple[type, ...], described: str) -> None:
    # A set has no order, a dict would lose its values, and an iterator may have been used up.
    if not isinstance(items, Sequence) or isinstance(items, (str, bytes)):
        raise TypeError(f"{name} must be a list or a tuple, not {type(items).__name__}")
    for number, item in enumerate(items):
        if not isinstance(item, kinds):
            raise TypeError(f"{name}[{number}] must be {described}, not {type(item).__name__}")


def _checked(made: object) -> dict[str, bytes]:
    if not isinstance(made, dict):
        raise TypeError(f"make must return a dict of names and bytes, not {type(made).__name__}")
    for name, data in made.items():
        if not isinstance(name, str):
            raise TypeError(f"make must return names that are str, not {name!r}")
        if not isinstance(data, bytes):
            raise TypeError(f"make must return bytes for {name!r}, not {type(data).__name__}")
    return dict(made)


def _absolute(path: str) -> str:
    """Unlike os.path.abspath, it is right for a ".." that follows a link."""
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def _stamp_of(path: str) -> tuple[int, ...]:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"files must be regular files, and {path!r} is not")
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns


def _are_unchanged(paths: list[str], stamps: list[tuple[int, ...]]) -> bool:
    """The agent compares the contents. This also sees a link that moved, and an edit undone."""
    try:
        return [_stamp_of(path) for path in paths] == stamps
    except (OSError, ValueError):
        return False


def _stored_name(number: int, name: str) -> str:
    """--verify compares files with these endings as code."""
    return f"{number}{name[name.rfind('.') :] if name.endswith(('.cubin', '.ptx')) else ''}"


def _term(number: int, term: str | bytes) -> str:
    """No two terms give one text. A short one stays readable, for `cubind explain`."""
    # A subclass may have a repr that leaves its value out.
    text = str.__repr__(term) if isinstance(term, str) else bytes.__repr__(term)
    data = text.encode("ascii", "backslashreplace")
    if len(data) <= _LONGEST_SHOWN_TERM:
        return f"terms[{number}]={data.decode()}"
    return f"terms[{number}]={hashlib.sha256(data).hexdigest()}"


@functools.lru_cache(None)
def _deposits() -> Any:
    """The module that the adapters use, but this installation's own: a run may be another's."""
    spec: Any = importlib.util.spec_from_file_location("cubind._deposits", _DEPOSITS)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _find(tool: str, terms: Sequence[str | bytes], paths: list[str]) -> Any:
    """The stored files, or the lease to make them, or None."""
    first = terms[0] if terms else None
    name = first[:80] if isinstance(first, str) and re.fullmatch("[ -~]+", first[:80]) else tool
    try:
        deposits = _deposits()
        request = deposits.Request(tool, name, "any", lambda: _agent.connect(deposits.WIRE_FORMAT))
        for number, path in enumerate(paths):
            request.add_file(f"files[{number}]", path)
    except OSError:
        return None
    request.add_terms(*(_term(number, term) for number, term in enumerate(terms)))
    return request.find(_MAIN_INPUT)
