"""The signatures and docstrings of the drop-in names, written out so that editors can read them."""

from __future__ import annotations  # so that `help` shows the short names

from collections.abc import Sequence
from typing import Literal, overload

from torch import Tensor

from torch_pool._base.check import Ints, OutputSize, Padding, PaddingMode, Ratios, Ties
from torch_pool._frontend import drop_in, fractional, lp
from torch_pool._frontend.entry import in_functional


@overload
def max_pool1d(
    input: Tensor, kernel_size: Ints, stride: Ints | None = ..., padding: Padding = ...,
    dilation: Ints = ..., ceil_mode: bool = ..., return_indices: Literal[False] = ..., *,
    padding_mode: PaddingMode = ..., mask: Tensor | None = ..., ties: Ties = ...,
) -> Tensor: ...  # fmt: skip
@overload
def max_pool1d(
    input: Tensor, kernel_size: Ints, stride: Ints | None = ..., padding: Padding = ...,
    dilation: Ints = ..., ceil_mode: bool = ..., return_indices: Literal[True] = ..., *,
    padding_mode: PaddingMode = ..., mask: Tensor | None = ..., ties: Ties = ...,
) -> tuple[Tensor, Tensor]: ...  # fmt: skip
@overload
def max_pool1d(
    input: Tensor, kernel_size: Ints, stride: Ints | None = ..., padding: Padding = ...,
    dilation: Ints = ..., ceil_mode: bool = ..., return_indices: bool = ..., *,
    padding_mode: PaddingMode = ..., mask: Tensor | None = ..., ties: Ties = ...,
) -> Tensor | tuple[Tensor, Tensor]: ...  # fmt: skip
@in_functional
def max_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    padding_mode: PaddingMode = "ignore",
    mask: Tensor | None = None,
    ties: Ties = "first",
) -> Tensor | tuple[Tensor, Tensor]:
    """The greatest element of each window over the last dimension.

    It is `torch.nn.functional.max_pool1d`, and also takes any `padding`, such as "same", a
    `padding_mode` to fill it, and a bool `mask` that is false where there is no element. Under
    `ties`, the "first" of equal elements gets the gradient, "all" do, or they "split" it.

    >>> x = torch.arange(4.0).view(1, 4)
    >>> P.max_pool1d(x, 2)
    tensor([[1., 3.]])
    """
    window = (kernel_size, stride, padding, dilation, ceil_mode)
    return drop_in.max_pool(1, input, window, return_indices, padding_mode, mask, ties)


@overload
def max_pool2d(
    input: Tensor, kernel_size: Ints, stride: Ints | None = ..., padding: Padding = ...,
    dilation: Ints = ..., ceil_mode: bool = ..., return_indices: Literal[False] = ..., *,
    padding_mode: PaddingMode = ..., mask: Tensor | None = ..., ties: Ties = ...,
) -> Tensor: ...  # fmt: skip
@overload
def max_pool2d(
    input: Tensor, kernel_size: Ints, stride: Ints | None = ..., padding: Padding = ...,
    dilation: Ints = ..., ceil_mode: bool = ..., return_indices: Literal[True] = ..., *,
    padding_mode: PaddingMode = ..., mask: Tensor | None = ..., ties: Ties = ...,
) -> tuple[Tensor, Tensor]: ...  # fmt: skip
@overload
def max_pool2d(
    input: Tensor, kernel_size: Ints, stride: Ints | None = ..., padding: Padding = ...,
    dilation: Ints = ..., ceil_mode: bool = ..., return_indices: bool = ..., *,
    padding_mode: PaddingMode = ..., mask: Tensor | None = ..., ties: Ties = ...,
) -> Tensor | tuple[Tensor, Tensor]: ...  # fmt: skip
@in_functional
def max_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    padding_mode: PaddingMode = "ignore",
    mask: Tensor | None = None,
    ties: Ties = "first",
) -> Tensor | tuple[Tensor, Tensor]:
    """The greatest element of each window over the last two dimensions.

    It is `torch.nn.functional.max_pool2d`, and also takes any `padding`, such as "same", a
    `padding_mode` to fill it, and a bool `mask` that is false where there is no element. Under
    `ties`, the "first" of equal elements gets the gradient, "all" do, or they "split" it.

    >>> x = torch.arange(8.0).view(1, 2, 4)
    >>> P.max_pool2d(x, 2)
    tensor([[[5., 7.]]])
    """
    window = (kernel_size, stride, padding, dilation, ceil_mode)
    return drop_in.max_pool(2, input, window, return_indices, padding_mode, mask, ties)


