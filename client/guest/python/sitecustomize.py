"""The shim puts this folder on each Python's path. Every version of Python can read this file."""

import os
import sys

# Nothing of it stays in sight: the shim does the same for a Python that this one starts.
_FOLDER = os.path.dirname(os.path.abspath(__file__))
_others = [
    entry
    for entry in os.environ.pop("PYTHONPATH", _FOLDER).split(":")
    if os.path.normpath(entry) != _FOLDER
]
if _others:
    os.environ["PYTHONPATH"] = ":".join(_others)
if sys.version_info >= (3, 8):
    __import__("_cubind_imports").watch()
sys.path[:] = [entry for entry in sys.path if os.path.normpath(entry) != _FOLDER]

# The program's own module of this name runs as before. If there is none, `site` expects the error.
_this_module = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
