"""Beyond its results, a call needs only cache-sized scratch."""

import json

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from torch_pool import functional, grad

import support

pytestmark = support.linux_only

# How many MB beyond its results the process holds during a call.
SCRATCH = r"""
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
"""
# Prints that for each call, at two sizes.
MEASURE = r"""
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
}
MODES = ("zeros", "replicate", "reflect", "circular", "symmetric")
OPTIONS = {
    f"{pool.__name__}, {name}": lambda x, f=pool, option=option: f(x, (3, 3), 1, 1, **option(x))
    for pool in (P.max_pool, P.avg_pool)
    for name, option in {
        **{mode: lambda x, mode=mode: {"padding_mode": mode} for mode in MODES},
        "mask": lambda x: {"mask": MASK[..., : x.shape[2], :]},
        "broadcast mask": lambda x: {"mask": MASK[:, :1, : x.shape[2]], "padding_mode": "reflect"},
    }.items()
} | {
    "indices": lambda x: P.min_pool(x, (3, 3), 1, 2, return_indices=True, padding_mode="reflect"),
    "masked global average": lambda x: P.avg_pool(x, x.shape[2:], mask=MASK[..., : x.shape[2], :]),
    "far padding": lambda x: P.max_pool(x, (3, 3), 10**4, 10**5, padding_mode="replicate"),
    "switches": lambda x: P.max_switches(x, (3, 3), 1, 1, ties="all"),
    "median": lambda x: P.median_pool(x, (3, 3), 2, 1, mask=MASK[..., : x.shape[2], :]),
    "overlapping medians": lambda x: P.median_pool(x[:, :1, :200], (31, 31), 1),
    "footprint": lambda x: P.max_pool(x, None, 1, 3, footprint=torch.eye(7)),
    "large median": lambda x: P.median_pool(x, (20, 20), 40),
    "global median": lambda x: P.median_pool(x[:, :1], None, dims=(2, 3)),
    "another order": lambda x: P.max_pool1d(x[0].movedim(0, -1), 3, 1, 1),
}
OF_FLOATS = {
    "variance": lambda x: P.var_pool(x, (7, 7), 1, 3, padding_mode="symmetric"),
    "min_count": lambda x: P.max_pool(x, (3, 3), 1, min_count=5, mask=MASK[..., : x.shape[2], :]),
    "masked deviation": lambda x: P.std_pool(x, None, dims=(2, 3), mask=MASK[..., : x.shape[2], :]),
    "sum's": lambda x: grad.sum_pool(x, x.shape, (3, 3), 1, 1),
    "masked average's": lambda x: grad.avg_pool(
        x, x.shape, (3, 3), 1, 1, mask=MASK[..., : x.shape[2], :], padding_mode="circular"
    ),
    **{
        f"maximum's, {ties}": lambda x, ties=ties: grad.max_pool(x, x, (3, 3), 1, 1, ties=ties)
        for ties in ("first", "all", "split")
    },
}
MASK = torch.rand(1, 8, 2000, 1000) < 0.9
found = {}
for dtype in map(torch.__dict__.get, DTYPES):
    for form, lay_out in FORMS.items():
        inputs = [lay_out(image(rows, dtype)) for rows in (200, 2000)]
        calls = SMALL
        if form in ("default", "channels-last"):
            calls = SMALL | LARGE | OPTIONS | (OF_FLOATS if dtype.is_floating_point else {})
        for name, call in calls.items():
            call(inputs[0])  # starts the threads, and loads the code
            found[f"{name}, {dtype}, {form}"] = [scratch(call, input) for input in inputs]

def train(x, **options):
    y = P.max_pool(x.requires_grad_(), (3, 3), 1, 1, **options)
    return y, torch.autograd.grad(y, x, x)[0], MASK  # the last is as large as the offsets

for options in ({"ties": "all"}, {"ties": "split"}, {"mask": MASK, "padding_mode": "reflect"}):
    step = lambda x: train(x, **options)[: 2 if "ties" in options else 3]
    name = "training, " + options.get("ties", "masked")
    found[name] = [scratch(step, image(2000, torch.float32)) for _ in "12"][1:]
found["copy"] = scratch(lambda x: x.clone().max(), image(2000, torch.int8))
print(json.dumps(found))
"""


