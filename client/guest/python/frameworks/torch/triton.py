"""Keeps Inductor from compiling each of a template's candidates twice.

Some builds of PyTorch bring a ptxas, which Inductor's pool of processes uses from its start. The
program's process uses Triton's until it has compiled a graph's kernel by itself. It then finds none
of the pool's candidates, and compiles them again, one by one. Threads are used only while the pool
is still starting, so the least delay of cubind's could double a compile's time.
"""

from __future__ import annotations

import os
import sys
from types import ModuleType


def _pool_has_another_ptxas() -> bool:
    torch = sys.modules["torch"]
    if "TRITON_PTXAS_PATH" in os.environ or not os.path.isfile(f"{torch.__path__[0]}/bin/ptxas"):
        return False
    knobs = vars(type(sys.modules["triton.knobs"].nvidia))
    # PyTorch does not replace the one that Triton keeps for those GPUs.
    return "ptxas_blackwell" not in knobs or bool(torch.cuda.get_device_capability() < (10,))


def _adapt_pool(compiles: ModuleType) -> None:
    use_pool = compiles.AsyncCompile.use_process_pool

    def use_pool_unless_in_vain() -> bool:
        if not use_pool():
            return False
        if sys._getframe(1).f_globals.get("__name__") != "torch._inductor.select_algorithm":
            return True
        try:
            return not _pool_has_another_ptxas()
        except Exception:
            return True

    if isinstance(vars(compiles.AsyncCompile)["use_process_pool"], classmethod):
        compiles.AsyncCompile.use_process_pool = staticmethod(use_pool_unless_in_vain)


ADAPTERS = {"torch._inductor.async_compile": _adapt_pool}
