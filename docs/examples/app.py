"""Compiles a Triton matrix product in three tile sizes. It names its target, so it needs no GPU."""

# Triton's decorators have no types, and it reads a kernel's annotations as its own.
# mypy: allow-untyped-decorators, allow-untyped-defs, allow-incomplete-defs

import os

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

TILES = (32, 64, 128)

# Triton 3.9 warns if this is not set.
os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")


@triton.jit
def product(a, b, out, TILE: tl.constexpr):
    at = tl.arange(0, TILE)[:, None] * TILE + tl.arange(0, TILE)[None, :]
    tl.store(out + at, tl.dot(tl.load(a + at), tl.load(b + at)))


for tile in TILES:
    types = {"a": "*fp16", "b": "*fp16", "out": "*fp32", "TILE": "constexpr"}
    triton.compile(ASTSource(product, types, {"TILE": tile}), target=GPUTarget("cuda", 90, 32))
print(len(TILES), "kernels are ready.")
