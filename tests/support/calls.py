"""A call of every differentiable public name and option, for tests that run over them all.

Each takes a batch [n, channels, *pooled] with pooled sizes of 4 or more, and gives one tensor.
"""

import torch
from torch import nn

from torch_pool import functional as P
from torch_pool import grad

import support

CROSS = torch.tensor([[0, 1, 0], [1, 1, 1], [0, 1, 1]], dtype=torch.bool)


def _mask(x):
    return torch.arange(x.shape[-1], device=x.device) % 3 != 1


def _unpooled(rank):
    pool, unpool = getattr(P, f"max_pool{rank}d"), getattr(P, f"max_unpool{rank}d")

    def call(x):
        both = pool(x, 2, return_indices=True)
        return unpool(both[0], both[1], 2, output_size=x.shape[2:])

    return call


def _standardized(x):
    variance, mean = P.var_mean_pool(x, None, dims=3)
    return (x - mean) * variance


def _fractional(rank):
    pool = getattr(P, f"fractional_max_pool{rank}d")
    return lambda x: pool(x, 2, 2, _random_samples=x.new_full((x.shape[0], x.shape[1], rank), 0.7))


def _by_rank(rank):
    def named(family, *arguments, **options):
        function = getattr(P, f"{family}{rank}d")
        return lambda x: function(x, *arguments, **options)

    return {
        f"max_pool{rank}d": named("max_pool", 3, 2, 1),
        f"avg_pool{rank}d": named("avg_pool", 3, 2, 1, count_include_pad=False),
        f"adaptive_max_pool{rank}d": named("adaptive_max_pool", 3),
        f"adaptive_avg_pool{rank}d": named("adaptive_avg_pool", 3),
        f"lp_pool{rank}d": named("lp_pool", 2, 2),
        f"max_unpool{rank}d": _unpooled(rank),
    }


CALLS = {
    **_by_rank(1),
    **_by_rank(2),
    **_by_rank(3),
    "fractional_max_pool2d": _fractional(2),
    "fractional_max_pool3d": _fractional(3),
    "global average": lambda x: P.adaptive_avg_pool2d(x, 1),
    "kernel from shape": lambda x: P.max_pool2d(x, x.shape[2:]) + P.avg_pool2d(x, x.shape[2:]),
    "ceil": lambda x: P.max_pool2d(x, 2, 2, ceil_mode=True) + P.avg_pool2d(x, 2, 2, ceil_mode=True),
    "same": lambda x: P.max_pool2d(x, 3, 2, "same") + P.avg_pool2d(x, 2, 2, "same_lower"),
    "min over dims": lambda x: P.min_pool(x, 2, 1, [(0, 1), 1], dims=(1, 3)),
    "sum dilated": lambda x: P.sum_pool(x, (2, 2), 1, 3, dilation=2),
    "divisor": lambda x: P.avg_pool2d(x, 2, divisor_override=3),
    "masked max": lambda x: P.max_pool(x, (2, 2), 1, mask=_mask(x)),
    "masked average": lambda x: P.avg_pool(x, (2, 2), 1, 1, mask=_mask(x), padding_mode="circular"),
    "reflect": lambda x: P.max_pool(x, (3, 3), 2, 1, padding_mode="reflect"),
    "replicate": lambda x: P.avg_pool(x, (3,), 2, [(2, 1)], padding_mode="replicate"),
    "dilation by a cross": lambda x: P.max_pool(x, None, 1, 1, footprint=CROSS),
    "average over a cross": lambda x: P.avg_pool(x, None, 2, 1, footprint=CROSS, mask=_mask(x)),
    "variance over a cross": lambda x: P.var_pool(x, None, 1, footprint=CROSS),
    "quartile": lambda x: P.quantile_pool(x, [0.25], (4,), 1, 1)[0],
    "nearest quantile": lambda x: P.quantile_pool(x, 0.8, footprint=CROSS, interpolation="nearest"),
    "all ties": lambda x: P.max_pool(x, (3, 2), 1, ties="all"),
    "split ties": lambda x: P.min_pool(x, (2, 3), 2, 1, ties="split", padding_mode="zeros"),
    "switches": lambda x: (
        x * P.max_switches(x, (2, 2)) * P.max_switches(x, (3, 3), 1, 1, ties="all")
    ),
    "variance": lambda x: P.var_pool(x, (3, 3), 1, 1),
    "masked deviation": lambda x: P.std_pool(
        x, (2, 3), 1, "causal", mask=_mask(x), padding_mode="zeros", correction=0.5
    ),
    "variance and mean": _standardized,
    "covariance": lambda x: P.cov_pool(x, x[:, :1].sin(), (3, 2), 1, 1, mask=_mask(x)),
    "correlation": lambda x: P.corr_pool(x.cos(), x, (3, 3), 1, 1, padding_mode="reflect", eps=0.1),
    "quartiles": lambda x: P.quantile_pool(x, [0.75, 0.25], (2, 2), 1, 1).movedim(0, 1),
    "median": lambda x: P.median_pool(x, (3, 3), 2, 1),
    "masked median": lambda x: P.median_pool(
        x, (2, 3), 1, 1, mask=_mask(x), padding_mode="symmetric"
    ),
    "min count": lambda x: P.avg_pool(x, (3,), 1, "causal", min_count=2)[..., 1:],
    "grad.max_pool": lambda x: grad.max_pool(x * x, x, (3, 3), 1, 1),
    "grad.min_pool": lambda x: grad.min_pool(
        x * x, x, (3, 3), 1, 1, ties="split", padding_mode="reflect"
    ),
    "grad.avg_pool": lambda x: grad.avg_pool(
        x, x.shape, (3, 3), 1, "same", count_include_pad=False
    ),
    "grad.sum_pool": lambda x: grad.sum_pool(
        x, x.shape, (3,), 1, 1, mask=_mask(x), padding_mode="replicate"
    ),
}


# One of each kind, for the tests that take seconds for a call.
TYPICAL = [
    *("max_pool2d", "avg_pool1d", "adaptive_max_pool2d", "max_unpool2d", "global average", "same"),
    *("masked average", "dilation by a cross", "quartiles", "variance", "grad.avg_pool"),
    *("correlation", "variance and mean"),
]

# For `example`. Before torch 2.13, a graph with a strided pooling takes sizes of one parity only.
BATCHES_AND_GROWTHS = (
    [(2, 3), (4, 5), (5, 9)] if torch.__version__ < "2.13" else [(2, 3), (4, 4), (5, 9)]
)


def example(name, dtype=torch.float32, batch=2, grow=0):
    """The call, and a leaf for it whose values lie well apart."""
    rank = int(name[-2]) if name[-2].isdigit() else 2
    shape = [batch, 3, *[n + grow for n in (4, 5, 6)[-rank:]]]
    values = torch.randperm(torch.Size(shape).numel()).view(shape).to(support.DEVICE, dtype)
    return CALLS[name], ((values + 0.5) * 4 / values.numel() - 1).requires_grad_()


def with_gradient(function, input):
    input = input.detach().requires_grad_()
    output = function(input)
    return output, torch.autograd.grad(output.square().sum(), input)[0]


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def small_network():
    return nn.Sequential(
        nn.Conv2d(1, 4, 3),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(4, 4, 3),
        nn.AvgPool2d(2),
        nn.AdaptiveAvgPool2d(1),
    )
