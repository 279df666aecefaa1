"""Variances on the CPU, with derivatives of every order.

The kernels have the value and its gradient. Any other derivative is that of the textbook formula in
float64, whose derivatives lose no more than the input's own rounding has, though its value does.
"""

import math
from typing import Any

import torch
from torch import Tensor

from torch_pool._backends.native.dispatch import call
from torch_pool._base.check import PADDING_MODES
from torch_pool._base.torch_private import forward_mode
from torch_pool._geometry.windows import CONSTANT, Axis

UNIT = 2**32  # the operators take the correction as a multiple of its inverse


def with_derivatives(input: Tensor, mask: Tensor | None, *options: Any) -> Tensor:
    """The operator `variance`, plus a zero that has its derivatives."""
    windows, order, correction, min_count, takes_root = options
    exact = call("variance", input.detach().double(), mask, *options[:-1], False)
    values = input.double().nan_to_num(0, 0, 0)

    def total(terms: Tensor) -> Tensor:
        return call("masked_sum", terms, mask, windows, order, CONSTANT, 1)

    ones = torch.ones_like(values)
    count = total(ones)
    mode = PADDING_MODES[windows[-1] if len(windows) % len(Axis._fields) else 0]
    if mode == "zeros":  # which count too
        replicated = (*windows[:-1], PADDING_MODES.index("replicate"))
        every, inner = (call("sum", ones, w, order, CONSTANT, 1) for w in (replicated, windows))
        count = count + every - inner
    exists = (count > correction / UNIT) & (count >= min_count) & (count > 0)
    squares = total(values * values) - total(values) ** 2 / count.clamp(min=1)
    result = squares / torch.where(exists, count - correction / UNIT, 1)
    exact = torch.where(exists, exact, 0)
    result = exact + (result - result.detach()) * torch.where(exact.isnan(), exact, 1)
    if takes_root:
        result = torch.where(exact == 0, 0, torch.where(exact == 0, 1, result).sqrt())
    return torch.where(exists, result, math.nan).to(input.dtype)


def gradient(
    grad_output: Tensor, input: Tensor, mask: Tensor | None, moments: Tensor, *options: Any
) -> Tensor:
    operands = (input, mask, *moments.unbind(-1), *options[:2])
    if not torch.is_grad_enabled():
        return call("variance_backward", grad_output, *operands)
    result = with_derivatives(input, mask, *options)
    (rough,) = torch.autograd.grad(result, input, grad_output, create_graph=True)
    with torch.no_grad(), forward_mode(False):  # batched gradients have no `detach`
        exact, constant = call("variance_backward", grad_output, *operands), rough.clone()
    return exact + (rough - constant).nan_to_num(0)
