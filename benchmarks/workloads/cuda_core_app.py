"""A cuda.core program: CUB kernels and user operators, compiled to LTO-IR and linked.

Every result is checked against NumPy; exits non-zero on a mismatch.
It uses no disk cache of its own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from cuda import pathfinder
from cuda.bindings import driver
from cuda.core import Device, LaunchConfig, Linker, LinkerOptions, Program, ProgramOptions, launch

THREADS = 256
BLOCKS = 16
C_TYPES = {np.float32: "float", np.float64: "double"}

# Both kernels apply transform(), which is only defined at link time.
REDUCE_SOURCE = r"""
#include <cub/block/block_reduce.cuh>
extern __device__ REAL transform(REAL x);
extern "C" __global__ void apply(const REAL* x, REAL* out) {
    using Reduce = cub::BlockReduce<REAL, THREADS>;
    __shared__ Reduce::TempStorage storage;
    REAL total = Reduce(storage).Sum(transform(x[blockIdx.x * THREADS + threadIdx.x]));
    if (threadIdx.x == 0) out[blockIdx.x] = total;
}
"""
SCAN_SOURCE = r"""
#include <cub/block/block_scan.cuh>
extern __device__ REAL transform(REAL x);
extern "C" __global__ void apply(const REAL* x, REAL* out) {
    using Scan = cub::BlockScan<REAL, THREADS>;
    __shared__ Scan::TempStorage storage;
    int i = blockIdx.x * THREADS + threadIdx.x;
    Scan(storage).InclusiveSum(transform(x[i]), out[i]);
}
"""
TRANSFORMS: dict[str, Callable[[Any], Any]] = {
    "x * x": np.square,
    "log1p(x)": np.log1p,
    "exp(-x) + tanh(x)": lambda x: np.exp(-x) + np.tanh(x),
    "pow(x, REAL(1.5))": lambda x: x**1.5,
}


def compile_to_ltoir(source: str, name: str, dtype: type, arch: str) -> Any:
    options = ProgramOptions(
        name=name,
        arch=arch,
        std="c++17",
        relocatable_device_code=True,
        link_time_optimization=True,
        define_macro=[("REAL", C_TYPES[dtype]), ("THREADS", str(THREADS))],
        include_path=[pathfinder.find_nvidia_header_directory(lib) for lib in ("cccl", "cudart")],
    )
    return Program(source, "c++", options=options).compile("ltoir")


def link_with_transform(kernel_ir: Any, expression: str, dtype: type, arch: str) -> Any:
    source = f"__device__ REAL transform(REAL x) {{ return {expression}; }}"
    transform_ir = compile_to_ltoir(source, "transform.cu", dtype, arch)
    options = LinkerOptions(arch=arch, link_time_optimization=True)
    return Linker(kernel_ir, transform_ir, options=options).link("cubin")


def must(result: tuple[Any, ...]) -> None:
    if result[0] != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(result[0])


def run(device: Device, cubin: Any, x: Any, out_shape: tuple[int, ...]) -> Any:
    stream = device.create_stream()
    out = np.empty(out_shape, x.dtype)
    dev_x = device.allocate(x.nbytes, stream=stream)
    dev_out = device.allocate(out.nbytes, stream=stream)
    must(driver.cuMemcpyHtoDAsync(dev_x.handle, x.ctypes.data, x.nbytes, stream.handle))
    launch(
        stream, LaunchConfig(grid=BLOCKS, block=THREADS), cubin.get_kernel("apply"), dev_x, dev_out
    )
    must(driver.cuMemcpyDtoHAsync(out.ctypes.data, dev_out.handle, out.nbytes, stream.handle))
    stream.sync()
    dev_x.close(stream)
    dev_out.close(stream)
    return out


def check_all_transforms(source: str, name: str, reference: Callable[..., Any]) -> None:
    device = Device()
    device.set_current()
    arch = f"sm_{device.arch}"
    for dtype in C_TYPES:
        x = np.random.default_rng(0).uniform(1, 9, (BLOCKS, THREADS)).astype(dtype)
        kernel_ir = compile_to_ltoir(source, name, dtype, arch)
        for expression, transform in TRANSFORMS.items():
            want = reference(transform(x), axis=1)
            got = run(
                device, link_with_transform(kernel_ir, expression, dtype, arch), x, want.shape
            )
            np.testing.assert_allclose(got, want, rtol=1e-4, err_msg=f"{name} {expression} {dtype}")


def block_reduce() -> None:
    check_all_transforms(REDUCE_SOURCE, "reduce.cu", np.sum)


def block_scan() -> None:
    check_all_transforms(SCAN_SOURCE, "scan.cu", np.cumsum)


CASES = [block_reduce, block_scan]

if __name__ == "__main__":
    for case in CASES:
        case()
    print("cuda_core_app: ok")
