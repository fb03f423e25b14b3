"""A program that knows nothing of cubind. It compiles Triton kernels for a named target.

Usage: triton_program.py STEP..., where a step is a function below, with numbers after colons.
"""

import hashlib
import multiprocessing
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.cache import FileCacheManager

MODULE = """#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "launcher", Py_STRINGIFY(DOC)};
PyMODINIT_FUNC PyInit_launcher(void) { assert(module.m_doc); return PyModule_Create(&module); }
"""
KEPT_ERRORS = []


class OwnManager(FileCacheManager):
    def put_group(self, filename, group):
        print("own manager", flush=True)
        return super().put_group(filename, group)


@triton.jit
def fill(out, VALUE: tl.constexpr):
    tl.store(out + tl.arange(0, 64), VALUE)


@triton.jit
def check(values):
    tl.device_assert(tl.load(values) > 0, "a value is not positive")


@triton.jit
def talk():
    tl.static_print("front end")


@triton.jit
def assemble(out):
    tl.store(out, tl.inline_asm_elementwise("nonsense $0;", "=r", [], tl.int32, True, 1))


def build(source, arch=80, **options):
    return triton.compile(source, target=GPUTarget("cuda", arch, 32), options=options)


def show(compiled):
    assert compiled.metadata.hash == compiled.hash
    assert compiled.asm["cubin"].startswith(b"\x7fELF")
    stages = hashlib.sha256(repr(sorted(compiled.asm.items())).encode()).hexdigest()
    os.write(1, f"{compiled.name} {compiled.metadata.shared} {stages}\n".encode())


def kernel(value, arch=80):
    show(build(ASTSource(fill, {"out": "*i32", "VALUE": "constexpr"}, {"VALUE": value}), arch))


def asserting_kernel():
    compiled = build(ASTSource(check, {"values": "*i32"}), debug=True)
    assert "__assertfail" in compiled.asm["ptx"]
    print(re.findall(rb"[^\0]*/triton_program.py", compiled.asm["cubin"]))


def talking_kernel():
    build(ASTSource(talk, {}))


def ir_file():
    Path("k.ttir").write_text("module { tt.func public @k(%p: !tt.ptr<i32>) { tt.return } }")
    os.utime("k.ttir", (1e9, 1e9))  # ptxas puts it in the line table.
    show(build("k.ttir"))


def gluon_kernel():
    from triton.experimental import gluon
    from triton.experimental.gluon._runtime import GluonASTSource

    @gluon.jit
    def nothing(out):
        pass

    show(build(GluonASTSource(nothing, {"out": "*i32"})))


def bad_kernel():
    try:
        build(ASTSource(assemble, {"out": "*i32"}))
    except triton.TritonError as error:
        KEPT_ERRORS.append(error)
        print("refused", flush=True)


def bad_kernel_here_and_in_a_child():
    bad_kernel()
    child = multiprocessing.get_context("fork").Process(target=bad_kernel)
    child.start()
    child.join()


def pool(count):
    """Each has looked in Triton's folder before any goes on."""
    context = multiprocessing.get_context("fork")
    barrier, make_ir = context.Barrier(count), ASTSource.make_ir
    ASTSource.make_ir = lambda *arguments: (barrier.wait(), make_ir(*arguments))[1]
    with context.Pool(count) as workers:
        workers.map(kernel, [7] * count, chunksize=1)


def watch_renames():
    def watch(event, arguments):
        if event == "os.rename" and os.path.exists(arguments[1]):
            os.write(1, b"replaced\n")

    sys.addaudithook(watch)


def at_ptxas(act):
    """Gives `act` the words of each command that assembles a kernel, before it is run."""
    run = subprocess.run

    def act_and_run(words, **settings):
        if "--gpu-name" in str(words):
            act(words)
        return run(words, **settings)

    subprocess.run = act_and_run


def die_at_ptxas():
    at_ptxas(lambda _: os.kill(os.getpid(), signal.SIGKILL))


def nvcc_at_ptxas():
    at_ptxas(lambda _: subprocess.check_call([os.environ["TEST_NVCC"], "-cubin", "k.cu"]))


def sabotage():
    """Makes other code, in a way that no key can show."""
    at_ptxas(lambda words: words.append("-O0"))


def skip_a_pass():
    triton._C.libtriton.passes.llvmir.add_di_scope = lambda _: None


def listen():
    triton.knobs.compilation.listener = lambda cache_hit, **_: os.write(
        1, f"{cache_hit=}\n".encode()
    )


def launcher():
    from triton.runtime.build import compile_module_from_src

    print(compile_module_from_src(MODULE, "launcher").__doc__)


if __name__ == "__main__":
    for step in sys.argv[1:]:
        name, *numbers = step.split(":")
        globals()[name](*map(int, numbers))
