"""The paths in MLIR's text, as Triton and JAX print it."""

from __future__ import annotations

import os
import re

import _cubind_deposits as deposits

_PATH = re.compile(r'(?<=loc\(")([^"]*)(?=":\d)')
# MLIR writes a byte as a backslash and two hexadecimal digits, and doubles a backslash.
_ESCAPE = re.compile(rb"\\(?:\\|([0-9A-F]{2}))")


def hold_paths(request: deposits.Request, text: str) -> str:
    """Gives the request the files that the locations name, and returns the text without them."""
    numbers: dict[str, str] = {}
    text = _PATH.sub(lambda path: numbers.setdefault(path[0], str(len(numbers) + 1)), text)
    for path, number in numbers.items():
        name = _ESCAPE.sub(lambda byte: bytes([int(byte[1] or b"5C", 16)]), path.encode())
        request.add_held_path(f"source file {number}", os.fsdecode(name))
    return text
