"""Copies the libraries that an installation needs into it, under names that no other copy has.

auditwheel's own repair would leave libstdc++ to the system, whose may be too old.
"""

import io
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

SYSTEM = (
    "ld-linux-x86-64",
    "libc",
    "libdl",
    "libgcc_s",
    "libm",
    "libpthread",
    "libresolv",
    "librt",
)
# A symbol of another version never binds to the program's copy. The lengths must stay.
PRIVATE_VERSIONS = {"GLIBCXX_": "CUBINDX_", "CXXABI_": "CUBABI_", "ZLIB_": "CUBZ_"}
GNU_UNIQUE, WEAK = 10, 2


def private_name(name: str) -> str:
    return name.replace(".so", "-cubind.so", 1)


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def needed_by(binary: Path) -> list[str]:
    with binary.open("rb") as file:
        tags = ELFFile(file).get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
        return [tag.needed for tag in tags if tag.needed.partition(".")[0] not in SYSTEM]


def make_symbols_private(binary: Path) -> None:
    """Renames the versions, and makes symbols weak that would be one for the whole process."""
    data = bytearray(binary.read_bytes())
    elf = ELFFile(io.BytesIO(data))
    names = elf.get_section_by_name(".dynstr")["sh_offset"]

    def rename(name: str, name_at: int, hash_at: int) -> None:
        for old, new in PRIVATE_VERSIONS.items():
            if name.startswith(old):
                data[names + name_at : names + name_at + len(new)] = new.encode()
                struct.pack_into("<I", data, hash_at, ELFHashTable.elf_hash(new + name[len(old) :]))

    # Both tables are linked lists, and an entry's hash is at its start or 8 bytes in.
    if definitions := elf.get_section_by_name(".gnu.version_d"):
        at = definitions["sh_offset"]
        for version, its_names in definitions.iter_versions():
            first = next(its_names)
            rename(first.name, first["vda_name"], at + 8)
            at += version["vd_next"]
    if needs := elf.get_section_by_name(".gnu.version_r"):
        at = needs["sh_offset"]
        for library, versions in needs.iter_versions():
            entry = at + library["vn_aux"]
            for version in versions:
                rename(version.name, version["vna_name"], entry)
                entry += version["vna_next"]
            at += library["vn_next"]

    symbols = elf.get_section_by_name(".dynsym")
    start = symbols["sh_offset"]
    for info in range(start + 4, start + symbols["sh_size"], symbols["sh_entsize"]):
        if data[info] >> 4 == GNU_UNIQUE:
            data[info] = WEAK << 4 | data[info] & 15
    binary.write_bytes(data)


def forget_prefix(library: Path, prefix: Path) -> None:
    """Has it look in the system's folders, as for OpenSSL's authorities, and not in the build's."""

    def moved(found: re.Match[bytes]) -> bytes:
        text = found[0].replace(bytes(prefix / "ssl"), b"/etc/ssl").replace(bytes(prefix), b"/usr")
        return text.ljust(len(found[0]), b"\0")

    library.write_bytes(re.sub(re.escape(bytes(prefix)) + rb"[^\0]*", moved, library.read_bytes()))


def bundle(staged: Path, prefix: Path, strip: Path) -> set[Path]:
    """Returns the files of `prefix` that were copied into `staged`."""
    folder = staged / "lib" / "cubind" / "bundled"
    folder.mkdir(parents=True)
    binaries = [
        path
        for path in staged.rglob("*")
        if path.is_file() and not path.is_symlink() and is_elf(path)
    ]
    copied = set()
    for binary in binaries:  # The list grows.
        # See platform.cmake.
        is_public = binary.parent == staged / "lib"
        needed = [name for name in needed_by(binary) if not (is_public and "stdc++" in name)]
        changes = ["--set-soname", binary.name] if binary.parent == folder else []
        for name in needed:
            changes += ["--replace-needed", name, private_name(name)]
            copy = folder / private_name(name)
            if not copy.exists():
                copied.add(prefix / "lib" / name)
                shutil.copyfile(prefix / "lib" / name, copy)
                forget_prefix(copy, prefix)
                binaries.append(copy)
        subprocess.run([strip, "--strip-unneeded", binary], check=True)
        if not is_public:
            make_symbols_private(binary)
        way = f"$ORIGIN/{os.path.relpath(folder, binary.parent)}"
        for step in (changes, ["--set-rpath", way] if needed else ["--remove-rpath"]):
            if step:
                subprocess.run([prefix / "bin" / "patchelf", *step, binary], check=True)
    return copied
