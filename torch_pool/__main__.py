"""`python -m torch_pool` says what is installed and what it runs on."""

import platform

import numpy
import torch

from torch_pool import __version__
from torch_pool._backends.native import loader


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
        "portable back end": "available",
        "instruction set": "none" if loader.FAILURES["cpu"] else loader.instruction_set(),
        "threads": torch.get_num_threads(),
    }


if __name__ == "__main__":
    for _name, _value in _report().items():
        print(f"{_name + ':':<19}{_value}")