@overload
def max_pool3d(
    input: Tensor, kernel_size: Ints, stride: Ints | None = ..., padding: Padding = ...,
    dilation: Ints = ..., ceil_mode: bool = ..., return_indices: Literal[False] = ..., *,
    padding_mode: PaddingMode = ..., mask: Tensor | None = ..., ties: Ties = ...,
) -> Tensor: ...  # fmt: skip
@overload
def max_pool3d(
    input: Tensor, kernel_size: Ints, stride: Ints | None = ..., padding: Padding = ...,
    dilation: Ints = ..., ceil_mode: bool = ..., return_indices: Literal[True] = ..., *,
    padding_mode: PaddingMode = ..., mask: Tensor | None = ..., ties: Ties = ...,
) -> tuple[Tensor, Tensor]: ...  # fmt: skip
@overload
def max_pool3d(
    input: Tensor, kernel_size: Ints, stride: Ints | None = ..., padding: Padding = ...,
    dilation: Ints = ..., ceil_mode: bool = ..., return_indices: bool = ..., *,
    padding_mode: PaddingMode = ..., mask: Tensor | None = ..., ties: Ties = ...,
) -> Tensor | tuple[Tensor, Tensor]: ...  # fmt: skip
@in_functional
def max_pool3d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    padding_mode: PaddingMode = "ignore",
    mask: Tensor | None = None,
    ties: Ties = "first",
) -> Tensor | tuple[Tensor, Tensor]:
    """The greatest element of each window over the last three dimensions.

    It is `torch.nn.functional.max_pool3d`, and also takes any `padding`, such as "same", a
    `padding_mode` to fill it, and a bool `mask` that is false where there is no element. Under
    `ties`, the "first" of equal elements gets the gradient, "all" do, or they "split" it.

    >>> x = torch.arange(16.0).view(1, 2, 2, 4)
    >>> P.max_pool3d(x, 2)
    tensor([[[[13., 15.]]]])
    """
    window = (kernel_size, stride, padding, dilation, ceil_mode)
    return drop_in.max_pool(3, input, window, return_indices, padding_mode, mask, ties)


@in_functional
def avg_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    divisor_override: int | None = None,
    dilation: Ints = 1,
    padding_mode: PaddingMode = "ignore",
    mask: Tensor | None = None,
) -> Tensor:
    """The average of each window over the last dimension.

    It is `torch.nn.functional.avg_pool1d`, and also takes any `padding`, such as "same", a
    `padding_mode` to fill it, and a bool `mask` that is false where there is no element.
    TensorFlow's "same" average needs `count_include_pad=False`.

    >>> x = torch.arange(4.0).view(1, 4)
    >>> P.avg_pool1d(x, 2)
    tensor([[0.5000, 2.5000]])
    """
    window = (kernel_size, stride, padding, dilation, ceil_mode)
    divisor = (count_include_pad, divisor_override)
    return drop_in.avg_pool(1, input, window, *divisor, padding_mode, mask)


