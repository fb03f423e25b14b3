"""Observes what a native library with a C++ compiler inside it reads: variables and files.

guest/watch/library_watch.cc takes the notes. One library of a process can be watched in full, and any
others for their variables.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import os
import re
from pathlib import Path
from typing import Any, Iterable, Iterator

import _cubind_deposits as deposits

LIBRARY = str(Path(__file__).parents[1] / "libcubind-watch.so")
_PROCESS, _OTHERS = range(2)
_RUN_TIME_LIBRARY = re.compile(r"(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)|ld-linux[\w-]*)\.so\.\d+")
# What the kernel says of the machine, unless the path leads on to a file.
_MACHINE = re.compile(r"/(proc|sys)/(?!.*/(cwd|root|fd)/)|/dev/(u?random|null)$")

_CLOCK_MACROS = (b"__DATE__", b"__TIME__", b"__TIMESTAMP__")
_PIECE = re.compile(rb"\b[_ADEIMPST]+\b")
# It stops where the line could turn out to be the end of another comment, or of a string.
_COMMENT_LINE = re.compile(rb'\n[ \t]*//(?:[^\r\n*"]|\*(?!/))*')
_SPLICE = re.compile(rb"(\\|\?\?/)[ \t]*(\r\n?|\n)")

_pages = itertools.count(_OTHERS + 1)


@functools.lru_cache(None)
def _watcher() -> ctypes.CDLL:
    return ctypes.CDLL(LIBRARY, ctypes.RTLD_GLOBAL)


def _notes(page: int) -> list[tuple[str, str, str]]:
    text = ctypes.create_string_buffer(0)
    read_page = functools.partial(_watcher().CubindWatchReadPage, ctypes.c_uint64(page))
    while (size := read_page(text, ctypes.c_size_t(len(text)))) > len(text):
        text = ctypes.create_string_buffer(size)
    fields = os.fsdecode(text.raw[:size]).split("\0")
    return list(zip(fields[0::3], fields[1::3], fields[2::3]))


def _noted(word: str) -> list[str]:
    return [name for each, name, _ in _notes(_PROCESS) if each == word]


@contextlib.contextmanager
def awaiting(file_name: str) -> Iterator[None]:
    """Watches the library of that name, if this thread loads it meanwhile."""
    ending = os.fsencode("/" + file_name)
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # is_watched() then raises it.
            _watcher().CubindWatchAwait(ending)
            stack.callback(_watcher().CubindWatchAwait, None)
        yield


def is_watched(path: str) -> bool:
    """Whether it has been watched from its start, and has no other code to read for it."""
    return path in _noted("watched") and all(map(_RUN_TIME_LIBRARY.fullmatch, _noted("needs")))


def _environment() -> dict[str, str]:
    """os.environ lacks what native code and os.putenv have set."""
    table: Any = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.pythonapi, "environ")
    entries: Iterable[bytes] = itertools.takewhile(lambda entry: entry is not None, table or ())
    pairs = [os.fsdecode(entry).partition("=") for entry in entries]
    return {name: value for name, _, value in reversed(pairs)}  # getenv finds the first.


def watch_variables_of(file_name: str) -> None:
    """Of any library of that name that the process loads from now on."""
    _watcher().CubindWatchVariablesOf(os.fsencode("/" + file_name))


class Variables:
    """What the one library or the others have been told so far, and what they would be told now."""

    def __init__(self, of_others: bool = False) -> None:
        self._of_others = of_others
        self.libraries: set[str] = set()
        self.answers: dict[str, set[str | None]] = {}
        for word, name, value in _notes(_OTHERS if of_others else _PROCESS):
            if word == "watched":
                self.libraries.add(os.path.realpath(name))
            elif word in ("set", "unset"):
                self.answers.setdefault(name, set()).add(value if word == "set" else None)
        self.values = _environment()
        # A library may go by an answer that it has kept, though the variable has changed since.
        for name, answers in self.answers.items():
            if len(every := answers | {self.values.get(name)}) > 1:
                self.values[name] = "\0".join(sorted(map(ascii, every)))

    def found(self) -> list[str]:
        """Those that were set when they were asked for."""
        return [name for name, told in self.answers.items() if told != {None}]

    def asked_by_now(self, idle: re.Pattern[str]) -> list[str]:
        """Those that work which began after this depends on. Each must be as it was."""
        now = Variables(self._of_others)
        names = [name for name in now.answers if not idle.fullmatch(name)]
        if any(now.values.get(name) != self.values.get(name) for name in names):
            raise deposits.Declined("a variable changed during the compile")
        return names


def _pieces_in(text: bytes) -> set[bytes]:
    text = text.replace(b"\0", b"")  # It may be UTF-16.
    # Compilers differ on which backslashes join two lines.
    readings = {text, _SPLICE.sub(b"", text), re.sub(rb"\\\r?\n", b"", text)}
    return {word for each in readings for word in _PIECE.findall(_COMMENT_LINE.sub(b"\n", each))}


def _can_spell(name: bytes, words: set[bytes]) -> bool:
    sizes = range(1, len(name) + 1)
    return not name or any(name[:n] in words and _can_spell(name[n:], words) for n in sizes)


@functools.lru_cache(None)
def _scan(path: str, _found: str, folders: tuple[str, ...]) -> tuple[set[bytes], set[str]]:
    return _scan_text(Path(path).read_bytes() if os.path.isfile(path) else b"", folders)


def _scan_text(text: bytes, folders: tuple[str, ...]) -> tuple[set[bytes], set[str]]:
    """The words that could be part of a clock's macro, and the folders that the text names."""
    return _pieces_in(text), {folder for folder in folders if os.fsencode(folder) in text}


