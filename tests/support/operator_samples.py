"""Valid arguments for each operator in `torch.ops.torch_pool`, given the `order`."""

import torch

import support

# dim, input size, output size, kernel, stride, dilation, before, after
ROWS, COLUMNS = [-2, 6, 3, 3, 2, 1, 1, 1], [-1, 7, 4, 3, 2, 1, 1, 1]
BOTH = ROWS + COLUMNS


def floats(height, width, tracked=True):
    return torch.randn(2, 3, height, width, device=support.DEVICE, requires_grad=tracked)


def offsets():
    return torch.ops.torch_pool.extreme_offsets(floats(6, 7, False), BOTH, [], False)[1]


def indices():
    return torch.randperm(42, device=support.DEVICE)[:12].view(3, 4).repeat(2, 3, 1, 1)


def keys():
    return floats(6, 7, False).round(), floats(6, 4, False).round()


def mask():
    return torch.rand(2, 1, 6, 7) < 0.7


def on_cpu(height, width, tracked=True):
    return torch.randn(2, 3, height, width).round().requires_grad_(tracked)


def median_offsets():
    return torch.ops.torch_pool.median_offsets(on_cpu(6, 7, False), None, BOTH, [])[1]


def moments():
    return [on_cpu(3, 4, False) for _ in range(3)]


# Only the CPU has these. The last int of the windows is a padding mode.
ZEROS, REFLECTED = [*BOTH, 1], [*BOTH, 3]
STAGED = {
    "masked_extreme": lambda order: (on_cpu(6, 7), mask(), REFLECTED, order, True),
    "masked_extreme_offsets": lambda order: (on_cpu(6, 7), mask(), ZEROS, order, False),
    "masked_sum": lambda order: (on_cpu(6, 7), mask(), REFLECTED, order, 2, 1),
    "masked_sum_backward": lambda order: (on_cpu(3, 4), mask(), BOTH, order, 2, 1),
    "masked_integer_sum": lambda order: (on_cpu(6, 7, False).short(), mask(), ZEROS, order),
    "extreme_indices": lambda order: (on_cpu(6, 7, False), mask(), REFLECTED, order, False),
    "add_at": lambda order: (on_cpu(3, 4), indices().cpu() // 4, BOTH, order),
    "tied_extreme": lambda order: (on_cpu(6, 7), mask(), ZEROS, order, False, 2),
    "extreme_jvp": lambda order: (on_cpu(6, 7), on_cpu(6, 7, False), None, BOTH, order, True, 1),
    "extreme_vjp": lambda order: (on_cpu(3, 4), on_cpu(6, 7, False), mask(), ZEROS, order, True, 0),
    "switches": lambda order: (on_cpu(6, 7, False), None, REFLECTED, order, 1),
    "median": lambda order: (on_cpu(6, 7), None, BOTH, order),
    "median_offsets": lambda order: (on_cpu(6, 7), None, REFLECTED, order),
    "median_gather": lambda order: (on_cpu(6, 7), median_offsets(), BOTH, order),
    "median_backward": lambda order: (on_cpu(3, 4), median_offsets(), BOTH, order),
    "variance": lambda order: (on_cpu(6, 7), mask() | True, ZEROS, order, 2**32, 0, True),
    "variance_moments": lambda order: (on_cpu(6, 7), None, BOTH, order, 0, 2, False),
    "variance_backward": lambda order: (
        *(on_cpu(3, 4, False), on_cpu(6, 7, False), mask(), *moments()),
        *(REFLECTED, order),
    ),
}
SAMPLES = STAGED | {
    "extreme": lambda order: (floats(6, 7), BOTH, order, True),
    "extreme_offsets": lambda order: (floats(6, 7), BOTH, order, False),
    "sum": lambda order: (floats(6, 7), BOTH, order, 2, 1),
    "sum_backward": lambda order: (floats(3, 4), BOTH, order, 0, 5),
    "integer_sum": lambda order: ((floats(6, 7, False) * 9).short(), BOTH, order),
    "gather": lambda order: (floats(6, 7), offsets(), BOTH, order),
    "max_backward": lambda order: (floats(3, 4), offsets(), BOTH, order),
    "indices": lambda order: (offsets(), BOTH, order),
    "tied_sum": lambda order: (floats(6, 7), *keys(), COLUMNS, order),
    "tied_sum_backward": lambda order: (floats(6, 4), *keys(), COLUMNS, order),
    "take": lambda order: (floats(6, 7), indices(), BOTH, order),
    "put": lambda order: (floats(3, 4), indices(), BOTH, order),
}
