"""PyTorch's attention through cuDNN, which drives NVRTC by a private entry point.

The result and its gradient are checked against the plain formula; exits non-zero on a mismatch.
"""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention


def attend(backend: SDPBackend, dtype: torch.dtype) -> list[torch.Tensor]:
    torch.manual_seed(0)
    query, key, value = (
        torch.randn(2, 4, 256, 64, device="cuda").half().to(dtype).requires_grad_()
        for _ in range(3)
    )
    with sdpa_kernel(backend):
        out = scaled_dot_product_attention(query, key, value, is_causal=True)
    out.sum().backward()
    return [out.float(), query.grad.float()]


if __name__ == "__main__":
    got = attend(SDPBackend.CUDNN_ATTENTION, torch.float16)
    want = attend(SDPBackend.MATH, torch.float32)
    torch.testing.assert_close(got, want, rtol=2e-2, atol=2e-2)
    print("attention_app: ok")
