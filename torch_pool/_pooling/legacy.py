"""The operators in graphs that `make_fx` recorded with releases 0.1.0 and 0.2.0, as today's.

Each took its tensors, then `windows`, `order` and its options. `windows` had the eight ints of an
Axis for each pooled dimension, and then perhaps the number of a padding mode. An overload `packed`
took all the ints as one string, in which each list came after its length.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torch_pool._base.check import PADDING_MODES, TIES
from torch_pool._decompose.taps import inputs_of_windows
from torch_pool._geometry.memory_order import in_order
from torch_pool._geometry.pooling import Pooling, quantile_parameters
from torch_pool._geometry.windows import Axis, Windows
from torch_pool._reductions.sum import Mean
from torch_pool._runtime.operators import WITH_TWO_RESULTS, dispatch

_library = torch.library.Library("torch_pool", "FRAGMENT")
_MEDIAN = quantile_parameters("lower", [0.5])


class _WideMean(Mean):
    """Graphs of release 0.3 have the mean of `var_mean_pool` as a reduction of its own."""

    def result_dtype(self, pooling: Pooling, input: torch.dtype) -> torch.dtype:
        return input if input.is_floating_point else torch.float32


# Each form of options: its schema, and the Pooling's fields from its values.
_OPTIONS: dict[str, tuple[str, Callable[..., dict[str, Any]]]] = {
    "max": ("", lambda: {"reduction": "max"}),
    "sum": ("", lambda: {"reduction": "sum"}),
    "median": ("", lambda: {"reduction": "quantile", "parameters": _MEDIAN}),
    "var": ("", lambda: {"reduction": "var", "parameters": (1.0,)}),
    "extreme": (", bool minimum", lambda minimum: {"reduction": "min" if minimum else "max"}),
    "ties": (", int ties", lambda ties: {"reduction": "max", "ties": TIES[ties]}),
    "tied extreme": (
        ", bool minimum, int ties",
        lambda minimum, ties: {"reduction": "min" if minimum else "max", "ties": TIES[ties]},
    ),
    "mean": (
        ", int counting, SymInt divisor",
        lambda counting, divisor: {
            "reduction": "mean",
            "count_include_pad": counting == 1,
            "divisor": divisor if counting == 0 else None,
        },
    ),
    "variance": (
        ", SymInt correction, SymInt min_count, bool takes_root",
        lambda correction, min_count, takes_root: {
            "reduction": "std" if takes_root else "var",
            "parameters": (correction / 2**32,),
            "min_count": min_count,
        },
    ),
}


def _tied_sum(
    backward: bool, pooling: Pooling, terms: Tensor, input_keys: Tensor, output_keys: Tensor
) -> Tensor:
    """Along one axis, the sum of the inputs whose key equals their output's; or its transpose."""
    (axis,) = pooling.windows.axes
    taps = inputs_of_windows(axis, terms.device)
    terms, inputs, outputs = (t.movedim(axis.dim, -1) for t in (terms, input_keys, output_keys))
    total = terms.new_zeros((inputs if backward else outputs).shape)
    for tap in range(taps.longest):
        at = torch.where(tap < taps.counts, taps.first + tap * taps.step, 0)
        keys = inputs[..., at]
        tied = (tap < taps.counts) & ((keys == outputs) | (keys.isnan() & outputs.isnan()))
        part = torch.where(tied, terms if backward else terms[..., at], 0)
        total = total.index_add(-1, at, part) if backward else total + part
    return in_order(total.movedim(-1, axis.dim), pooling.windows.order)


def _variance_backward(pooling: Pooling, *tensors: Any) -> Tensor:
    return dispatch("pool_backward", pooling, *tensors[:3], torch.stack(tensors[3:], -1))


# The former names; today's operator; its tensors, with "-" for one that was not there; the options.
_TABLE: list[tuple[str, Any, str, str]] = [
    ("extreme", "pool", "input -", "extreme"),
    ("masked_extreme", "pool", "input mask", "extreme"),
    ("tied_extreme", "pool", "input mask", "tied extreme"),
    ("sum", "pool", "input -", "mean"),
    ("masked_sum", "pool", "input mask", "mean"),
    ("integer_sum", "pool", "input -", "sum"),
    ("masked_integer_sum", "pool", "input mask", "sum"),
    ("variance", "pool", "input mask", "variance"),
    ("median", "pool", "input mask", "median"),
    ("extreme_offsets", "pool_and_keep", "input -", "extreme"),
    ("masked_extreme_offsets", "pool_and_keep", "input mask", "extreme"),
    ("variance_moments", "pool_and_keep", "input mask", "variance"),
    ("median_offsets", "pool_and_keep", "input mask", "median"),
    ("extreme_indices", "pool_with_indices", "input mask", "extreme"),
    ("max_backward scatter", "pool_backward", "grad_output - - offsets", "max"),
    ("median_backward", "pool_backward", "grad_output - - offsets", "median"),
    ("extreme_vjp", "pool_backward", "grad_output input mask -", "tied extreme"),
    ("sum_backward spread", "pool_backward", "grad_output - - -", "mean"),
    ("masked_sum_backward", "pool_backward", "grad_output - mask -", "mean"),
    ("gather", "pool_jvp", "input - - offsets", "max"),
    ("median_gather", "pool_jvp", "input - - offsets", "median"),
    ("extreme_jvp", "pool_jvp", "tangent input mask -", "tied extreme"),
    ("switches", "max_switches", "input mask", "ties"),
    ("indices", "offsets_to_indices", "offsets", "max"),
    ("put", "unpool", "input indices", "max"),
    ("take", "unpool_backward", "input indices", "max"),
    ("variance_backward", _variance_backward, "grad_output input mask anchors rests slopes", "var"),
    ("tied_sum", functools.partial(_tied_sum, False), "input input_keys output_keys", "max"),
    (
        "tied_sum_backward tied_spread",
        functools.partial(_tied_sum, True),
        "grad_output input_keys output_keys",
        "max",
    ),
]


def _call(today: Any, slots: list[str], form: str, *arguments: Any) -> Any:
    given = iter(arguments)
    tensors = [None if slot == "-" else next(given) for slot in slots]
    if isinstance(arguments[-1], str):
        given = map(int, arguments[-1].split())
        flat, order = (list(itertools.islice(given, next(given))) for _ in range(2))
    else:
        flat, order = next(given), next(given)
    axes = tuple(Axis(*flat[i : i + 8]) for i in range(0, len(flat) - 1, 8))
    mode = PADDING_MODES[flat[-1] if len(flat) % 8 else 0]
    pooling = Pooling(
        windows=Windows(axes, tuple(order)), padding_mode=mode, **_OPTIONS[form][1](*given)
    )
    return (
        dispatch(today, pooling, *tensors) if isinstance(today, str) else today(pooling, *tensors)
    )


def register() -> None:
    _WideMean("wide_mean")
    for names, today, slots, form in _TABLE:
        tensors = ", ".join(
            f"Tensor{'?' * (slot == 'mask')} {slot}" for slot in slots.split() if slot != "-"
        )
        results = "(Tensor, Tensor)" if today in WITH_TWO_RESULTS else "Tensor"
        kernel = functools.partial(_call, today, slots.split(), form)
        overloads = {
            "": f"SymInt[] windows, int[] order{_OPTIONS[form][0]}",
            ".packed": "str packed",
        }
        for name, (overload, ints) in itertools.product(names.split(), overloads.items()):
            _library.define(f"{name}{overload}({tensors}, {ints}) -> {results}")
            _library.impl(name + overload, kernel, "CompositeImplicitAutograd")
