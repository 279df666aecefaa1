"""What a back end offers, and the choice between the two."""

from typing import Protocol, TypeAlias

from torch import Tensor

from torch_pool._backends.native import backend as native
from torch_pool._backends.native import loader, self_check
from torch_pool._backends.portable import backend as portable
from torch_pool._base.torch_private import is_exporting
from torch_pool._geometry.windows import Windows

# Each window's winner, shaped like the output. Only the back end that made them can read them.
Offsets: TypeAlias = Tensor


class Backend(Protocol):
    """Operators that ignore the padding and know no mask. Each is differentiable to any order in
    its first tensor, and its results lie in `windows.order`.
    """

    def extreme(self, input: Tensor, windows: Windows, minimum: bool) -> Tensor:
        """Each window's maximum or minimum."""

    def extreme_offsets(
        self, input: Tensor, windows: Windows, minimum: bool
    ) -> tuple[Tensor, Offsets]:
        """`extreme`, and the winners."""

    def replace_offsets(self, offsets: Offsets, where: Tensor, by: Offsets | None) -> Offsets:
        """`offsets` with other winners, or with none, in the windows where `where` is true."""

    def indices(self, offsets: Offsets, windows: Windows) -> Tensor:
        """The winners' row-major positions among the pooled dimensions; -1 for none."""

    def gather(self, input: Tensor, offsets: Offsets, windows: Windows) -> Tensor:
        """The input at each window's winner; zero for none."""

    def max_backward(self, grad_output: Tensor, offsets: Offsets, windows: Windows) -> Tensor:
        """The transpose of `gather`, and so the gradient of a maximum or a minimum."""

    def sum(self, input: Tensor, windows: Windows, counting: int, divisor: int) -> Tensor:
        """Each window's sum, over what `counting` counts or, if that is CONSTANT, `divisor`.

        It takes floats, or integers below int64, which give float32.
        """

    def integer_sum(self, input: Tensor, windows: Windows) -> Tensor:
        """Each window's sum as int64, wrapping, for any integers."""

    def sum_backward(
        self, grad_output: Tensor, windows: Windows, counting: int, divisor: int
    ) -> Tensor:
        """The transpose of `sum`."""

    def tied_sum(
        self, input: Tensor, input_keys: Tensor, output_keys: Tensor, windows: Windows
    ) -> Tensor:
        """Along one dimension, the sum of the inputs whose key equals their output's, NaN too."""

    def tied_sum_backward(
        self, grad_output: Tensor, input_keys: Tensor, output_keys: Tensor, windows: Windows
    ) -> Tensor:
        """The transpose of `tied_sum`."""

    def put(self, values: Tensor, indices: Tensor, windows: Windows) -> Tensor:
        """Unpooling: zeros shaped like the input, with `values` at `indices`. It skips -1."""


def stages(tensor: Tensor) -> bool:
    """Whether this tensor's kernels take masks, padding modes and tie rules themselves."""
    return tensor.is_cpu and loader.CPU_STAGES and has_kernels(tensor)


def has_kernels(tensor: Tensor) -> bool:
    return backend_for(tensor) is native


def backend_for(tensor: Tensor) -> Backend:
    if is_exporting():  # what leaves Python must load without this package
        return portable
    device = "cpu" if tensor.is_cpu else tensor.device.type
    if device in loader.DEVICES:
        sound = device not in self_check.CHECKED or self_check.passes(tensor.device)
        return native if sound else portable
    if loader.FAILURES.get(device):
        loader.warn_once(device)
    return portable
