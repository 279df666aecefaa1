"""Stores what users may store, with the results that the installed release gives.

At a release, run `python tests/data/store.py VERSION` with tests/ on PYTHONPATH.
"""

import functools
import sys
from pathlib import Path

import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import torch_pool

from support.calls import CALLS, CROSS, Call, example, small_network, with_gradient
from support.operator_samples import SAMPLES

# Between them, these reach each reduction, option and operator.
RECORDED = [
    *("max_pool2d", "adaptive_avg_pool2d", "max_unpool2d", "masked average", "split ties"),
    *("dilation by a cross", "quartile", "nearest quantile", "switches", "masked deviation"),
    *("variance and mean", "masked median", "min count", "grad.min_pool"),
]


def drop_in(library, name):
    """The module, and its inputs."""
    rank = int(name[-2])
    inputs = (torch.randn(1, 2, *[4] * rank),)
    if "Unpool" in name:
        inputs = getattr(nn, f"MaxPool{rank}d")(2, return_indices=True)(*inputs)
    arguments = (2, 2) if name.startswith(("LP", "Fractional")) else (2,)
    options = {"_random_samples": torch.rand(1, 2, rank)} if "Fractional" in name else {}
    return getattr(library, name)(*arguments, **options), inputs


def modules():
    ours, image = torch_pool.nn, torch.randn(1, 2, 6, 7)
    for name in (name for name in ours.__all__ if hasattr(nn, name)):
        yield drop_in(ours, name)
        stock, inputs = drop_in(nn, name)
        yield torch_pool.convert(stock), inputs
    yield torch_pool.convert(small_network()), (torch.randn(1, 1, 16, 16),)
    changed = torch_pool.convert(nn.MaxPool2d(3, 1))
    changed.padding, changed.padding_mode = "same", "reflect"
    yield changed, (image, image > -1)
    yield ours.QuantilePool([0.25, 0.9], (3, 2), 1, interpolation="midpoint"), (image,)
    yield ours.ModePool((3, 3), 1, 1), (image.round().long(),)
    for name in ("MaxPool", "MinPool", "SumPool", "AvgPool", "VarPool", "StdPool", "MedianPool"):
        yield getattr(ours, name)(None, 1, "same", footprint=CROSS, min_count=4), (image,)


def graphs():
    for name in RECORDED:
        inputs = (example(name, batch=1)[1].detach(),)
        yield make_fx(functools.partial(with_gradient, CALLS[name]))(*inputs), inputs
        if "mask" not in name:
            yield torch.fx.symbolic_trace(Call(CALLS[name])), inputs
    yield torch.fx.symbolic_trace(torch_pool.convert(small_network())), (torch.randn(1, 1, 16, 16),)


def operator_calls():
    for sample in SAMPLES.values():
        operator, arguments = sample([])
        yield operator.__name__.removesuffix(".default"), arguments, operator(*arguments)


if __name__ == "__main__":
    torch.manual_seed(0)
    stored = {"modules": list(modules()), "graphs": list(graphs())}
    with torch.no_grad():
        stored = {kind: [(m, x, m(*x)) for m, x in pairs] for kind, pairs in stored.items()}
        stored["operators"] = list(operator_calls())
    for kind, contents in stored.items():
        torch.save(contents, Path(__file__).with_name(f"{kind}-{sys.argv[1]}.pt"))
