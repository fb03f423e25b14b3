"""With CUBIND_ENABLE=1, starts this Python again under `cubind run`, before it has run any program.

0-cubind.pth imports it. That name comes before the others, which so run only once.
"""

import os
import sys

_COMMAND = os.path.join(os.path.dirname(os.path.abspath(__file__)), "cubind", "bin", "cubind")
# cli/run.cc executes this file, whatever the program's first word is.
_FILE = "CUBIND_RUN_FILE"
# For the new Python alone: the name that the process had, which for a script is the script's.
_NAME = "CUBIND_RUN_PROCESS_NAME"
# Of a run that was started here.
_SETTINGS = "CUBIND_RUN_SETTINGS"


def _read(name: str) -> bytes:
    with open("/proc/self/" + name, "rb") as file:
        return file.read()


def _settings() -> "dict[bytes, bytes]":
    return {
        name: value
        for name, value in os.environb.items()
        if name.startswith(b"CUBIND_") and not name.startswith(b"CUBIND_RUN_")
    }


def _checksum_of_settings() -> str:
    import zlib

    return str(zlib.crc32(repr(sorted(_settings().items())).encode()))


def _is_served() -> bool:
    """The variables of a run also reach other machines, as through srun, and outlive it."""
    run = os.environ.get("CUBIND_RUN_SOCKET")
    if not run or "libcubind-" not in os.environ.get("LD_PRELOAD", ""):
        return False
    if _SETTINGS in os.environ and os.environ[_SETTINGS] != _checksum_of_settings():
        return False
    import _socket
    import errno

    probe = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM | _socket.SOCK_NONBLOCK)
    try:
        return probe.connect_ex("\0" + run) in (0, errno.EAGAIN)
    finally:
        probe.close()


def _is_starting() -> bool:
    """A program can have .pth files read at any time, with site.addsitedir."""
    frame = sys._getframe()
    while frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_name == "_find_and_load"


def _is_interpreter(file: str) -> bool:
    """Such as python3.13t. A program that embeds Python may have done anything by now."""
    for start in "python", "pypy", "platform-python":
        if (name := os.path.basename(file)).startswith(start):
            return name[len(start) :].lstrip("0123456789.") in ("", "d", "t", "td", "-dbg")
    return False


def _is_own_command(words: "list[bytes]") -> bool:
    if sys.argv[0] != "-m":
        return os.path.basename(sys.argv[0]) == "_cubind"
    word = words[-len(sys.argv)]
    module = word.partition(b"m")[2] if word.startswith(b"-") else word
    return module.partition(b".")[0] == b"cubind"


def _start_again() -> None:
    words = _read("cmdline").split(b"\0")[:-1]
    if _is_own_command(words):
        return
    file = os.readlink("/proc/self/exe")
    if not _is_interpreter(file):
        raise OSError(f"{file} embeds Python; start it with `cubind run`")
    # Python has changed its own by now: in the C locale it sets LC_CTYPE.
    variables: dict[bytes, bytes] = {}
    for name, has_value, value in (
        entry.partition(b"=") for entry in _read("environ").split(b"\0")
    ):
        if name and has_value:
            variables.setdefault(name, value)
    variables.update(_settings())
    variables[_FILE.encode()] = os.fsencode(file)
    variables[_NAME.encode()] = _read("comm")[:-1]
    os.execve(_COMMAND, [os.fsencode(_COMMAND), b"run", b"--", *words], variables)


def _arrive(name: bytes) -> None:
    os.environ[_SETTINGS] = _checksum_of_settings()
    try:
        with open("/proc/self/comm", "wb") as file:
            file.write(name)
    except OSError:
        pass


def _enable() -> None:
    if (name := os.environb.pop(_NAME.encode(), None)) is not None:
        _arrive(name)
        return
    is_on = os.environ["CUBIND_ENABLE"].strip().lower() in ("1", "on", "t", "true", "y", "yes")
    # A step of a compiler is left as it is.
    if is_on and "CUBIND_RUN_REAL_TOOL" not in os.environ and _is_starting() and not _is_served():
        _start_again()


try:
    _enable()
except Exception as error:
    if sys.stderr:
        print(f"cubind: CUBIND_ENABLE: going on without the cache: {error}", file=sys.stderr)
