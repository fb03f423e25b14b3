"""Compiles and links through NVIDIA's cuda-bindings, here and in a spawned process."""

import hashlib
import multiprocessing

from cuda.bindings import nvjitlink, nvrtc

SOURCE = b'extern "C" __global__ void k(int* x) { *x = 42; }'


def build() -> None:
    _, program = nvrtc.nvrtcCreateProgram(SOURCE, b"k.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, 2, [b"-arch=sm_80", b"-dlto"])
    ltoir = bytes(nvrtc.nvrtcGetLTOIRSize(program)[1])
    nvrtc.nvrtcGetLTOIR(program, ltoir)
    nvrtc.nvrtcDestroyProgram(program)

    link = nvjitlink.create(2, ["-arch=sm_80", "-lto"])
    nvjitlink.add_data(link, nvjitlink.InputType.LTOIR, ltoir, len(ltoir), "k")
    nvjitlink.complete(link)
    cubin = bytearray(nvjitlink.get_linked_cubin_size(link))
    nvjitlink.get_linked_cubin(link, cubin)
    nvjitlink.destroy(link)
    print(status.name, hashlib.sha256(cubin).hexdigest(), flush=True)


if __name__ == "__main__":
    build()
    child = multiprocessing.get_context("spawn").Process(target=build)
    child.start()
    child.join()
    raise SystemExit(child.exitcode)
