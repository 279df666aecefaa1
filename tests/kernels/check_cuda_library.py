"""Checks that the CUDA library loads, has every operator, and runs on any GPU."""

import torch

from torch_pool._runtime import loader, self_check

assert loader.FAILURES["cuda"] is None, loader.FAILURES["cuda"]
has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("torch_pool::")]
on_cpu = {name for name in names if has_kernel(name, "CPU")}
on_cuda = {name for name in names if has_kernel(name, "CUDA")}
assert on_cpu and on_cuda == on_cpu, on_cpu ^ on_cuda
for index in range(torch.cuda.device_count()):
    failure = self_check.failure_on(torch.device("cuda", index))
    assert failure is None, failure
print(f"torch {torch.__version__}: all {len(on_cuda)} operators have a CUDA kernel")
