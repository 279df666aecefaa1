"""For type checkers: the drop-in names whose result depends on `return_indices`."""

from typing import Literal, Protocol, TypeAlias, overload

from torch import Tensor

from torch_pool._base.check import Ints, OutputSize, Padding, PaddingMode, Ratios, Ties

Both: TypeAlias = tuple[Tensor, Tensor]


class Max(Protocol):
    __name__: str

    @overload
    def __call__(
        self, input: Tensor, kernel_size: Ints, stride: Ints | None = ..., padding: Padding = ...,
        dilation: Ints = ..., ceil_mode: bool = ..., return_indices: Literal[False] = ...,
        *, padding_mode: PaddingMode = ..., mask: Tensor | None = ..., ties: Ties = ...,
    ) -> Tensor: ...  # fmt: skip
    @overload
    def __call__(
        self, input: Tensor, kernel_size: Ints, stride: Ints | None = ..., padding: Padding = ...,
        dilation: Ints = ..., ceil_mode: bool = ..., return_indices: Literal[True] = ...,
        *, padding_mode: PaddingMode = ..., mask: Tensor | None = ..., ties: Ties = ...,
    ) -> Both: ...  # fmt: skip
    @overload
    def __call__(
        self, input: Tensor, kernel_size: Ints, stride: Ints | None = ..., padding: Padding = ...,
        dilation: Ints = ..., ceil_mode: bool = ..., return_indices: bool = ...,
        *, padding_mode: PaddingMode = ..., mask: Tensor | None = ..., ties: Ties = ...,
    ) -> Tensor | Both: ...  # fmt: skip


class AdaptiveMax(Protocol):
    __name__: str

    @overload
    def __call__(
        self, input: Tensor, output_size: OutputSize, return_indices: Literal[False] = ...
    ) -> Tensor: ...
    @overload
    def __call__(
        self, input: Tensor, output_size: OutputSize, return_indices: Literal[True] = ...
    ) -> Both: ...
    @overload
    def __call__(
        self, input: Tensor, output_size: OutputSize, return_indices: bool = ...
    ) -> Tensor | Both: ...


class FractionalMax(Protocol):
    __name__: str

    @overload
    def __call__(
        self, input: Tensor, kernel_size: Ints, output_size: Ints | None = ...,
        output_ratio: Ratios | None = ..., return_indices: Literal[False] = ...,
        _random_samples: Tensor | None = ...,
    ) -> Tensor: ...  # fmt: skip
    @overload
    def __call__(
        self, input: Tensor, kernel_size: Ints, output_size: Ints | None = ...,
        output_ratio: Ratios | None = ..., return_indices: Literal[True] = ...,
        _random_samples: Tensor | None = ...,
    ) -> Both: ...  # fmt: skip
    @overload
    def __call__(
        self, input: Tensor, kernel_size: Ints, output_size: Ints | None = ...,
        output_ratio: Ratios | None = ..., return_indices: bool = ...,
        _random_samples: Tensor | None = ...,
    ) -> Tensor | Both: ...  # fmt: skip
