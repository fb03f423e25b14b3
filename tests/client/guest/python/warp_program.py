"""Compiles with Warp for sm_90, with no GPU, and prints a digest of each result.

Each argument is a Python expression over this file's functions.
"""

import ctypes
import hashlib
import importlib
import os
import sys
import types
from pathlib import Path

import warp as wp
from warp._src import build

wp.config.log_level = wp.LOG_WARNING
sys.path.insert(0, os.getcwd())


def digest(*parts):
    return hashlib.sha256(b"".join(parts)).hexdigest()


def module():
    """Builds kernels.py as a program would."""
    paths = wp.compile_aot_module(importlib.import_module("kernels"), arch=90, use_ptx=False)
    return digest(*(path.read_bytes() for path in paths))


def cuda(head="", value="1", ending="cubin", arch=90, folders=(), **options):
    """Builds a source without Warp's own headers, which takes a tenth of the time."""
    wp.init()
    source = Path(wp.config.kernel_cache_dir, "small.cu")
    source.write_text(
        f'{head}\nextern "C" __global__ void k(float* a, int n) {{\n'
        f"  for (int i = 0; i < n; ++i) a[i] = a[i + 1] / sinf(a[i]) + a[i] * ({value});\n}}\n"
    )
    output = source.with_suffix("." + ending)
    output.unlink(missing_ok=True)
    folders = [os.path.abspath(folder) for folder in folders]
    try:
        build.build_cuda(
            str(source), arch, str(output), pch_dir=None, extra_include_dirs=folders, **options
        )
    except Exception as error:
        return str(error)
    return digest(output.read_bytes())


def linked(number):
    """Links with LTO-IR that differs only after its first NUL."""
    wp.init()
    source = Path(wp.config.kernel_cache_dir, "part.cu")
    source.write_text(f'extern "C" __device__ float part() {{ return {number}; }}')
    build.build_cuda(str(source), 90, f"{source}.ltoir", pch_dir=None)
    part = Path(f"{source}.ltoir").read_bytes()
    return cuda('extern "C" __device__ float part();', "part()", ltoirs=[part])


def new_builder():
    wp.init()
    return types.SimpleNamespace(ltoirs={}, ltoirs_decl={}, fatbins={}, shared_memory_bytes={})


def call_of(symbol, pointers, **inputs):
    head = f'extern "C" __device__ void {symbol}({", ".join(["float*"] * pointers)});'
    return cuda(head, f"{symbol}({', '.join('a' * pointers)}), 1", **inputs)


def fft(size):
    symbol, code, shared_memory = build.build_lto_fft(90, size, 2, "forward", 0, 5, new_builder())
    return f"{shared_memory} bytes, {call_of(symbol, 2, ltoirs=[code])}"


def dot():
    operands = [wp.float32] * 3 + ["rowmajor"] * 3
    symbol, code = build.build_lto_dot(4, 4, 4, *operands, 90, 32, new_builder())
    return call_of(symbol, 5, ltoirs=[code])


def solver():
    builder = new_builder()
    problem = (4, 4, 1, "potrf", 2, -1, -1, "rowmajor", "rowmajor", 1)
    symbol, code = build.build_lto_solver(*problem, 90, 5, 32, "(float*, int*)", builder)
    return call_of(symbol, 2, ltoirs=[code], fatbins=list(builder.fatbins.values()))


def write(name, text):
    Path(name).write_text(text)


def change_a_parameter():
    """As a later Warp might."""
    load = wp._src.context.Runtime.load_dll
    wp._src.context.Runtime.load_dll = lambda *arguments: OtherLibrary(load(*arguments)._name)


class OtherLibrary(ctypes.CDLL):
    def __getitem__(self, name):
        function = super().__getitem__(name)
        return OtherFunction() if name == "wp_cuda_compile_fft" else function


class OtherFunction:
    def __setattr__(self, name, value):
        vars(self)[name] = [*value, ctypes.c_int] if name == "argtypes" else value


for expression in sys.argv[1:]:
    print(eval(expression))