@in_functional
def avg_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    dilation: Ints = 1,
    padding_mode: PaddingMode = "ignore",
    mask: Tensor | None = None,
) -> Tensor:
    """The average of each window over the last two dimensions.

    It is `torch.nn.functional.avg_pool2d`, and also takes any `padding`, such as "same", a
    `padding_mode` to fill it, and a bool `mask` that is false where there is no element.
    TensorFlow's "same" average needs `count_include_pad=False`.

    >>> x = torch.arange(8.0).view(1, 2, 4)
    >>> P.avg_pool2d(x, 2)
    tensor([[[2.5000, 4.5000]]])
    """
    window = (kernel_size, stride, padding, dilation, ceil_mode)
    divisor = (count_include_pad, divisor_override)
    return drop_in.avg_pool(2, input, window, *divisor, padding_mode, mask)


@in_functional
def avg_pool3d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    dilation: Ints = 1,
    padding_mode: PaddingMode = "ignore",
    mask: Tensor | None = None,
) -> Tensor:
    """The average of each window over the last three dimensions.

    It is `torch.nn.functional.avg_pool3d`, and also takes any `padding`, such as "same", a
    `padding_mode` to fill it, and a bool `mask` that is false where there is no element.
    TensorFlow's "same" average needs `count_include_pad=False`.

    >>> x = torch.arange(16.0).view(1, 2, 2, 4)
    >>> P.avg_pool3d(x, 2)
    tensor([[[[6.5000, 8.5000]]]])
    """
    window = (kernel_size, stride, padding, dilation, ceil_mode)
    divisor = (count_include_pad, divisor_override)
    return drop_in.avg_pool(3, input, window, *divisor, padding_mode, mask)


@overload
def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: Literal[False] = ...,
) -> Tensor: ...  # fmt: skip
@overload
def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: Literal[True] = ...,
) -> tuple[Tensor, Tensor]: ...  # fmt: skip
@overload
def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: bool = ...,
) -> Tensor | tuple[Tensor, Tensor]: ...  # fmt: skip
@in_functional
def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    """The greatest element of each of `output_size` windows that cover the last dimension.

    It is `torch.nn.functional.adaptive_max_pool1d`.

    >>> x = torch.arange(4.0).view(1, 4)
    >>> P.adaptive_max_pool1d(x, 2)
    tensor([[1., 3.]])
    """
    return drop_in.adaptive_max_pool(1, input, output_size, return_indices)


@overload
def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: Literal[False] = ...,
) -> Tensor: ...  # fmt: skip
@overload
def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: Literal[True] = ...,
) -> tuple[Tensor, Tensor]: ...  # fmt: skip
@overload
def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: bool = ...,
) -> Tensor | tuple[Tensor, Tensor]: ...  # fmt: skip
@in_functional
def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    """The greatest element of each of `output_size` windows that cover the last two dimensions.

    It is `torch.nn.functional.adaptive_max_pool2d`.

    >>> x = torch.arange(8.0).view(1, 2, 4)
    >>> P.adaptive_max_pool2d(x, (1, 2))
    tensor([[[5., 7.]]])
    """
    return drop_in.adaptive_max_pool(2, input, output_size, return_indices)


@overload
def adaptive_max_pool3d(
    input: Tensor, output_size: OutputSize, return_indices: Literal[False] = ...,
) -> Tensor: ...  # fmt: skip
@overload
def adaptive_max_pool3d(
    input: Tensor, output_size: OutputSize, return_indices: Literal[True] = ...,
) -> tuple[Tensor, Tensor]: ...  # fmt: skip
@overload
def adaptive_max_pool3d(
    input: Tensor, output_size: OutputSize, return_indices: bool = ...,
) -> Tensor | tuple[Tensor, Tensor]: ...  # fmt: skip
@in_functional
def adaptive_max_pool3d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    """The greatest element of each of `output_size` windows that cover the last three dimensions.

    It is `torch.nn.functional.adaptive_max_pool3d`.

    >>> x = torch.arange(16.0).view(1, 2, 2, 4)
    >>> P.adaptive_max_pool3d(x, (1, 1, 2))
    tensor([[[[13., 15.]]]])
    """
    return drop_in.adaptive_max_pool(3, input, output_size, return_indices)


