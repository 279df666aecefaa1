"""The reference against torch, wherever torch has an answer."""

import random

import pytest
import torch
import torch.nn.functional as F

from torch_pool import PoolError, reference

import support
from support import assert_equal, described, to_numpy
from support.drop_in_cases import gradient_of, random_input, random_window

pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered")


def small_input(rng, rank):
    return (
        random_input(rng, rank, torch.float64).cpu()[(slice(2), *[slice(12)] * rank)].contiguous()
    )


@pytest.mark.parametrize("mode", [mode for mode in support.MODES if mode != "symmetric"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_agrees_with_torch(rank, mode):
    rng = random.Random(f"{rank} {mode}")
    for _ in range(30):
        input = small_input(rng, rank)[..., :40].contiguous()
        name = rng.choice(["max", "min", "avg"])
        window = random_window(rng, input.shape[-rank:], name != "avg")
        if name == "avg":
            window["count_include_pad"] = rng.random() < 0.5
        stock, margins = dict(window), []
        if mode != "ignore":
            if input.numel() == 0 or any(
                p >= n for p, n in zip(window["padding"], input.shape[-rank:], strict=True)
            ):
                continue
            margins = [p for p in reversed(stock.pop("padding")) for _ in range(2)]
            stock["ceil_mode"] = window["ceil_mode"] = False

        def theirs(x, stock=stock, margins=margins, name=name):
            x = F.pad(x, margins, "constant" if mode == "zeros" else mode) if margins else x
            pool = getattr(F, f"{'avg' if name == 'avg' else 'max'}_pool{rank}d")
            return -pool(-x, **stock) if name == "min" else pool(x, **stock)

        with described(name=name, shape=input.shape, **window):
            expected = theirs(input)
            actual = getattr(reference, f"{name}_pool")(
                to_numpy(input), padding_mode=mode, **window
            )
            torch.testing.assert_close(torch.tensor(actual), expected, equal_nan=True)
            incoming = torch.randn_like(expected)
            subject = input.shape if name == "avg" else to_numpy(input)
            actual = getattr(reference, f"{name}_pool_grad")(
                to_numpy(incoming), subject, padding_mode=mode, **window
            )
            torch.testing.assert_close(torch.tensor(actual), gradient_of(theirs, input, incoming))
            if name == "max" and mode == "ignore":
                indices = reference.max_pool(to_numpy(input), return_indices=True, **window)[1]
                assert_equal(
                    torch.tensor(indices),
                    getattr(F, f"max_pool{rank}d")(input, return_indices=True, **window)[1],
                )


def test_split_ties_agree_with_amax():
    input = torch.randint(0, 3, (4, 12)).double()
    incoming = torch.randn(4, 5, dtype=torch.float64)
    expected = gradient_of(lambda x: x.unfold(1, 4, 2).amax(-1), input, incoming)
    actual = reference.max_pool_grad(incoming.numpy(), input.numpy(), (4,), 2, ties="split")
    torch.testing.assert_close(torch.tensor(actual), expected)


def test_refuses_a_window_larger_than_the_input():
    with pytest.raises(PoolError, match="larger than the input"):
        reference.sum_pool([1, 2], (3,))
