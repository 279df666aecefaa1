"""Beyond its results, a call needs only cache-sized scratch."""

import json
import sys

import pytest

import support

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# Prints, for each call, how many MB beyond its results the process held, at two sizes.
MEASURE = r"""
import json, re, torch
from torch_pool import functional as P, grad

def megabytes(field):
    return int(re.search(field + r":\s+(\d+)", open("/proc/self/status").read())[1]) / 1024

def scratch(call, input):
    open("/proc/self/clear_refs", "w").write("5")  # resets the peak
    before = megabytes("VmRSS")
    results = call(input)
    results = results if isinstance(results, tuple) else (results,)
    return megabytes("VmHWM") - before - sum(result.nbytes for result in results) / 2**20

def image(rows, dtype):
    values = torch.ones(1, 8, rows, 1000, dtype=dtype)
    if dtype.is_floating_point:
        values[..., ::7, 5] = torch.nan
    return values

FORMS = {
    "default": lambda x: x,
    "channels-last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.mT,
    "cropped": lambda x: x[..., 1:-1],
    "expanded": lambda x: x[:, :1].expand_as(x),
}
SMALL = {
    "max": lambda x: P.max_pool(x, (3, 3), 2, 1),
    "sum": lambda x: P.sum_pool(x, (10, 10)),
    "average": lambda x: P.avg_pool(x, (3, 3), 2, 1, count_include_pad=False),
}
LARGE = {
    "global max": lambda x: P.max_pool(x, x.shape[2:], return_indices=True),
    "global average": lambda x: P.avg_pool(x, x.shape[2:]),
    "overlapping": lambda x: P.max_pool(x, (x.shape[2] // 2, 100), (x.shape[2] // 16, 25)),
    "overlapping, with indices": lambda x: P.max_pool(
        x, (x.shape[2] // 2, 100), (x.shape[2] // 16, 25), return_indices=True
    ),
    "backward": lambda x: grad.sum_pool(x, x.shape, (3, 3), 1, 1),
}
found = {}
for dtype in map(torch.__dict__.get, DTYPES):
    for form, lay_out in FORMS.items():
        inputs = [lay_out(image(rows, dtype)) for rows in (200, 2000)]
        calls = SMALL | LARGE if form in ("default", "channels-last") else SMALL
        for name, call in calls.items():
            if name == "backward" and not dtype.is_floating_point:
                continue
            if (name, dtype) == ("average", torch.int64):  # divides in a second pass
                continue
            call(inputs[0])  # starts the threads, and loads the code
            found[f"{name}, {dtype}, {form}"] = [scratch(call, input) for input in inputs]
found["copy"] = scratch(lambda x: x.clone().max(), image(2000, torch.int8))
print(json.dumps(found))
"""


def test_scratch_does_not_grow_with_the_input():
    dtypes = [str(t).removeprefix("torch.") for t in (*support.FLOATS, *support.INTEGERS)] + [
        "bool"
    ]
    # The allocator must return freed memory, or it would hide the next call's.
    settings = {
        "MALLOC_MMAP_THRESHOLD_": "65536",
        "TORCH_POOL_HUGE_PAGES": "0",
        "OMP_NUM_THREADS": "2",
    }
    found = json.loads(support.run_python(f"DTYPES = {dtypes}\n{MEASURE}", **settings).stdout)
    assert found.pop("copy") > 12, "the measurement misses a copy of the smallest type"
    # Overlapping windows may add one window's rows: here, at the least, 1000 of 8000 bytes.
    allowed = {name: 4 + 7.6 * name.startswith("overlapping") for name in found}
    assert {name: sizes for name, sizes in found.items() if max(sizes) > allowed[name]} == {}
