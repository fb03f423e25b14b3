"""A PyTorch program whose kernels come from NVRTC. Results are checked against the CPU.

Exits non-zero on a mismatch. The jiterator's own disk cache is
$PYTORCH_KERNEL_CACHE_PATH (default: ~/.cache/torch/kernels).
"""

import torch
from torch.cuda import jiterator

SAXPY_SOURCE = r"""
extern "C" __global__ void saxpy(const float* x, const float* y, float* out, int a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a * x[i] + y[i];
}
"""


def sample(dtype: torch.dtype, seed: int = 0) -> torch.Tensor:
    """Returns values in (0.1, 0.9), where every function used below is well behaved."""
    generator = torch.Generator().manual_seed(seed)
    return torch.rand(4096, dtype=dtype, generator=generator) * 0.8 + 0.1


def check(what: str, got: torch.Tensor, want: torch.Tensor) -> None:
    torch.testing.assert_close(got.cpu(), want, rtol=1e-3, atol=1e-4, msg=lambda m: f"{what}: {m}")


def special_functions() -> None:
    names = ("i0e", "i1", "ndtri", "digamma", "entr", "sinc")
    for dtype in (torch.float32, torch.float64):
        x = sample(dtype)
        for name in names:
            function = getattr(torch.special, name)
            check(f"{name} {dtype}", function(x.cuda()), function(x))


def complex_functions() -> None:
    for dtype in (torch.complex64, torch.complex128):
        z = sample(dtype)
        for function in (torch.exp, torch.log, torch.sqrt, torch.sin, torch.sigmoid, torch.abs):
            check(f"{function.__name__} {dtype}", function(z.cuda()), function(z))
    rows = sample(torch.complex64).view(-1, 4)
    check("prod", rows.cuda().prod(dim=1), rows.prod(dim=1))


def user_jiterator() -> None:
    blend = jiterator._create_jit_fn(
        "template <typename T> T blend(T x, T y, T alpha) "
        "{ return alpha * x + (T(1) - alpha) * y; }",
        alpha=0.5,
    )
    for dtype in (torch.float32, torch.float64):
        x, y = sample(dtype, seed=1), sample(dtype, seed=2)
        want = 0.25 * x + 0.75 * y
        check(f"blend {dtype}", blend(x.cuda(), y.cuda(), alpha=0.25), want)
        check(f"strided blend {dtype}", blend(x.cuda()[::2], y.cuda()[::2], alpha=0.25), want[::2])


def compile_kernel() -> None:
    saxpy = torch.cuda._compile_kernel(SAXPY_SOURCE, "saxpy")
    x, y = sample(torch.float32, seed=1), sample(torch.float32, seed=2)
    out = torch.empty_like(x, device="cuda")
    saxpy(grid=(len(x) // 256, 1, 1), block=(256, 1, 1), args=[x.cuda(), y.cuda(), out, 3, len(x)])
    check("saxpy", out, 3 * x + y)


CASES = [special_functions, complex_functions, user_jiterator, compile_kernel]

if __name__ == "__main__":
    for case in CASES:
        case()
    print("torch_app: ok")
