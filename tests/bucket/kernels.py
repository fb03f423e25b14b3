"""Knows nothing of cubind. Compiles kernels FIRST up to END with NVRTC, and prints their digests.

Usage: kernels.py LIBRARY FIRST END [--shuffle SEED] [--stay] [WORD]...
"""

import ctypes
import hashlib
import random
import sys

nvrtc = ctypes.CDLL(sys.argv[1])


def digest_of(number):
    text = (
        f'#include "factor.h"\nextern "C" __global__ void k(int* x) {{ *x *= FACTOR + {number}; }}'
    )
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), text.encode(), b"k.cu", 0, 0, 0) == 0
    options = (ctypes.c_char_p * 2)(b"-arch=sm_80", b"-I.")
    assert nvrtc.nvrtcCompileProgram(program, 2, options) == 0
    assert nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size)) == 0
    code = ctypes.create_string_buffer(size.value)
    assert nvrtc.nvrtcGetCUBIN(program, code) == 0
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return hashlib.sha256(code.raw).hexdigest()


numbers = list(range(int(sys.argv[2]), int(sys.argv[3])))
if "--shuffle" in sys.argv:
    random.Random(sys.argv[sys.argv.index("--shuffle") + 1]).shuffle(numbers)
for each in numbers:
    print(each, digest_of(each), flush=True)
if "--stay" in sys.argv:
    sys.stdin.read()
