"""A JIT-heavy CuPy program. Every result is checked against NumPy/SciPy.

Exits non-zero on a mismatch. CuPy's own disk cache is $CUPY_CACHE_DIR.
"""

from typing import Any

import cupy as cp
import cupyx.scipy.ndimage as gpu_ndimage
import numpy as np
import scipy.ndimage as cpu_ndimage

TEMPLATED_SOURCE = r"""
template <typename T, int Power>
__global__ void raise_to(const T* x, T* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    T product = 1;
    for (int k = 0; k < Power; ++k) product *= x[i];
    y[i] = product;
}
"""


def sample(dtype: type, shape: int | tuple[int, ...] = 4096) -> tuple[Any, Any]:
    """Returns the same small positive values on the host and on the device."""
    host = np.random.default_rng(0).uniform(1, 9, shape).astype(dtype)
    return host, cp.asarray(host)


def check(what: str, got: Any, want: Any) -> None:
    np.testing.assert_allclose(got.get(), want, rtol=1e-3, atol=1e-4, err_msg=what)


def elementwise() -> None:
    for dtype in (np.float32, np.float64, np.int32, np.complex64):
        host, dev = sample(dtype)
        check(f"polynomial {dtype}", dev * dev + dev, host * host + host)
        check(f"sqrt {dtype}", cp.sqrt(dev), np.sqrt(host))
        check(f"exp {dtype}", cp.exp(dev), np.exp(host))


def reductions() -> None:
    for dtype in (np.float32, np.int64):
        host, dev = sample(dtype, (64, 64))
        check(f"sum {dtype}", dev.sum(axis=0), host.sum(axis=0))
        check(f"max {dtype}", dev.max(axis=0), host.max(axis=0))
        check(f"var {dtype}", dev.var(axis=0), host.var(axis=0))
    host, dev = sample(np.float32, (64, 256))
    check("argmax", dev.argmax(axis=1), host.argmax(axis=1))


def sort_and_scan() -> None:
    for dtype in (np.float32, np.int32):
        host, dev = sample(dtype, (64, 64))
        check(f"sort {dtype}", cp.sort(dev, axis=0), np.sort(host, axis=0))
        check(f"cumsum {dtype}", dev.cumsum(axis=1), host.cumsum(axis=1))
        check(f"mask {dtype}", dev[dev > 5], host[host > 5])
        check(f"unique {dtype}", cp.unique(dev), np.unique(host))


def image_filters() -> None:
    host, dev = sample(np.float32, (128, 128))
    for name, argument in (("gaussian_filter", 1.5), ("median_filter", 3), ("maximum_filter", 5)):
        check(
            name,
            getattr(gpu_ndimage, name)(dev, argument),
            getattr(cpu_ndimage, name)(host, argument),
        )
    check("zoom", gpu_ndimage.zoom(dev, 1.5, order=1), cpu_ndimage.zoom(host, 1.5, order=1))


def raw_module() -> None:
    kernels = {
        "raise_to<float, 2>": (np.float32, 2),
        "raise_to<double, 3>": (np.float64, 3),
        "raise_to<int, 4>": (np.int32, 4),
    }
    module = cp.RawModule(
        code=TEMPLATED_SOURCE, options=("-std=c++17",), name_expressions=list(kernels)
    )
    for name, (dtype, power) in kernels.items():
        host, dev = sample(dtype)
        out = cp.empty_like(dev)
        module.get_function(name)((dev.size // 256,), (256,), (dev, out, np.int32(dev.size)))
        check(name, out, host**power)


CASES = [elementwise, reductions, sort_and_scan, image_filters, raw_module]

if __name__ == "__main__":
    for case in CASES:
        case()
    print("cupy_app: ok")
