"""A PyTorch extension with a CUDA source, built by torch.utils.cpp_extension.load.

Exits non-zero on a wrong result. The source and PyTorch's build folder are in the home folder.
"""

from pathlib import Path

import torch
from torch.utils.cpp_extension import load

SOURCE = """#include <torch/extension.h>
__global__ void Square(float* x) { x[threadIdx.x] *= x[threadIdx.x]; }
void square(torch::Tensor x) { Square<<<1, x.numel()>>>(x.data_ptr<float>()); }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("square", &square); }
"""

if __name__ == "__main__":
    source = Path.home() / "square.cu"
    if not source.exists():
        source.write_text(SOURCE)
    values = torch.arange(128.0, device="cuda")
    load("square", [str(source)]).square(values)
    torch.testing.assert_close(values.cpu(), torch.arange(128.0) ** 2)
    print("extension_app: ok")
