"""Fetches conda-forge's packages, and knows which of them a file came from."""

import argparse
import asyncio
import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import rattler


# Where the source is of each package whose licence asks that it be offered.
SOURCES = {
    "libseccomp": "https://github.com/seccomp/libseccomp/releases/tag/v{version}",
    "libstdcxx": "https://ftp.gnu.org/gnu/gcc/gcc-{version}/",
}


@dataclass(frozen=True)
class CondaPackage:
    name: str
    version: str
    licence: str
    notices: tuple[tuple[Path, Path], ...]  # Each one's own name, and its path.


def fetch(prefix: Path, specs: list[str]) -> None:
    """Makes `prefix` an environment with `specs`, unless it is one."""
    record = prefix / "specs.txt"
    if record.exists() and record.read_text().splitlines() == specs:
        return
    print(f"Fetching conda-forge's packages into {prefix}", flush=True)
    shutil.rmtree(prefix, ignore_errors=True)
    # The solver is told the oldest glibc that the wheel is for, not this machine's.
    versions = rattler.VirtualPackageOverrides(libc=rattler.Override.string("2.28"))
    host = rattler.VirtualPackage.detect(versions)

    async def solve_and_install() -> None:
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=host)
        await rattler.install(records, prefix, cache_dir=prefix / "packages", show_progress=False)

    asyncio.run(solve_and_install())
    record.write_text("\n".join(specs))


def owners(prefix: Path) -> dict[Path, CondaPackage]:
    """The package of each file in the environment."""
    found = {}
    for path in (prefix / "conda-meta").glob("*.json"):
        record = json.loads(path.read_text())
        notices = tuple(
            (notice.relative_to(folder), notice)
            for folder in Path(record["extracted_package_dir"]).glob("*/licenses")
            for notice in sorted(folder.rglob("*"))
            if notice.is_file()
        )
        package = CondaPackage(record["name"], record["version"], record.get("license"), notices)
        found.update({prefix / file: package for file in record["files"]})
    return found


def write_notices(packages: set[CondaPackage], gpl_text: Path | None, folder: Path) -> None:
    """Copies each package's licence notices, and lists them all in INDEX."""
    folder.mkdir(parents=True)
    for package in packages:
        if not package.notices:
            raise RuntimeError(f"conda-forge's {package.name} has no licence notice")
        for name, notice in package.notices:
            (folder / package.name / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(notice, folder / package.name / name)
        if "GPL" in package.licence:
            if package.name not in SOURCES:
                raise RuntimeError(f"SOURCES does not say where {package.name}'s source is")
            source = SOURCES[package.name].format(version=package.version)
            (folder / package.name / "SOURCE").write_text(f"Its source code is at {source}\n")
        # libstdc++ comes with the exception to that licence alone.
        if gpl_text and package.licence.startswith("GPL-3"):
            shutil.copyfile(gpl_text, folder / package.name / "COPYING3")
    lines = sorted(f"{each.name} {each.version} {each.licence}\n" for each in packages)
    (folder / "INDEX").write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=fetch.__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("specs", nargs="+")
    parser.add_argument("--notices", help="the packages whose licences go into PREFIX/notices")
    arguments = parser.parse_args()
    fetch(arguments.prefix, arguments.specs)
    if arguments.notices:
        packages = owners(arguments.prefix).values()
        shipped = {each for each in packages if re.fullmatch(arguments.notices, each.name)}
        shutil.rmtree(arguments.prefix / "notices", ignore_errors=True)
        write_notices(shipped, None, arguments.prefix / "notices")


if __name__ == "__main__":
    main()
    # A thread of rattler's may still be on its way into Python, and would crash an orderly exit.
    os._exit(0)
