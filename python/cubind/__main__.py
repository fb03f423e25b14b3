"""The `cubind` command: this process becomes the native program."""

from __future__ import annotations

import os
import signal
import sys

from cubind._installation import ROOT


def main(arguments: list[str] | None = None) -> None:
    # Python's own changes to the process would pass on to the program of `cubind run`: it ignores
    # two signals, and in the C locale it sets LC_CTYPE.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    if "LC_CTYPE" in os.environ:
        with open("/proc/self/environ", "rb") as file:
            original = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
        del os.environb[b"LC_CTYPE"]
        if b"LC_CTYPE" in original:
            os.environb[b"LC_CTYPE"] = original[b"LC_CTYPE"]
    program = os.path.join(ROOT, "bin", "cubind")
    os.execv(program, [program, *(sys.argv[1:] if arguments is None else arguments)])


if __name__ == "__main__":
    main()
