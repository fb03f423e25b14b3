"""Reads a build's compile_commands.json, in which one command may stand for many source files."""

import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Unit:
    """Source files that are compiled together, in this order."""

    sources: list[Path]
    compiler: str
    options: list[str]  # They name neither a source nor an output.
    folder: Path  # Where the compiler runs.


def units_of(build: Path) -> list[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        sources = [file]
        if file.parent.name == "Unity":
            sources = [Path(name) for name in re.findall('#include "(.*)"', file.read_text())]
        # CMake ends each command with: -o OBJECT -c SOURCE.
        compiler, *options = shlex.split(entry["command"])[:-4]
        units.append(Unit(sources, compiler, options, Path(entry["directory"])))
    return units
