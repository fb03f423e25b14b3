"""What the program has made of its process: the code that it loaded, tables and variables.

A compile imports modules and fills tables, which a hit does not. So that later graphs have the
same keys after either, only what changes between compiles counts.
"""

from __future__ import annotations

from typing import Any, Counter

import _cubind_deposits as deposits
import _cubind_torch_code as code
import _cubind_torch_hooks as hooks
import _cubind_torch_settings as settings

_ABSENT = object()


def _observe() -> dict[str, dict[Any, Any]]:
    return {
        "files": code.loaded_files(),
        "tables": hooks.operator_tables(),
        "variables": settings.variables(),
    }


class Process:
    def __init__(self) -> None:
        self._counted: dict[str, dict[Any, Any]] = {}
        self._last: dict[str, dict[Any, Any]] = {}
        self._terms: list[str] | None = None
        self._modules: set[str] = set()
        self._hooks: Counter[str] | None = None
        self._own_hooks: Counter[str] = Counter()

    def before_compile(self) -> None:
        now = _observe()
        if not self._counted:
            self._counted = {name: dict(part) for name, part in now.items()}
        for name, last in self._last.items():
            part, counted = now[name], self._counted[name]
            changed = {key for key, value in part.items() if last.get(key, _ABSENT) != value}
            if name == "files":  # Dynamo loads more of these, unless a compile has done so.
                changed = {key for key in changed if not code.is_vouched_file(part[key])}
            if changed or last.keys() - part.keys():
                self._terms = None
                counted.update((key, part[key]) for key in changed)
                for key in last.keys() - part.keys():
                    counted.pop(key, None)
        self._last = now
        self._modules, self._hooks = set(hooks.searched_modules()), None

    def hook_terms(self) -> list[str]:
        self._hooks = hooks.foreign_hooks()
        counts = sorted((self._hooks - self._own_hooks).items())
        return [f"places in PyTorch that hold {hook}={count}" for hook, count in counts]

    def after_compile(self) -> None:
        """Not to be called if foreign code ran, since what that did must count."""
        earlier_files, self._last = self._last["files"], _observe()
        # The search is slow, and it is on import that PyTorch fills its tables.
        new = [each for name, each in hooks.searched_modules().items() if name not in self._modules]
        if self._hooks is None or not new:
            return
        files = (file for name, file in self._last["files"].items() if name not in earlier_files)
        # Triton loads a native module of its own from its cache.
        loaded_foreign = any(f.endswith(".py") and not code.is_vouched_file(f) for f in files)
        if self._hooks or loaded_foreign or hooks.any_holds_foreign(new):
            self._own_hooks += hooks.foreign_hooks() - self._hooks

    def add_to(self, request: deposits.Request) -> None:
        counted = self._counted
        if self._terms is None:
            self._terms = [
                *code.code_terms(counted["files"]),
                f"the tables of operators={hooks.digest_of_table(counted['tables'])}",
            ]
        request.add_terms(*self._terms)
        settings.add_variables(request, counted["variables"])
        for label, path in code.libraries(counted["files"]):
            request.add_library(label, path)
