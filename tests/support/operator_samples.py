"""Valid calls of the operators in `torch.ops.torch_pool`, as (operator, arguments)."""

import torch

import support

ops = torch.ops.torch_pool
WINDOWS = {
    "dims": [-2, -1],
    "input_size": [6, 7],
    "output_size": [3, 4],
    "kernel_size": [3, 3],
    "stride": [2, 2],
    "dilation": [1, 1],
    "padding": [1, 1, 1, 1],
    "order": [],
}
OPTIONS = {
    "padding_mode": "ignore",
    "min_count": 0,
    "ties": "first",
    "count_include_pad": True,
    "divisor_override": None,
    "correction": 1.0,
    "q": 0.5,
    "interpolation": "lower",
    "footprint": None,
    "q_tensor": None,
    "parameters": [],
    "which": 0,
    "other": None,
}


def options(reduction="max", **changes):
    return (reduction, *(WINDOWS | OPTIONS | changes).values())


def floats(height, width, tracked=True):
    return torch.randn(2, 3, height, width, device=support.DEVICE).round().requires_grad_(tracked)


def inputs(tracked=True):
    return floats(6, 7, tracked)


def outputs(tracked=True):
    return floats(3, 4, tracked)


def mask():
    return torch.rand(2, 1, 6, 7, device=support.DEVICE) < 0.7


def kept(reduction="max"):
    return ops.pool_and_keep(inputs(False), None, *options(reduction))[1]


def indices():
    return torch.randperm(42, device=support.DEVICE)[:12].view(3, 4).repeat(2, 3, 1, 1)


def sample(name, reduction, tensors, other=None, **changes):
    def make(order):
        rest = options(reduction, order=order, other=other and other(), **changes)
        return getattr(ops, name).default, (*tensors(), *rest)

    return make


def at_input():
    return inputs(False), mask(), None


SAMPLES = {
    "min": sample("pool", "min", lambda: (inputs(), mask()), padding_mode="reflect"),
    "ties": sample("pool", "max", lambda: (inputs(), None), ties="split", min_count=1),
    "mean": sample("pool", "mean", lambda: (inputs(), mask()), padding_mode="zeros"),
    "integer sum": sample("pool", "sum", lambda: (inputs(False).short(), None)),
    "integer mean": sample(
        "pool", "mean", lambda: (inputs(False).to(torch.int8), None), divisor_override=5
    ),
    "deviation": sample("pool", "std", lambda: (inputs(), None), correction=0.5),
    "median": sample("pool", "quantile", lambda: (inputs(), None)),
    "quantile": sample(
        "pool", "quantile", lambda: (inputs(), mask()), q=0.3, interpolation="linear"
    ),
    "quantile at a tensor": sample(
        "pool", "quantile", lambda: (inputs(), None), q_tensor=torch.tensor(0.7)
    ),
    "quantiles": sample(
        "pool_and_keep", "quantile", lambda: (inputs(), mask()), parameters=[0, 0, 0.3, 0.9]
    ),
    "covariance": sample("pool", "cov", lambda: (inputs(), mask()), inputs, parameters=[1]),
    "variance and mean": sample(
        "pool_several", "var_mean", lambda: (inputs(), None), parameters=[0]
    ),
    "variance, mean and moments": sample(
        "pool_several_and_keep", "var_mean", lambda: (inputs(), None), parameters=[1]
    ),
    "gradient of a correlation": sample(
        "pool_backward",
        "corr",
        lambda: (outputs(False), inputs(False), None, None),
        lambda: inputs(False),
        parameters=[0.1],
        which=1,
    ),
    "wide mean": sample("pool", "wide_mean", lambda: (inputs(), mask())),
    "mode": sample("pool", "mode", lambda: (inputs(False).int(), None)),
    "rank": sample(
        "pool",
        "rank",
        lambda: (inputs(), None),  # a mask would give NaN, which opcheck takes for a mismatch
        parameters=[0.5, 1, 0],
        stride=[1, 1],
        output_size=[6, 7],
    ),
    "footprint": sample("pool", "max", lambda: (inputs(), None), footprint=torch.eye(3) > 0),
    "offsets": sample("pool_and_keep", "max", lambda: (inputs(), None), padding_mode="zeros"),
    "moments": sample("pool_and_keep", "var", lambda: (inputs(), None), min_count=2),
    "indices": sample("pool_with_indices", "max", lambda: (inputs(), mask())),
    "gradient by offsets": sample("pool_backward", "max", lambda: (outputs(), None, None, kept())),
    "gradient at an input": sample("pool_backward", "min", lambda: (outputs(), *at_input())),
    "gradient of a mean": sample("pool_backward", "mean", lambda: (outputs(), None, mask(), None)),
    "gradient of a variance": sample(
        "pool_backward", "var", lambda: (outputs(False), inputs(False), None, kept("var"))
    ),
    "jvp by offsets": sample("pool_jvp", "max", lambda: (inputs(), None, None, kept())),
    "jvp of ties": sample("pool_jvp", "max", lambda: (inputs(), *at_input()), ties="all"),
    "switches": sample("max_switches", "max", lambda: (inputs(False), None), ties="all"),
    "offsets to indices": sample("offsets_to_indices", "max", lambda: (kept(),)),
    "unpooling": sample("unpool", "max", lambda: (outputs(), indices())),
    "gradient of unpooling": sample("unpool_backward", "max", lambda: (inputs(), indices())),
}
