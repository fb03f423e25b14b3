"""Lets a stored backward graph serve a pass that keeps its graph.

PyTorch compiles a backward graph when it first runs. Unless that pass has `retain_graph`, the code
may write over the tensors that were saved for it, and PyTorch refuses it to any pass that has. A
stored graph is loaded long before that is known.
"""

from __future__ import annotations

import copy
import sys
from typing import Any, Callable


def completed_key(key: str) -> str:
    """PyTorch's key of Inductor's entry lacks which tensors the code may write over.

    It goes into that key and not into ours, since a served entry is put into PyTorch's folder.
    """
    if places := sys.modules["torch._inductor.utils"].get_donated_idxs():
        digest = sys.modules["torch._inductor.codecache"].sha256_hash
        return key[0] + str(digest(f"{key} {list(places)}".encode()))
    return key


def _on_copies(backward: Callable[[list[Any]], Any], places: list[int]) -> Any:
    torch = sys.modules["torch"]

    def run(arguments: list[Any]) -> Any:
        if torch._C._autograd._get_current_graph_task_keep_graph():
            for place in places:
                arguments[place] = torch._prims_common.clone_preserve_strides(arguments[place])
        return backward(arguments)

    spared = torch._dynamo.disable(run)
    spared._boxed_call = True
    return spared


def for_any_pass(entry: Any) -> Any:
    """AOTAutograd's entry, with a backward graph that writes over copies if the graph is kept."""
    places = entry.runtime_metadata.bw_donated_idxs
    if entry.compiled_bw is None or not places:
        return entry
    twin = copy.copy(entry)
    twin.runtime_metadata = copy.copy(entry.runtime_metadata)
    twin.runtime_metadata.bw_donated_idxs = []
    twin.compiled_bw = copy.copy(entry.compiled_bw)
    finish = twin.compiled_bw.post_compile
    twin.compiled_bw.post_compile = lambda *given: _on_copies(finish(*given), places)
    twin.__reduce_ex__ = lambda _protocol: (copy.copy, (entry,))  # A program may save it.
    return twin
