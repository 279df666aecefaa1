"""Each row of docs/migrating.md, against that library's rule written out as a plain loop."""

import itertools
import math

import pytest
import torch
from torch.testing import assert_close

from torch_pool import functional as P
from torch_pool import grad

from support.calls import with_gradient

SHAPES = list(itertools.product([2, 5, 8, 9], [1, 2, 3, 5], [1, 2, 3]))  # size, kernel, stride


def slices(x, count, kernel, stride, before=0):
    return [x[max(i * stride - before, 0) : i * stride - before + kernel] for i in range(count)]


def series(size):
    return torch.randint(0, 3, (size,)).double()


def test_theano_modes_with_padding_up_to_kernel_minus_one():
    for size, kernel, stride in SHAPES:
        for pad in range(max(kernel - size + 1, 0) // 2, kernel):
            x, window = series(size), ((kernel,), stride, pad)
            parts = slices(x, (size + 2 * pad - kernel) // stride + 1, kernel, stride, pad)
            assert_close(P.max_pool(x, *window), torch.stack([p.max() for p in parts]))
            assert_close(P.sum_pool(x, *window), torch.stack([p.sum() for p in parts]))
            assert_close(P.avg_pool(x, *window), torch.stack([p.sum() / kernel for p in parts]))
            assert_close(
                P.avg_pool(x, *window, count_include_pad=False),
                torch.stack([p.mean() for p in parts]),
            )


def test_theano_gives_every_tie_the_whole_gradient():
    x, incoming = series(9), torch.randn(4).double()
    expected = torch.zeros_like(x)
    for part, target, g in zip(
        slices(x, 4, 3, 2), slices(expected, 4, 3, 2), incoming, strict=True
    ):
        target += g * (part == part.max())
    assert_close(grad.max_pool(incoming, x, (3,), 2, ties="all"), expected)


def test_theano_ignore_border_false():
    assert P.max_pool(series(2), (5,), 2, ceil_mode=True).shape == (1,)
    for size, kernel, stride in SHAPES:
        count = (
            (size - 1) // stride + 1
            if stride >= kernel
            else max(0, (size - 1 - kernel + stride) // stride) + 1
        )
        x = series(size)
        parts = slices(x, count, kernel, stride)
        assert_close(
            P.max_pool(x, (kernel,), stride, ceil_mode=True), torch.stack([p.max() for p in parts])
        )
        assert_close(
            P.avg_pool(x, (kernel,), stride, ceil_mode=True), torch.stack([p.mean() for p in parts])
        )


@pytest.mark.parametrize("count_include_pad", [False, True])
@pytest.mark.parametrize("ceil_mode", [False, True])
def test_tvm_pool_grad(ceil_mode, count_include_pad):
    top, left, bottom, right = 1, 0, 0, 1
    x, rounding = torch.randn(7, 9).double(), math.ceil if ceil_mode else math.floor
    incoming = torch.randn(rounding((8 - 3) / 2) + 1, rounding((10 - 3) / 2) + 1).double()
    of_max, of_average = torch.zeros_like(x), torch.zeros_like(x)
    for i, j in itertools.product(*map(range, incoming.shape)):
        y0, x0 = 2 * i - top, 2 * j - left
        y1, x1 = min(y0 + 3, 7 + bottom), min(x0 + 3, 9 + right)
        where = (slice(max(y0, 0), y1), slice(max(x0, 0), x1))
        of_max[where] += incoming[i, j] * (x[where] == x[where].max())
        of_average[where] += incoming[i, j] / (9 if count_include_pad else x[where].numel())
    window = {
        "kernel_size": (3, 3),
        "stride": 2,
        "padding": [(top, bottom), (left, right)],
        "ceil_mode": ceil_mode,
    }
    assert_close(grad.max_pool(incoming, x, **window), of_max)
    divisor = {"divisor_override": 9} if count_include_pad else {"count_include_pad": False}
    assert_close(grad.avg_pool(incoming, x.shape, **window, **divisor), of_average)


def test_tvm_keeps_a_window_that_starts_in_the_padding():
    x = series(5)
    assert P.max_pool(x, (2,), 2, 1, ceil_mode=True).shape == (3,)
    ours = with_gradient(lambda x: P.sum_pool(x, (2,), 2, [(1, 2)]), x)
    assert_close(
        ours, with_gradient(lambda x: torch.stack([p.sum() for p in slices(x, 4, 2, 2, 1)]), x)
    )


@pytest.mark.parametrize("padding", ["same", "same_lower"])
def test_tensorflow_same_and_onnx_auto_pad(padding):
    for size, kernel, stride in SHAPES:
        total = max(kernel - (size % stride or stride), 0)
        before = total // 2 if padding == "same" else total - total // 2
        x = torch.randn(2, size, 3)  # channels last, as in TensorFlow
        parts = slices(x.movedim(1, 0), math.ceil(size / stride), kernel, stride, before)
        assert_close(
            P.max_pool(x, kernel, stride, padding, dims=1),
            torch.stack([p.amax(0) for p in parts], 1),
        )
        average = P.avg_pool(x, kernel, stride, padding, dims=1, count_include_pad=False)
        assert_close(average, torch.stack([p.mean(0) for p in parts], 1))


def test_tensorflow_valid_and_keras_global_pooling_with_a_mask():
    x, lengths = torch.randn(2, 7, 3), [7, 4]
    assert_close(P.max_pool(x, 3, 2, "valid", dims=1), x.unfold(1, 3, 2).amax(-1))
    mask = torch.arange(7) < torch.tensor(lengths)[:, None]
    expected = torch.stack([x[i, :n].mean(0) for i, n in enumerate(lengths)])
    assert_close(P.avg_pool(x, x.shape[1], dims=1, mask=mask[..., None]).squeeze(1), expected)
