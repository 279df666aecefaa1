"""Calls straight to `torch.ops`, which no Python check protects."""

import contextlib
import random

import pytest
import torch

from torch_pool._backends.native.dispatch import pack

from support.operator_samples import BOTH, SAMPLES, floats, indices, offsets

ops = torch.ops.torch_pool
EXTREMES = [-(2**63), -(2**31), -1, 0, 1, 2, 5, 9, 2**31 - 1, 2**31, 2**62, 2**63 - 1]


def changed(position, value):
    return [*BOTH[:position], value, *BOTH[position + 1 :]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.extreme(floats(6, 7), BOTH[:-1], [], False), "windows must have 8 ints.*15"),
        (lambda: ops.extreme(floats(6, 8), BOTH, [], False), "size 7 in dimension 3, got 8"),
        (lambda: ops.extreme(floats(6, 7), changed(0, -5), [], False), "dimensions.*got -5"),
        (lambda: ops.extreme(floats(6, 7), changed(2, 9), [], False), "output_size.*got 9"),
        (lambda: ops.extreme(floats(6, 7), changed(3, 0), [], False), "kernel.*got 0"),
        (lambda: ops.extreme(floats(6, 7), changed(4, -2), [], False), "stride.*got -2"),
        (lambda: ops.extreme(floats(6, 7), changed(5, 0), [], False), "dilation.*got 0"),
        (lambda: ops.extreme(floats(6, 7), changed(6, -1), [], False), "padding.*got -1"),
        (lambda: ops.extreme(floats(6, 7), BOTH, [0, 1, 2, 2], False), "order must list"),
        (lambda: ops.extreme(floats(6, 7).cfloat(), BOTH, [], False), "unsupported dtype"),
        (lambda: ops.sum_backward(floats(3, 4).int(), BOTH, [], 0, 1), "dtype int32"),
        (lambda: ops.integer_sum(floats(6, 7), BOTH, []), "integers, got float32"),
        (lambda: ops.sum(floats(6, 7), BOTH, [], 3, 1), "counting.*got 3"),
        (lambda: ops.sum(floats(6, 7), BOTH, [], 0, 0), "divisor must not be 0"),
        (lambda: ops.max_backward(floats(3, 4), offsets().long(), BOTH, []), "uint8, got int64"),
        (lambda: ops.gather(floats(6, 7), offsets()[1:], BOTH, []), "offsets must have size 2"),
        (lambda: ops.put(floats(3, 4).cpu(), indices().cpu() + 42, BOTH, []), "from 0 to 41, got"),
        (
            lambda: ops.take(floats(6, 7).cpu(), indices().cpu() - 99, BOTH, []),
            "from 0 to 41, got -",
        ),
        (lambda: ops.put(floats(3, 4), indices(), BOTH, [0, 2, 1, 3]), "together"),
        (lambda: ops.gather(floats(6, 7), offsets().to("meta"), BOTH, []), "device"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()


PACKED = pack(tuple(BOTH), (), False)


@pytest.mark.parametrize(
    ("packed", "message"),
    [
        ("", "an int and a space, got ''"),
        (PACKED[:-1], "an int and a space, got '0'"),
        (PACKED.replace(" ", ","), "an int and a space, got '16,"),
        (f"{2**63} ", "an int and a space, got '922"),
        ("99" + PACKED, "cannot hold a list of 9916"),
        ("-" + PACKED, "cannot hold a list of -16"),
        (PACKED + "7 ", "more at its end: '7 '"),
    ],
)
def test_bad_packed_arguments_are_named(packed, message):
    input = floats(6, 7, False)
    assert torch.equal(ops.extreme.packed(input, PACKED), ops.extreme(input, BOTH, [], False))
    with pytest.raises(RuntimeError, match=message):
        ops.extreme.packed(input, packed)


def test_a_tensor_without_storage_is_refused():
    input = floats(6, 7, False)
    input.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="storage"):
        ops.extreme(input, BOTH, [], False)


def test_offsets_out_of_range_are_skipped():
    wrong = torch.full_like(offsets(), 200)
    assert not ops.gather(floats(6, 7), wrong, BOTH, []).any()
    assert not ops.max_backward(floats(3, 4), wrong, BOTH, []).any()
    assert (ops.indices(wrong, BOTH, []) == -1).all()


def spoiled(rng, argument):
    if argument is None:
        return torch.ones(rng.randint(1, 7), 1, 1, 1, dtype=rng.choice([torch.bool, torch.int8]))
    if isinstance(argument, torch.Tensor):
        tensor = argument.detach().cpu()
        return rng.choice(
            [
                tensor[1:],
                tensor[0],
                tensor.mT,
                tensor.double(),
                tensor.byte(),
                tensor[:0],
                tensor.sum(),
                tensor * 3,
                None,
            ]
        )
    if isinstance(argument, list):
        spoilt = list(argument) or [0, 1, 2, 3]
        for _ in range(rng.randint(1, 3)):
            spoilt[rng.randrange(len(spoilt))] = rng.choice(EXTREMES)
        return spoilt
    return argument if isinstance(argument, bool) else rng.choice(EXTREMES)


@pytest.mark.parametrize("name", SAMPLES)
def test_spoiled_arguments_never_crash(name):
    rng, refused = random.Random(name), 0
    for _ in range(1500):
        arguments = [
            a.detach().cpu() if isinstance(a, torch.Tensor) else a for a in SAMPLES[name]([])
        ]
        at = rng.choice([*range(len(arguments)), *[[type(a) for a in arguments].index(list)] * 3])
        arguments[at] = spoiled(rng, arguments[at])
        windows = next(a for a in arguments if isinstance(a, list))
        if any(2**20 < size < 2**40 for size in windows[1::8] + windows[2::8]):
            continue  # could be a valid request for gigabytes
        refused += 1
        with contextlib.suppress(RuntimeError, AttributeError):
            getattr(ops, name)(*arguments)
            refused -= 1
    assert 500 < refused < 1490
