"""A program that knows nothing of cubind. It compiles Triton kernels for a named target.

Usage: triton_program.py STEP..., where a step is a function below, with numbers after colons.
"""

import hashlib
import multiprocessing
import os
import signal
import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.cache import FileCacheManager

MODULE = """#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "launcher", "it is loaded"};
PyMODINIT_FUNC PyInit_launcher(void) { return PyModule_Create(&module); }
"""
KEPT_ERRORS = []


class OwnManager(FileCacheManager):
    def put_group(self, filename, group):
        print("own manager")
        return super().put_group(filename, group)


@triton.jit
def fill(out, VALUE: tl.constexpr):
    tl.static_assert(VALUE >= 0)
    tl.store(out + tl.arange(0, 64), VALUE)


@triton.jit
def check(values):
    tl.device_assert(tl.load(values) > 0, "a value is not positive")


def asserting_kernel():
    source = ASTSource(check, {"values": "*i32"})
    compiled = triton.compile(source, target=GPUTarget("cuda", 80, 32), options={"debug": True})
    assert "__assertfail" in compiled.asm["ptx"]


def kernel(value, arch=80):
    source = ASTSource(fill, {"out": "*i32", "VALUE": "constexpr"}, {"VALUE": value})
    compiled = triton.compile(source, target=GPUTarget("cuda", arch, 32))
    assert compiled.metadata.hash == compiled.hash
    assert compiled.asm["cubin"].startswith(b"\x7fELF")
    line = f"{sorted(compiled.asm)} {hashlib.sha256(compiled.asm['ptx'].encode()).hexdigest()}\n"
    os.write(1, line.encode())


def forget():
    """As in Inductor's main process, which names another ptxas after Triton has seen its own."""
    from triton.backends.nvidia import compiler

    compiler.get_ptxas_version = lambda *_: "another"


def bad_kernel():
    try:
        kernel(-1)
    except triton.CompilationError as error:
        KEPT_ERRORS.append(error)
        print("refused", flush=True)


def pool(count):
    with multiprocessing.get_context("fork").Pool(count) as workers:
        workers.map(kernel, [7] * count, chunksize=1)


def bad_kernel_here_and_in_a_child():
    bad_kernel()
    child = multiprocessing.get_context("fork").Process(target=bad_kernel)
    child.start()
    child.join()


def die_before_the_group_is_whole():
    FileCacheManager.put_group = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    kernel(1)


def launcher():
    from triton.runtime.build import compile_module_from_src

    print(compile_module_from_src(MODULE, "launcher").__doc__)


if __name__ == "__main__":
    for step in sys.argv[1:]:
        name, *numbers = step.split(":")
        globals()[name](*map(int, numbers))