@in_functional
def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """The average of each of `output_size` windows that cover the last dimension.

    It is `torch.nn.functional.adaptive_avg_pool1d`.

    >>> x = torch.arange(4.0).view(1, 4)
    >>> P.adaptive_avg_pool1d(x, 2)
    tensor([[0.5000, 2.5000]])
    """
    return drop_in.adaptive_avg_pool(1, input, output_size)


@in_functional
def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """The average of each of `output_size` windows that cover the last two dimensions.

    It is `torch.nn.functional.adaptive_avg_pool2d`.

    >>> x = torch.arange(8.0).view(1, 2, 4)
    >>> P.adaptive_avg_pool2d(x, (1, 2))
    tensor([[[2.5000, 4.5000]]])
    """
    return drop_in.adaptive_avg_pool(2, input, output_size)


@in_functional
def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """The average of each of `output_size` windows that cover the last three dimensions.

    It is `torch.nn.functional.adaptive_avg_pool3d`.

    >>> x = torch.arange(16.0).view(1, 2, 2, 4)
    >>> P.adaptive_avg_pool3d(x, (1, 1, 2))
    tensor([[[[6.5000, 8.5000]]]])
    """
    return drop_in.adaptive_avg_pool(3, input, output_size)


@in_functional
def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts maxima back at their `indices` in the last dimension, among zeros.

    It is `torch.nn.functional.max_unpool1d`, but takes any `output_size` and skips the index -1.

    >>> x = torch.arange(4.0).view(1, 4)
    >>> maxima, indices = P.max_pool1d(x, 2, return_indices=True)
    >>> P.max_unpool1d(maxima, indices, 2).flatten()
    tensor([0., 1., 0., 3.])
    """
    return drop_in.max_unpool(1, input, indices, (kernel_size, stride, padding, output_size))


@in_functional
def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts maxima back at their `indices` in the last two dimensions, among zeros.

    It is `torch.nn.functional.max_unpool2d`, but takes any `output_size` and skips the index -1.

    >>> x = torch.arange(8.0).view(1, 2, 4)
    >>> maxima, indices = P.max_pool2d(x, 2, return_indices=True)
    >>> P.max_unpool2d(maxima, indices, 2).flatten()
    tensor([0., 0., 0., 0., 0., 5., 0., 7.])
    """
    return drop_in.max_unpool(2, input, indices, (kernel_size, stride, padding, output_size))


@in_functional
def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts maxima back at their `indices` in the last three dimensions, among zeros.

    It is `torch.nn.functional.max_unpool3d`, but takes any `output_size` and skips the index -1.

    >>> x = torch.arange(16.0).view(1, 2, 2, 4)
    >>> maxima, indices = P.max_pool3d(x, 2, return_indices=True)
    >>> P.max_unpool3d(maxima, indices, 2).flatten()[8:]
    tensor([ 0.,  0.,  0.,  0.,  0., 13.,  0., 15.])
    """
    return drop_in.max_unpool(3, input, indices, (kernel_size, stride, padding, output_size))


@in_functional
def lp_pool1d(
    input: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The root of the sum of powers of each window over the last dimension.

    It is `torch.nn.functional.lp_pool1d`, and so takes no absolute value. `norm_type` is the power.

    >>> x = torch.arange(4.0).view(1, 4)
    >>> P.lp_pool1d(x, 2, 2)
    tensor([[1.0000, 3.6056]])
    """
    pools = (avg_pool1d, max_pool1d)
    return lp.lp_pool(1, pools, input, norm_type, kernel_size, stride, ceil_mode)