# The allocator must return freed memory, or it would hide the next call's.
SETTINGS = {"MALLOC_MMAP_THRESHOLD_": "65536", "TORCH_POOL_HUGE_PAGES": "0", "OMP_NUM_THREADS": "2"}
OTHER_LANES = ("float64", "bfloat16", "bool", "int8", "int32", "int64")


@pytest.mark.parametrize("dtypes", support.sampled([("float32",), OTHER_LANES], [("float32",)]))
def test_scratch_does_not_grow_with_the_input(dtypes):
    found = json.loads(
        support.run_python(f"DTYPES = {dtypes}\n{SCRATCH}{MEASURE}", **SETTINGS).stdout
    )
    assert found.pop("copy") > 12, "the measurement misses a copy of the smallest type"
    # Overlapping windows may add one window's rows: here, at the least, 1000 of 8000 bytes.
    allowed = {name: 4 + 7.6 * name.startswith("overlapping") for name in found}
    assert {name: sizes for name, sizes in found.items() if max(sizes) > allowed[name]} == {}


STRIDES_AND_GAPS = """
def step(pool, *window, **options):
    def call(x):
        y = pool(x.requires_grad_(), *window, **options)
        return y, torch.autograd.grad(y, x, y)[0]
    return call

def far(pool):
    return step(pool, None, 10**7, 10**7, footprint=[[0, 1, 0], [1, 1, 1], [0, 1, 0]])

signal, ends = torch.randn(2 * 10**6), torch.arange(4001) % 4000 == 0
long = ((10**6,), 10**5)
calls = {
    "long average": (step(P.avg_pool, *long), signal),
    "long variance": (step(P.var_pool, *long), signal),
    "long ties": (step(P.max_pool, *long, ties="split"), signal),
    "long and dilated": (step(P.avg_pool, (10**5,), 10**5, dilation=2), signal),
    "long, two columns": (step(P.sum_pool, (48000, 1), (12000, 1)), signal.view(-1, 2)),
    "two taps": (lambda x: P.sum_pool(x, None, 1, footprint=ends[:, None]), signal.view(-1, 250)),
    **{f"far {p.__name__}": (far(p), torch.randn(32, 32)) for p in (P.max_pool, P.var_pool)},
}
for call, x in calls.values():
    call(x.detach())
print(json.dumps({name: scratch(call, x.detach()) for name, (call, x) in calls.items()}))
"""


def test_scratch_does_not_grow_with_strides_and_gaps():
    found = json.loads(support.run_python(SCRATCH + STRIDES_AND_GAPS, **SETTINGS).stdout)
    assert {name: size for name, size in found.items() if size > 4} == {}


class Largest(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and not operator.is_view:
            self.elements = max(self.elements, result.numel())
        return result


ROLLING = {
    "deviation": functional.std_pool,
    "winners": lambda *call: functional.max_pool(*call, return_indices=True),
    "ties": lambda x, *window: functional.max_pool(x.requires_grad_(), *window, ties="split"),
    "mean": functional.avg_pool,
    "gradient of ties": lambda x, *window: grad.max_pool(x, x, *window, ties="split"),
    "gradient of a mean": lambda x, *window: grad.avg_pool(x, x.shape, *window),
    "median": functional.median_pool,
}


@pytest.mark.parametrize(
    "backend", [pytest.param("portable", marks=pytest.mark.portable)], indirect=True
)
@pytest.mark.parametrize("name", ROLLING)
def test_the_decomposition_does_not_grow_with_the_window(name, backend):
    input = torch.empty(64, 100_000, device="meta")
    with Largest() as largest:
        ROLLING[name](input, (250,), 1, "causal")
    assert input.numel() <= largest.elements <= 3 * input.numel()
