"""Questions about sizes that may be symbolic, asked without specialising on the answer.

The imports are late because they bring in SymPy, which takes longer than all of this package.
"""

from typing import cast

import torch
from torch.compiler import is_compiling, is_dynamo_compiling


def statically_known(condition: bool) -> bool:
    """True only if `condition` holds for every size that a traced graph may see."""
    if not is_compiling() and isinstance(condition, bool):
        return condition
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return statically_known_true(condition)


def is_constant(value: int) -> bool:
    if not is_compiling() and isinstance(value, int):
        return True
    from torch.fx.experimental.symbolic_shapes import has_static_value

    return has_static_value(value)


def exceeds(value: int, limit: int) -> bool:
    """Whether `value` is known to be above `limit`. If that is open, the graph checks it later."""
    if statically_known(value > limit):
        return True
    if is_compiling() or not isinstance(value <= limit, bool):  # `_check` imports SymPy too
        torch._check(value <= limit)
    return False


def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


# Dynamo makes the builtins symbolic itself, and in torch 2.10 cannot trace these on plain ints.
def sym_max(a: int, b: int) -> int:
    return max(a, b) if is_dynamo_compiling() else cast(int, torch.sym_max(a, b))


def sym_min(a: int, b: int) -> int:
    return min(a, b) if is_dynamo_compiling() else cast(int, torch.sym_min(a, b))
