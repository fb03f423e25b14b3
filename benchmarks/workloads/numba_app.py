"""A numba-cuda program with several kernels. Every result is checked against NumPy.

Exits non-zero on a mismatch. Numba's own disk cache is $NUMBA_CACHE_DIR; it is
opt-in (cache=True), so the kernel that links CUDA C++ is left without it.
"""

# Numba's decorators have no types.
# mypy: allow-untyped-decorators

import math
import warnings
from typing import Any

import numpy as np

if not hasattr(np, "row_stack"):  # gone in NumPy 2.5, but numba-cuda 0.30 still refers to it
    np.row_stack = lambda arrays: np.vstack(arrays)

from numba import cuda  # noqa: E402

warnings.filterwarnings("ignore", message=".*Grid size.*")

THREADS = 256
TILE = 16
FLOATS = (np.float32, np.float64)
NUMBERS = FLOATS + (np.int32, np.int64)

# Numba's calling convention: the result goes through a pointer, the return value is a status.
MODULUS_SOURCE = cuda.CUSource(r"""
#include <cuda/std/complex>
extern "C" __device__ int modulus(double* result, double re, double im) {
    *result = cuda::std::abs(cuda::std::complex<double>(re, im));
    return 0;
}
""")
modulus = cuda.declare_device("modulus", "float64(float64, float64)", link=MODULUS_SOURCE)


@cuda.jit(cache=True)
def damped_wave_kernel(x: Any, out: Any) -> None:
    i = cuda.grid(1)
    if i < x.size:
        out[i] = math.exp(-x[i]) * math.cos(x[i]) + math.log1p(x[i])


@cuda.jit(cache=True)
def block_sum_kernel(x: Any, total: Any) -> None:
    partial = cuda.shared.array(THREADS, np.float64)
    lane = cuda.threadIdx.x
    partial[lane] = x[cuda.grid(1)]
    stride = THREADS // 2
    while stride > 0:
        cuda.syncthreads()
        if lane < stride:
            partial[lane] += partial[lane + stride]
        stride //= 2
    if lane == 0:
        cuda.atomic.add(total, 0, partial[0])


@cuda.jit(cache=True)
def histogram_kernel(x: Any, counts: Any) -> None:
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        cuda.atomic.add(counts, int(x[i]), 1)


@cuda.jit(cache=True)
def matmul_kernel(a: Any, b: Any, out: Any) -> None:
    tile_a = cuda.shared.array((TILE, TILE), np.float64)
    tile_b = cuda.shared.array((TILE, TILE), np.float64)
    col, row = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    total = 0.0
    for start in range(0, a.shape[1], TILE):
        tile_a[ty, tx] = a[row, start + tx]
        tile_b[ty, tx] = b[start + ty, col]
        cuda.syncthreads()
        for k in range(TILE):
            total += tile_a[ty, k] * tile_b[k, tx]
        cuda.syncthreads()
    out[row, col] = total


@cuda.jit(lto=True)
def modulus_kernel(re: Any, im: Any, out: Any) -> None:
    i = cuda.grid(1)
    if i < re.size:
        out[i] = modulus(re[i], im[i])


def sample(dtype: type, shape: int | tuple[int, ...] = 4096, seed: int = 0) -> tuple[Any, Any]:
    """Returns the same small positive values on the host and on the device."""
    host = np.random.default_rng(seed).uniform(1, 9, shape).astype(dtype)
    return host, cuda.to_device(host)


def check(what: str, got: Any, want: Any) -> None:
    np.testing.assert_allclose(got.copy_to_host(), want, rtol=1e-4, err_msg=what)


def damped_wave() -> None:
    for dtype in FLOATS:
        host, dev = sample(dtype)
        out = cuda.device_array_like(dev)
        damped_wave_kernel[host.size // THREADS, THREADS](dev, out)
        check(f"damped wave {dtype}", out, np.exp(-host) * np.cos(host) + np.log1p(host))


def block_sum() -> None:
    for dtype in NUMBERS:
        host, dev = sample(dtype)
        total = cuda.to_device(np.zeros(1))
        block_sum_kernel[host.size // THREADS, THREADS](dev, total)
        check(f"sum {dtype}", total, [host.sum(dtype=np.float64)])


def histogram() -> None:
    for dtype in NUMBERS:
        host, dev = sample(dtype)
        counts = cuda.to_device(np.zeros(10, np.int32))
        histogram_kernel[4, THREADS](dev, counts)
        check(f"histogram {dtype}", counts, np.bincount(host.astype(int), minlength=10))


def matmul() -> None:
    for dtype in NUMBERS:
        host, dev = sample(dtype, (64, 64))
        out = cuda.device_array_like(dev)
        matmul_kernel[(64 // TILE, 64 // TILE), (TILE, TILE)](dev, dev, out)
        check(f"matmul {dtype}", out, host @ host)


def linked_cuda_cpp() -> None:
    for dtype in FLOATS:
        host_re, re = sample(dtype, seed=1)
        host_im, im = sample(dtype, seed=2)
        out = cuda.device_array_like(re)
        modulus_kernel[host_re.size // THREADS, THREADS](re, im, out)
        check(f"modulus {dtype}", out, np.hypot(host_re, host_im))


CASES = [damped_wave, block_sum, histogram, matmul, linked_cuda_cpp]

if __name__ == "__main__":
    for case in CASES:
        case()
    print("numba_app: ok")
