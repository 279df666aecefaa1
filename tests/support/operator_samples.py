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


SAMPLES = {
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
