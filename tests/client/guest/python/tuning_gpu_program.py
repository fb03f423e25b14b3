"""Tunes kernels on a GPU, checks their values, and prints how many times it read a GPU timer.

The step `templates` prints instead how many kernels the main thread compiled.

Usage: tuning_gpu_program.py STEP
"""

import sys
import threading

import torch
import triton
import triton.language as tl
from torch._inductor.async_compile import AsyncCompile
from torch.nn.attention.flex_attention import flex_attention

readings = []
elapsed_time = torch.cuda.Event.elapsed_time
torch.cuda.Event.elapsed_time = lambda *events: readings.append(1) or elapsed_time(*events)


def clear(arguments):
    arguments["count"].zero_()


@triton.autotune(
    [triton.Config({"BLOCK": block}, pre_hook=clear) for block in (64, 128, 256)],
    key=["size"],
    reset_to_zero=["total"],
    restore_value=["values"],
)
@triton.heuristics({"STEPS": lambda arguments: arguments["size"] // arguments["BLOCK"]})
@triton.jit
def add_up(values, total, count, size, BLOCK: tl.constexpr, STEPS: tl.constexpr):
    for step in range(STEPS):
        at = values + step * BLOCK + tl.arange(0, BLOCK)
        tl.atomic_add(total, tl.sum(tl.load(at)))
        tl.store(at, tl.load(at) + 1)
    tl.atomic_add(count, 1)


# The last candidate needs more shared memory than any GPU has.
@triton.autotune(
    [triton.Config({"TILE": t}, num_stages=s) for t, s in ((32, 2), (64, 3), (128, 12))], key=[]
)
@triton.jit
def product(a, b, out, SIZE: tl.constexpr, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, SIZE, TILE):
        inner = start + tl.arange(0, TILE)
        left = tl.load(a + rows * SIZE + inner[None, :])
        total += tl.dot(left, tl.load(b + inner[:, None] * SIZE + columns))
    tl.store(out + rows * SIZE + columns, total)


def sample(*shape):
    return torch.randn(*shape, device="cuda", dtype=torch.float16) / 8


def kernels():
    values = torch.ones(1024, device="cuda")
    total, count = torch.full((2, 4), 7.0, device="cuda")
    add_up[(1,)](values, total, count, 1024)
    assert (total[0].item(), count[0].item(), values.unique().tolist()) == (1024, 1, [2])

    a, b, out = sample(2048, 2048), sample(2048, 2048), torch.empty(2048, 2048, device="cuda")
    product[lambda tile: (2048 // tile["TILE"],) * 2](a, b, out, 2048)
    torch.testing.assert_close(out, a.float() @ b.float(), rtol=1e-2, atol=1e-2)


def graphs():
    def layer(x, weights):
        return (x @ weights).relu().float().softmax(-1).sum(0) * 2

    inputs = sample(1024, 1023), sample(1023, 2048)
    tuned = torch.compile(layer, mode="max-autotune-no-cudagraphs")
    torch.testing.assert_close(tuned(*inputs), layer(*inputs), rtol=2e-2, atol=2e-2)

    inputs = [sample(1, 2, 256, 64) for _ in range(3)]
    tuned = torch.compile(flex_attention, mode="max-autotune-no-cudagraphs")
    want = torch.nn.functional.scaled_dot_product_attention(*inputs)
    torch.testing.assert_close(tuned(*inputs), want, rtol=2e-2, atol=2e-2)


def templates():
    """With Inductor's pool of processes ready, as in any program that has run for a while."""
    compiles = []

    def note_ptxas(event, details):
        if event == "subprocess.Popen" and "--gpu-name" in str(details[1]):
            compiles.append(threading.current_thread())

    a, b = sample(256, 512), sample(512, 256)
    AsyncCompile.wait_pool_ready()
    sys.addaudithook(note_ptxas)
    tuned = torch.compile(torch.mm, mode="max-autotune-no-cudagraphs")
    torch.testing.assert_close(tuned(a, b), a @ b, rtol=2e-2, atol=2e-2)
    assert readings, "nothing was tuned"
    return compiles.count(threading.main_thread())


if __name__ == "__main__":
    count = globals()[sys.argv[1]]()
    print(len(readings) if count is None else count)
