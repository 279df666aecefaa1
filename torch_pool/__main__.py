"""`python -m torch_pool` says what is installed and what it runs on."""

import platform

import numpy
import torch

from torch_pool import __version__
from torch_pool._runtime import loader, self_check


def _state_of(gpu: torch.device) -> str:
    card = "{}, compute capability {}.{}".format(
        torch.cuda.get_device_name(gpu), *torch.cuda.get_device_capability(gpu)
    )
    if loader.FAILURES["cuda"]:
        return f"{card}: uses stock operators, since the CUDA kernels are not loaded"
    if failure := self_check.failure_on(gpu):
        return f"{card}: uses stock operators, since it failed the self-check: {failure}"
    return f"{card}: passed the self-check, so our functions and modules use our kernels"


def _gpus() -> dict[str, str]:
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    lines = {f"GPU {gpu.index}": _state_of(gpu) for gpu in gpus}
    if gpus and not loader.FAILURES["cuda"]:
        lines["torch's pooling"] = (
            'enable() leaves it alone on a GPU; enable(["cpu", "cuda"]) takes the large calls '
            "with overlapping windows"
        )
    if torch.backends.mps.is_available():
        lines["MPS"] = "uses stock operators"
    return lines


def _report() -> dict[str, object]:
    return {
        "torch_pool": __version__,
        "torch": torch.__version__,
        "numpy": numpy.__version__,
        "python": platform.python_version(),
        **{
            f"{device.upper()} kernels": f"not loaded: {failure}" if failure else "loaded"
            for device, failure in loader.FAILURES.items()
        },
        **_gpus(),
        "portable back end": "available",
        "instruction set": "none" if loader.FAILURES["cpu"] else loader.instruction_set(),
        "threads": torch.get_num_threads(),
    }


if __name__ == "__main__":
    for _name, _value in _report().items():
        print(f"{_name + ':':<19}{_value}")
