"""Precise sums and exact quotients from stock operators. TorchScript compiles these too."""

import torch
from torch import Tensor


def sliding_sums(values: Tensor, dim: int, kernel: int, stride: int, dilation: int) -> Tensor:
    """The sums of all whole windows, from those of 1, 2, 4, ... taps: 7 taps are 1 + 2 + 4.

    Time and rounding error grow with the logarithm of the kernel.
    """
    total, width, done = values, 1, 0  # `values` holds the sums of `width` taps
    while done < kernel:
        if kernel & width != 0:
            left_over = (kernel - done - width) * dilation
            end = -left_over if left_over > 0 else (1 << 62)
            part = torch.ops.aten.slice(values, dim, done * dilation, end, stride)
            total = part if done == 0 else total + part
            done += width
        if done < kernel:
            earlier = torch.ops.aten.slice(values, dim, 0, -width * dilation)
            values = earlier + torch.ops.aten.slice(values, dim, width * dilation, (1 << 62))
            width *= 2
    return total


def _divmod(numbers: Tensor, divisor: Tensor) -> tuple[Tensor, Tensor]:
    quotients = numbers // divisor  # in ONNX, `torch.div` would go by way of float32
    return quotients, numbers - quotients * divisor


def halves_of(numbers: Tensor) -> tuple[Tensor, Tensor]:
    """int64 as `upper * 2**31 + lower`. Sums of up to 2**31 halves do not wrap."""
    return _divmod(numbers, numbers.new_full((), 1 << 31))


def quotient_of_halves(upper: Tensor, lower: Tensor, divisors: list[Tensor], bits: int) -> Tensor:
    """`upper * 2**31 + lower` over the product of the divisors, rounded toward zero.

    It is a long division with `bits` bits to a digit: 31 for divisors from 1 to 2**32, or else 1.
    """
    carry, lower = halves_of(lower)
    upper = upper + carry
    sign = torch.where(upper == 0, lower, upper).sign()
    upper, lower = upper * sign, lower * sign
    borrow = (lower < 0).long()
    upper, lower = upper - borrow, lower + borrow * (1 << 31)
    for divisor in divisors:
        upper, rest = _divmod(upper, divisor)
        quotient = torch.zeros_like(lower)
        for shift in range(31 - bits, -1, -bits):
            digit, lower = _divmod(lower, lower.new_full((), 1 << shift))
            digit, rest = _divmod(rest * (1 << bits) + digit, divisor)
            quotient = quotient * (1 << bits) + digit
        lower = quotient
    return upper * sign * (1 << 31) + lower * sign
