"""A repeated call skips the argument checks, which must never show."""

import numpy
import pytest
import torch
import torch.nn.functional as F

from torch_pool import functional

from support import assert_equal


@pytest.mark.parametrize("lookalike", [(True, 1), (1.0, 1), (numpy.True_, 1)])
def test_equal_arguments_of_another_type_are_still_refused(lookalike):
    input = torch.randn(1, 2, 4, 4)
    for kernel_size in [(1, 1), (numpy.int8(1), 1)] * 2:
        functional.max_pool2d(input, kernel_size)
    with pytest.raises(TypeError, match="kernel_size"):
        functional.max_pool2d(input, lookalike)


def test_a_list_that_has_changed_is_read_again():
    input, kernel_size = torch.randn(1, 2, 6, 6), [2, 2]
    for kernel_size[0] in (2, 2, 3, 3):
        assert_equal(functional.max_pool2d(input, kernel_size), F.max_pool2d(input, kernel_size))


def test_autocast_is_noticed():
    input = torch.randn(1, 2, 4, 4, 4, dtype=torch.bfloat16)
    for enabled in (False, False, True, True, False):
        with torch.autocast("cpu", enabled=enabled):
            assert functional.max_pool3d(input, 2).dtype == F.max_pool3d(input, 2).dtype


def test_the_need_for_a_gradient_is_noticed():
    input = torch.ones(1, 1, 2, 2, requires_grad=True)
    for enabled in (False, False, True, True, False):
        with torch.set_grad_enabled(enabled):
            result = functional.max_pool2d(input, 2, ties="split")
        assert result.requires_grad == enabled
        if enabled:
            assert_equal(torch.autograd.grad(result, input)[0], torch.full_like(input, 0.25))


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.uint8])
def test_work_before_or_after_the_operator_is_repeated(dtype):
    input = torch.arange(16).view(1, 1, 4, 4).to(dtype)
    for pool in (functional.avg_pool2d, lambda x, k: functional.lp_pool2d(x.float(), 1, k)):
        first = pool(input, 2)
        for _ in range(3):
            assert_equal(pool(input, 2), first)


@pytest.mark.parametrize("name", ["max_pool", "sum_pool", "avg_pool", "var_pool", "median_pool"])
def test_min_count_is_applied_every_time(name):
    for _ in range(3):
        result = getattr(functional, name)(torch.ones(4), (3,), 1, "causal", min_count=3)
        assert result.isnan().tolist() == [True, True, False, False]


def test_a_mask_that_has_changed_is_read_again():
    input, mask = torch.arange(4.0), torch.ones(4, dtype=torch.bool)
    for last in (3, 2, 1):
        assert functional.max_pool(input, (4,), mask=mask).item() == last
        mask[last] = False