@in_functional
def lp_pool2d(
    input: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The root of the sum of powers of each window over the last two dimensions.

    It is `torch.nn.functional.lp_pool2d`, and so takes no absolute value. `norm_type` is the power.

    >>> x = torch.arange(8.0).view(1, 2, 4)
    >>> P.lp_pool2d(x, 2, 2)
    tensor([[[6.4807, 9.8995]]])
    """
    pools = (avg_pool2d, max_pool2d)
    return lp.lp_pool(2, pools, input, norm_type, kernel_size, stride, ceil_mode)


@in_functional
def lp_pool3d(
    input: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The root of the sum of powers of each window over the last three dimensions.

    It is `torch.nn.functional.lp_pool3d`, and so takes no absolute value. `norm_type` is the power.

    >>> x = torch.arange(16.0).view(1, 2, 2, 4)
    >>> P.lp_pool3d(x, 2, 2)
    tensor([[[[22.3607, 27.2029]]]])
    """
    pools = (avg_pool3d, max_pool3d)
    return lp.lp_pool(3, pools, input, norm_type, kernel_size, stride, ceil_mode)


@overload
def fractional_max_pool2d(
    input: Tensor, kernel_size: Ints, output_size: Ints | None = ...,
    output_ratio: Ratios | None = ..., return_indices: Literal[False] = ...,
    _random_samples: Tensor | None = ...,
) -> Tensor: ...  # fmt: skip
@overload
def fractional_max_pool2d(
    input: Tensor, kernel_size: Ints, output_size: Ints | None = ...,
    output_ratio: Ratios | None = ..., return_indices: Literal[True] = ...,
    _random_samples: Tensor | None = ...,
) -> tuple[Tensor, Tensor]: ...  # fmt: skip
@overload
def fractional_max_pool2d(
    input: Tensor, kernel_size: Ints, output_size: Ints | None = ...,
    output_ratio: Ratios | None = ..., return_indices: bool = ...,
    _random_samples: Tensor | None = ...,
) -> Tensor | tuple[Tensor, Tensor]: ...  # fmt: skip
@in_functional
def fractional_max_pool2d(
    input: Tensor,
    kernel_size: Ints,
    output_size: Ints | None = None,
    output_ratio: Ratios | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """The greatest element of windows at random steps over the last two dimensions.

    It is `torch.nn.functional.fractional_max_pool2d`, and picks the same windows from the same
    random state. Give `output_size` or `output_ratio`.

    >>> P.fractional_max_pool2d(torch.rand(1, 9, 9), 2, output_size=6).shape
    torch.Size([1, 6, 6])
    """
    sizes = (kernel_size, output_size, output_ratio)
    return fractional.fractional_max_pool(2, input, *sizes, return_indices, _random_samples)


@overload
def fractional_max_pool3d(
    input: Tensor, kernel_size: Ints, output_size: Ints | None = ...,
    output_ratio: Ratios | None = ..., return_indices: Literal[False] = ...,
    _random_samples: Tensor | None = ...,
) -> Tensor: ...  # fmt: skip
@overload
def fractional_max_pool3d(
    input: Tensor, kernel_size: Ints, output_size: Ints | None = ...,
    output_ratio: Ratios | None = ..., return_indices: Literal[True] = ...,
    _random_samples: Tensor | None = ...,
) -> tuple[Tensor, Tensor]: ...  # fmt: skip
@overload
def fractional_max_pool3d(
    input: Tensor, kernel_size: Ints, output_size: Ints | None = ...,
    output_ratio: Ratios | None = ..., return_indices: bool = ...,
    _random_samples: Tensor | None = ...,
) -> Tensor | tuple[Tensor, Tensor]: ...  # fmt: skip
@in_functional
def fractional_max_pool3d(
    input: Tensor,
    kernel_size: Ints,
    output_size: Ints | None = None,
    output_ratio: Ratios | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """The greatest element of windows at random steps over the last three dimensions.

    It is `torch.nn.functional.fractional_max_pool3d`, and picks the same windows from the same
    random state. Give `output_size` or `output_ratio`.

    >>> P.fractional_max_pool3d(torch.rand(1, 9, 9, 9), 2, output_size=6).shape
    torch.Size([1, 6, 6, 6])
    """
    sizes = (kernel_size, output_size, output_ratio)
    return fractional.fractional_max_pool(3, input, *sizes, return_indices, _random_samples)
