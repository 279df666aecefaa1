"""The memory that a call holds beyond its results, by the peak of the process. Linux only."""

import ctypes
import re
from pathlib import Path

from benchmarks.timing import Call


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def peak_megabytes(call: Call) -> float:
    """The most that the process holds during the call, beyond what it held before."""
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would hide what the call takes
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _megabytes("VmRSS")
    call()
    return _megabytes("VmHWM") - before