class Reads:
    """The files that the library asks for in any number of calls, on any threads."""

    def __init__(self, include_folders: Iterable[str] = ()) -> None:
        self._page = next(_pages)
        # As NVRTC spells them.
        self._folders = tuple(re.sub("/+", "/", folder) for folder in include_folders)
        self._working_directories: set[str] = set()
        self._scratch: set[str] = set()

    @contextlib.contextmanager
    def watching(self, scratch: Iterable[str]) -> Iterator[None]:
        """`scratch` are files and folders that only the library fills."""
        self._scratch.update(scratch)
        with contextlib.suppress(OSError):
            self._working_directories.add(os.getcwd())
        _watcher().CubindWatchUsePage(ctypes.c_uint64(self._page))
        try:
            yield
        finally:
            _watcher().CubindWatchUsePage(ctypes.c_uint64(_PROCESS))

    def forget(self) -> None:
        _watcher().CubindWatchForgetPage(ctypes.c_uint64(self._page))

    def describe(self, request: deposits.Request) -> None:
        request.add_folder("cwd", os.getcwd())
        for number, folder in enumerate(self._folders):
            request.add_folder(f"include{number}", folder)

    def files(self, source: bytes) -> list[deposits.SeenFile]:
        notes = list(self._inputs())
        scans = [_scan(path, found, self._folders) for path, is_read, found in notes if is_read]
        scans.append(_scan_text(source, self._folders))
        # NVRTC asks for the time in every compile. But ## can only join words that it was given.
        words = {word for pieces, _ in scans for word in pieces}
        if any(_can_spell(name, words) for name in _CLOCK_MACROS):
            raise deposits.Declined("code that may use __TIME__ or __DATE__")
        named = {folder for _, folders in scans for folder in folders}
        return [
            (reading, is_read, found)
            for path, is_read, found in notes
            for reading in self._readings(path, named)
        ]

    def _inputs(self) -> Iterator[deposits.SeenFile]:
        if not (notes := _notes(self._page)):
            raise deposits.Declined("a compiler whose reads cannot be seen")
        scratch = tuple(path.rstrip("/") + "/" for path in (*self._scratch, *_noted("made")))
        # NVRTC looks at these to choose how line tables spell the working directory.
        places = {".", os.environ.get("PWD"), *self._working_directories}
        for word, path, found in notes:
            if (path + "/").startswith(scratch) or _MACHINE.match(path):
                continue
            if word == "list":
                raise deposits.Declined("a compiler that lists a folder")
            if word == "read" or path not in places:
                yield path, word == "read", found

    def _readings(self, path: str, named: set[str]) -> Iterator[str]:
        """Each way in which the compiler may have come to the path. All of them count."""
        if not os.path.isabs(path):
            yield f"/@cwd/{path}"
            return
        for folder in self._working_directories:
            if path.startswith(start := folder.rstrip("/") + "/"):
                yield f"/@cwd/{path[len(start) :]}"
        is_only_searched = False
        for number, folder in enumerate(self._folders):
            if path.startswith(start := folder.rstrip("/") + "/"):
                yield f"/@include{number}/{path[len(start) :]}"
                is_only_searched = not any(map(path.startswith, named))
        if not is_only_searched:
            yield path
