"""Every public name, in every element type that it takes, loads in ONNX Runtime and agrees."""

import math

import onnxruntime
import pytest
import torch
from torch.testing import assert_close

from torch_pool import functional as P
from torch_pool import grad

import support
from support.calls import Call
from support.graphs import to_onnx

pytestmark = [
    pytest.mark.portable,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
]

# Each takes a batch of shape (1, 2, 4, 6). The mask leaves some windows empty.
MASK = torch.arange(6) > 2
OF_ANY_TYPE = {
    "max_pool": lambda x: P.max_pool(x, (2, 2), 1, 1, return_indices=True),
    "min_pool": lambda x: P.min_pool(x, (2, 2), 1, "same"),
    "masked max": lambda x: P.max_pool(x, (2,), mask=MASK, ties="split"),
    "masked min": lambda x: P.min_pool(
        x, (3,), 1, 7, mask=MASK, padding_mode="reflect", return_indices=True
    ),
    "sum_pool": lambda x: P.sum_pool(x, (2, 3), 1, 1),
    "avg_pool": lambda x: P.avg_pool(x, (3,), 1, 1, mask=MASK, padding_mode="zeros"),
    "median_pool": lambda x: P.median_pool(x, (3,), 1, "same", mask=MASK, return_indices=True),
    "quantile_pool": lambda x: P.quantile_pool(x, 0.3, None, 1, footprint=[1, 0, 1, 1]),
    "quantiles": lambda x: P.quantile_pool(x, [0.3, 1], (3,), interpolation="higher"),
    "mode_pool": lambda x: P.mode_pool(x, (3,), 1, mask=MASK),
    "cov_pool": lambda x: P.cov_pool(x, x[:, :1], (2,)),
    "max_switches": lambda x: P.max_switches(x, (2,), ties="all"),
    "max_pool1d": lambda x: P.max_pool1d(x[0], 2),
    "max_pool2d": lambda x: P.max_pool2d(x, 3, 2, 1),
    "max_pool3d": lambda x: P.max_pool3d(x, 2, ceil_mode=True),
    "avg_pool1d": lambda x: P.avg_pool1d(x[0], 2, divisor_override=3),
    "avg_pool2d": lambda x: P.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
    "avg_pool3d": lambda x: P.avg_pool3d(x, 2),
    "adaptive_max_pool1d": lambda x: P.adaptive_max_pool1d(x[0], 4),
    "adaptive_max_pool2d": lambda x: P.adaptive_max_pool2d(x, 2),
    "adaptive_max_pool3d": lambda x: P.adaptive_max_pool3d(x, 1),
    "adaptive_avg_pool1d": lambda x: P.adaptive_avg_pool1d(x[0], 4),
    "adaptive_avg_pool2d": lambda x: P.adaptive_avg_pool2d(x, 1),
    "adaptive_avg_pool3d": lambda x: P.adaptive_avg_pool3d(x, (1, 2, 3)),
    "max_unpool1d": lambda x: P.max_unpool1d(x[0], places(x[0], 1), 2),
    "max_unpool2d": lambda x: P.max_unpool2d(x, places(x, 2), 2),
    "max_unpool3d": lambda x: P.max_unpool3d(x, places(x, 3), 2),
    "lp_pool1d": lambda x: P.lp_pool1d(x[0], 2, 2),
    "lp_pool2d": lambda x: P.lp_pool2d(x, 2, 2),
    "lp_pool3d": lambda x: P.lp_pool3d(x, 2.0, 2),
}
OF_INTEGERS = {
    "var_pool": lambda x: P.var_pool(x, (2,)),
}
OF_FLOATS = {
    "var_pool": lambda x: P.var_pool(x, (3,), 1, 1, mask=MASK),
    "corr_pool": lambda x: P.corr_pool(x, x[:, :1], (3,), 1, mask=MASK, eps=1e-3),
    "std_pool": lambda x: P.std_pool(x, (2,), 1),
    "var_mean_pool": lambda x: P.var_mean_pool(x, (3,), 1, "causal", min_count=2),
    "fractional_max_pool2d": lambda x: P.fractional_max_pool2d(
        x, 2, 3, _random_samples=x.new_full((1, 2, 2), 0.75)
    ),
    "fractional_max_pool3d": lambda x: P.fractional_max_pool3d(
        x, 1, 2, _random_samples=x.new_full((1, 1, 3), 0.75)
    ),
    "grad.max_pool": lambda x: grad.max_pool(torch.ones_like(x), x, (3,), 1, 1),
    "grad.min_pool": lambda x: grad.min_pool(torch.ones_like(x), x, (3,), 1, 1, ties="all"),
    "grad.sum_pool": lambda x: grad.sum_pool(x, x.shape, (3,), 1, 1, padding_mode="circular"),
    "grad.avg_pool": lambda x: grad.avg_pool(x, x.shape, (3,), 1, 1, mask=MASK),
}


def places(x, rank):
    """Indices for unpooling, of which the first is -1."""
    return (2 * torch.arange(x.shape[-rank:].numel()) - 1).view(x.shape[-rank:]).expand(x.shape)


def inputs_of(dtype):
    """Ordinary values, then the type's extremes."""
    shape, chance = (1, 2, 4, 6), torch.rand(1, 2, 4, 6)
    if dtype == torch.bool:
        return [chance < 0.5, chance < 0.1]
    if not dtype.is_floating_point:
        least, most = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        near = torch.randint(3, shape)
        return [
            torch.randint(9, shape, dtype=dtype),
            torch.where(chance < 0.7, least + near, most - near).to(dtype),
        ]
    ordinary = torch.randn(shape).to(dtype)
    return [
        ordinary,
        ordinary.masked_fill(chance < 0.2, math.nan),
        ordinary.masked_fill(chance < 0.8, -math.inf),
        ordinary.masked_fill(chance < 0.8, math.inf),
    ]


def test_the_table_has_every_name():
    assert {*P.__all__, *[f"grad.{name}" for name in grad.__all__]} <= {
        *OF_ANY_TYPE,
        *OF_FLOATS,
        *OF_INTEGERS,
    }


@pytest.mark.parametrize(
    "dtype",
    support.sampled([*support.FLOATS, *support.INTEGERS, torch.bool], [torch.float16]),
    ids=str,
)
def test_it_loads_and_agrees(dtype):
    calls = OF_ANY_TYPE | (OF_FLOATS if dtype.is_floating_point else OF_INTEGERS)
    if dtype not in (
        torch.float32,
        torch.uint8,
    ):  # the ranks of a name share all that a type affects
        calls = {name: call for name, call in calls.items() if name[-2:] not in ("1d", "3d")}
    carrier = torch.float32 if dtype == torch.bfloat16 else dtype  # NumPy has no bfloat16

    def by_name(x):
        results = {name: call(x.to(dtype)) for name, call in calls.items()}
        return [
            (name, each.to(carrier) if each.dtype == dtype else each)
            for name, result in results.items()
            for each in (result if isinstance(result, tuple) else [result])
        ]

    inputs = [input.to(carrier) for input in inputs_of(dtype)]
    model = to_onnx(Call(lambda x: [result for _, result in by_name(x)]), inputs[0])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for input in inputs:
        actual = session.run(None, {model.graph.input[0].name: input.numpy()})
        for found, (name, wanted) in zip(actual, by_name(input), strict=True):
            with support.described(name=name, input=input):
                found = torch.tensor(found.view(found.dtype.name))
                assert found.dtype == wanted.dtype
                if wanted.dtype == carrier:
                    found, wanted = found.to(dtype), wanted.to(dtype)
                assert_close(found, wanted, equal_nan=True)
