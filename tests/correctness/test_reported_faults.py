"""Inputs that users of other libraries reported as failing. Numbers are pytorch/pytorch issues.

105349, a divisor lost in ONNX export, is in integration/test_export.py.
"""

import pytest
import torch

from torch_pool import PoolError
from torch_pool import functional as P

import support
from support import assert_equal

pytestmark = pytest.mark.usefixtures("backend")
RANKS = pytest.mark.parametrize("rank", [1, 2, 3])
FLOATS = pytest.mark.parametrize("dtype", support.FLOATS)
LAYOUTS = pytest.mark.parametrize("layout", [torch.Tensor.contiguous, support.channels_last])


def pool_last(family, rank, input, kernel, stride, padding=0, **options):
    """Pools the last dimension of a [batch, channel, length] input by the name of that rank."""
    ones = [1] * (rank - 1)
    if "dilation" in options:
        options["dilation"] = [*ones, options["dilation"]]
    padding = padding if isinstance(padding, str) else [0] * (rank - 1) + [padding]
    view = input.view(*input.shape[:2], *ones, -1)
    result = getattr(P, f"{family}_pool{rank}d")(
        view, [*ones, kernel], [*ones, stride], padding, **options
    )
    return [r.flatten(2) for r in result] if isinstance(result, tuple) else result.flatten(2)


def row(values, dtype):
    return torch.tensor([[values]], dtype=dtype, device=support.DEVICE)


@RANKS
@FLOATS
@LAYOUTS
def test_114216_a_window_that_holds_only_padding(rank, dtype, layout):
    input = layout(torch.ones(1, 3, 1, dtype=dtype, device=support.DEVICE)).requires_grad_()
    values, indices = pool_last("max", rank, input, 2, 1, 1, dilation=2, return_indices=True)
    values.backward(row([5, 7, 0], dtype).mT)
    assert values.flatten().tolist() == [-torch.inf] * 3
    assert indices.flatten().tolist() == [-1] * 3
    assert input.grad.flatten().tolist() == [0, 0, 0]


@pytest.mark.parametrize("dtype", [*support.INTEGERS, torch.bool])
def test_executorch_21820_small_integers_in_channels_last(dtype):
    input = torch.randint(
        0, 2 if dtype == torch.bool else 100, (1, 2, 16, 16), device=support.DEVICE
    )
    expected = torch.nn.functional.max_pool2d(input.float(), 2).to(dtype)
    assert_equal(P.max_pool2d(support.channels_last(input.to(dtype)), 2), expected)


@RANKS
@pytest.mark.parametrize(("dtype", "large"), [(torch.bfloat16, 256), (torch.float16, 2048)])
@pytest.mark.parametrize("options", [{}, {"ties": "all"}, {"padding_mode": "replicate"}], ids=str)
def test_34934_gradients_add_up_in_float32(rank, dtype, large, options):
    input = row([0, 1, 0], dtype).requires_grad_()
    pool_last("max", rank, input, 3, 1, 1, **options).backward(row([large, 1, 1], dtype))
    assert input.grad.flatten().tolist() == [0, large + 2, 0]


@RANKS
@pytest.mark.parametrize("family", ["max", "avg"])
def test_142454_a_huge_kernel(rank, family):
    with pytest.raises(PoolError, match=f"kernel_size.*{2**63 - 1}"):
        pool_last(family, rank, row([1, 2, 3], torch.float32), 2**63 - 1, 2**63 - 1)


@RANKS
def test_73191_a_span_that_overflows_32_bits(rank):
    with pytest.raises(PoolError, match="larger than the input"):
        getattr(P, f"max_pool{rank}d")(torch.ones(1, *[2] * rank), 65537, 1, dilation=65536)


@RANKS
@FLOATS
@pytest.mark.parametrize(
    ("family", "values", "window", "options", "expected"),
    [
        pytest.param("max", [1, 2], (5, 1), {"ceil_mode": True}, [2], id="88464"),
        pytest.param(
            "max", [1, 2, 3, 4, 5], (3, 1, 2), {"dilation": 2}, [3, 4, 5, 4, 5], id="7541"
        ),
        pytest.param(
            "avg",
            [1, 2, 3, 4, 5],
            (2, 2, "same"),
            {"count_include_pad": False},
            [1.5, 3.5, 5],
            id="3867",
        ),
        pytest.param("avg", [1, 2, 3, 4, 5], (2, 1), {"dilation": 2}, [2, 3, 4], id="14907"),
    ],
)
def test_calls_that_torch_refuses(rank, dtype, family, values, window, options, expected):
    assert_equal(
        pool_last(family, rank, row(values, dtype), *window, **options), row(expected, dtype)
    )


@LAYOUTS
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_83321_half_precision_in_three_dimensions(dtype, layout):
    input = layout(torch.randn(2, 3, 4, 6, 6, device=support.DEVICE).to(dtype))
    assert_equal(P.avg_pool3d(input, 2), torch.nn.functional.avg_pool3d(input.float(), 2).to(dtype))


@pytest.mark.parametrize("dtype", support.INTEGERS)
def test_tensorflow_40491_the_minimum_of_integers(dtype):
    least = torch.iinfo(dtype).min
    assert P.min_pool(row([least, 5], dtype), (2,)).item() == least


def test_an_average_with_min_count_divides_by_its_elements():
    input = torch.full((5,), 100.0, device=support.DEVICE, requires_grad=True)
    result = P.avg_pool(input, (3,), 1, "causal", min_count=1)
    assert result.tolist() == [100] * 5
    assert torch.autograd.grad(result[0], input)[0].tolist() == [1, 0, 0, 0, 0]


def test_scipy_23075_padding_wider_than_the_input():
    input = torch.tensor([4, 9, 1], device=support.DEVICE)
    # Padded, it is 1 1 9 4 | 4 9 1 | 1 9 4 4.
    assert P.median_pool(input, (9,), 1, "same", padding_mode="symmetric").tolist() == [4, 4, 4]
    assert P.sum_pool(input, (9,), 1, "same", padding_mode="symmetric").tolist() == [39, 42, 45]


@pytest.mark.parametrize("padding", ["causal", "same", "same_lower"])
@pytest.mark.parametrize("name", ["max", "min", "sum", "avg", "var", "std", "median"])
def test_polars_28515_an_empty_series(name, padding):
    input = torch.ones(0, 2, device=support.DEVICE, requires_grad=True)
    result = getattr(P, f"{name}_pool")(input, 3, 1, padding, dims=0, padding_mode="reflect")
    assert result.shape == torch.autograd.grad(result.sum(), input)[0].shape == (0, 2)


def test_padding_counts_in_a_view_whose_windows_lie_far_apart():
    input = torch.ones(2, 3, 1000, device=support.DEVICE)[..., ::2].requires_grad_()
    output = P.avg_pool1d(input, 2, 64, 1)
    (gradient,) = torch.autograd.grad(output.sum(), input)
    assert output[0, 0].tolist() == [0.5] + [1] * 7
    assert gradient[0, 0, :2].tolist() == [0.5, 0]
