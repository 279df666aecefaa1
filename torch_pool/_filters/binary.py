"""Binary morphology: the least or the greatest bool of each window, again and again."""

from typing import Any

import numpy
import torch
from torch import Tensor
from torch.compiler import is_compiling

from torch_pool._base import check
from torch_pool._base.check import PoolError
from torch_pool._base.torch_private import is_plain
from torch_pool._filters import grey
from torch_pool._filters.arrays import Ends, as_tensor, is_array
from torch_pool._filters.window import Window, dims_of, flags_of, is_known, joint, taps_of

_STEPS_PER_CHECK = 8  # a comparison costs about as much as a step
_FRONT_SHARE = 0.003  # of the elements; fewer changes are cheaper to follow one by one


def neighbours(rank: int, connectivity: int) -> numpy.ndarray:
    steps = numpy.asarray(0)
    for _ in range(check.integer("rank", rank)):
        steps = steps[..., None] + numpy.asarray([1, 0, 1])
    return numpy.asarray(steps <= max(connectivity, 1))


def _repeat(input: Tensor, window: Window, mask: Tensor | None, erodes: bool, count: int) -> Tensor:
    """`count` steps, or as many as change anything if it is below 1."""
    outside = None if mask is None else input & ~mask
    is_empty = window.footprint is not None and is_known(window.footprint, False)

    def step(image: Tensor) -> Tensor:
        image = torch.full_like(image, erodes) if is_empty else grey.extreme(image, window, erodes)
        return image if mask is None or outside is None else (image & mask) | outside

    if count < 1 and is_compiling():
        return torch.while_loop(
            lambda old, new: (old != new).any(),
            lambda _, new: (new.clone(), step(new).contiguous()),
            (input.contiguous(), step(input).contiguous()),
        )[1]
    done = 0
    while done < count or count < 1:
        old, input, done = input, step(input), done + 1
        if done % _STEPS_PER_CHECK == 0 and done != count and (count < 1 or is_plain(input)):
            changed = old ^ input
            changes = int(changed.count_nonzero())
            if changes == 0:
                break
            if is_plain(input) and input.is_cpu and _front_pays(window, changes / input.numel()):
                free = input if erodes else ~input
                free = free if mask is None else free & mask
                return input ^ _reached(free, changed, window, count - done)
    return input


def _front_pays(window: Window, share: float) -> bool:
    """With a tap at the element itself, nothing changes twice, and only beside the last changes."""
    own = tuple(axis.before for axis in window.axes)
    return share < _FRONT_SHARE and (window.footprint is None or bool(window.footprint[own]))


def _reached(free: Tensor, front: Tensor, window: Window, steps: int) -> Tensor:
    """The `free` elements that a front reaches, in any number of `steps` if that is negative.

    A step costs only as much as its front. It is in NumPy, whose calls are several times cheaper.
    """
    halos = [(0, 0)] * free.dim()
    for axis in window.axes:
        halos[axis.dim] = (axis.size, axis.size)
    remaining, sources = (numpy.pad(each.contiguous().numpy(), halos) for each in (free, front))
    sizes, befores = ([getattr(axis, name) for axis in window.axes] for name in ("size", "before"))
    flags = numpy.ones(sizes) if window.footprint is None else window.footprint.numpy()
    offsets = (befores - numpy.argwhere(flags)) @ [remaining.strides[a.dim] for a in window.axes]
    flat, places, offsets = remaining.reshape(-1), numpy.flatnonzero(sources), offsets[offsets != 0]
    while steps and len(places):
        found = [places[:0]]
        for offset in offsets:
            targets = places + offset
            found.append(targets.compress(flat.take(targets)))
            flat[found[-1]] = False
        places, steps = numpy.concatenate(found), steps - 1
    inside = tuple(slice(halo, halo + n) for (halo, _), n in zip(halos, free.shape, strict=True))
    return free ^ torch.from_numpy(remaining[inside])


def morphology(input: Any, output: Any, arguments: tuple[Any, ...], *steps: str) -> Any:
    """Each step is "erode" or "dilate". As in SciPy, an `output` that is a dtype is ignored."""
    structure, iterations, mask, border_value, origin, axes = arguments
    ends = Ends(input, output if is_array(output) else torch.bool)
    count, dims = check.integer("iterations", iterations), dims_of(axes, ends.input.dim())
    structure = neighbours(len(dims), 1) if structure is None else structure
    if mask is not None:
        mask = as_tensor("mask", mask).to(ends.input.device, torch.bool)
        if mask.shape != ends.input.shape:
            raise PoolError(
                f"mask must have the input's shape, {tuple(ends.input.shape)}, got "
                f"{tuple(mask.shape)}"
            )
    result, cval = ends.input.bool(), 1 if border_value != 0 else 0
    for step in steps:
        flips = step == "dilate"
        flags = flags_of(taps_of("structure", structure, len(dims), flips))
        along = joint(result, dims, list(flags.shape), "constant", origin, flips)
        window = Window(along, cval, None if is_known(flags, True) else flags)
        result = _repeat(result, window, mask, not flips, count)
    return ends.finish(result)
