"""`python -m torch_pool` says what is installed and what it runs on."""

import platform

import numpy
import torch

from torch_pool import __version__
from torch_pool._runtime import loader, self_check


def _gpus() -> list[torch.device]:
    count = torch.cuda.device_count() if "cuda" in loader.DEVICES else 0
    return [torch.device("cuda", index) for index in range(count)]


def _state_of(gpu: torch.device) -> str:
    failure = self_check.failure_on(gpu)
    card = "{}, compute capability {}.{}".format(
        torch.cuda.get_device_name(gpu), *torch.cuda.get_device_capability(gpu)
    )
    return f"{card}: {f'failed the self-check: {failure}' if failure else 'passed the self-check'}"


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
        **{f"GPU {gpu.index}": _state_of(gpu) for gpu in _gpus()},
        "portable back end": "available",
        "instruction set": "none" if loader.FAILURES["cpu"] else loader.instruction_set(),
        "threads": torch.get_num_threads(),
    }


if __name__ == "__main__":
    for _name, _value in _report().items():
        print(f"{_name + ':':<19}{_value}")
