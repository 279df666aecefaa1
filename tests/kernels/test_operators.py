"""Calls straight to `torch.ops`, which no Python check protects."""

import contextlib
import random

import pytest
import torch

from torch_pool._geometry.pooling import Pooling

from support.operator_samples import SAMPLES, indices, inputs, kept, ops, options, outputs

EXTREMES = [-(2**63), -(2**31), -1, 0, 1, 2, 5, 9, 2**31 - 1, 2**31, 2**62, 2**63 - 1]
WORDS = [
    "",
    "max",
    "sum",
    "mean",
    "std",
    "quantile",
    "mode",
    "corr",
    "var_mean",
    "rank",
    "linear",
    "all",
    "split",
    "zeros",
    "circular",
]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reduction": "product"}, "no reduction 'product'"),
        ({"dims": []}, "dims must have 1 to 8 entries, got 0"),
        ({"dims": [-5, -1]}, "dims must increase.*got -5"),
        ({"stride": [2]}, "stride must have 2 entries, got 1"),
        ({"input_size": [6, 8]}, "size 8 in dimension 3, got 7"),
        ({"output_size": [9, 4]}, "output_size.*got 9"),
        ({"kernel_size": [0, 3]}, "kernel.*got 0"),
        ({"stride": [-2, 2]}, "stride.*got -2"),
        ({"dilation": [0, 1]}, "dilation.*got 0"),
        ({"padding": [-1, 1, 1, 1]}, "padding.*got -1"),
        ({"order": [0, 1, 2, 2]}, "order must list"),
        ({"padding_mode": "wrap"}, "padding_mode cannot be 'wrap'"),
        ({"reduction": "quantile", "q": 1.5}, "q must be from 0 to 1, got 1.5"),
        ({"footprint": torch.ones(8) > 0}, "kernel's 9 entries, got 8"),
        ({"footprint": torch.ones(9) < 0}, "must have a true entry"),
        ({"ties": "last"}, "ties cannot be 'last'"),
        ({"min_count": -1}, "min_count.*got -1"),
        ({"divisor_override": 0}, "divisor_override must not be 0"),
        ({"reduction": "var", "correction": float("nan")}, "correction.*nan"),
        ({"reduction": "corr", "parameters": [-1]}, "eps must be 0 or more, got -1"),
        ({"reduction": "cov", "parameters": [1]}, "other must be a tensor for reduction 'cov'"),
        ({"reduction": "var_mean", "parameters": [1]}, "'var_mean' has 2 results"),
        ({"reduction": "rank", "parameters": [0, 0, 0]}, "a window that holds it"),
        ({"parameters": [1]}, "'max' takes 0 parameters, got 1"),
        ({"which": 1}, "which must be below 1, got 1"),
    ],
)
def test_bad_options_are_named(changes, message):
    with pytest.raises(RuntimeError, match=message):
        ops.pool(inputs(False), None, *options(**changes))


@pytest.mark.parametrize(
    ("name", "tensors", "changes", "message"),
    [
        ("pool", lambda: (inputs().cfloat(), None), {}, "unsupported dtype"),
        ("pool", lambda: (inputs().int(), None), {"min_count": 1}, "dtype int32"),
        ("pool_and_keep", lambda: (inputs(False), None), {"reduction": "sum"}, "has no winners"),
        ("pool_backward", lambda: (outputs().int(), None, None, kept()), {}, "dtype int32"),
        ("pool_backward", lambda: (outputs(), None, None, None), {}, "input must be a tensor"),
        ("pool_backward", lambda: (outputs(), None, None, kept().long()), {}, "uint8, got int64"),
        ("pool_jvp", lambda: (inputs(), None, None, kept()[1:]), {}, "kept must have size 2"),
        ("pool_jvp", lambda: (inputs(), None, None, kept().to("meta")), {}, "device"),
        ("unpool", lambda: (outputs().cpu(), indices().cpu() + 42), {}, "from 0 to 41, got"),
        ("unpool_backward", lambda: (inputs().cpu(), indices().cpu() - 99), {}, "41, got -"),
        ("unpool", lambda: (outputs(), indices()), {"order": [0, 2, 1, 3]}, "together"),
    ],
)
def test_bad_tensors_are_named(name, tensors, changes, message):
    with pytest.raises(RuntimeError, match=message):
        getattr(ops, name)(*tensors(), *options(**changes))


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_prepared_call_is_the_same_call(sample):
    operator, arguments = SAMPLES[sample]([0, 2, 3, 1])
    count = [type(argument) for argument in arguments].index(str)
    text = Pooling.from_arguments(*arguments[count:-1]).text
    with torch.no_grad():
        expected = operator(*arguments)
        run = getattr(ops._run_prepared, {tuple: "pair", list: "list"}.get(type(expected), "more"))
        actual = run(arguments[0], f"{operator._opname} {text}", *arguments[1:count], arguments[-1])
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True, check_stride=True)


TEXT = Pooling.from_arguments(*options()[:-1]).text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("pool", "", "with a word, got ''"),
        ("pool", TEXT[: TEXT.index("first") + 5], "with a word, got 'first'"),
        ("pool", f"max {2**63} ", "with an int, got '922"),
        ("pool", TEXT.replace("max ", "max 99"), "65 dimensions or entries, got 992"),
        ("pool", TEXT.replace("max ", "max -"), "65 dimensions or entries"),
        ("pool", TEXT + "7 ", "more at its end: '7 '"),
        ("pool_and_keep", TEXT, "no operator 'pool_and_keep' that gives Tensor"),
        ("unpool", TEXT, "argument 1 must be a tensor"),
    ],
)
def test_bad_prepared_calls_are_named(name, text, message):
    with pytest.raises(RuntimeError, match=message):
        ops._run_prepared.default(inputs(False), f"{name} {text}")


def test_a_tensor_without_storage_is_refused():
    input = inputs(False)
    input.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="storage"):
        ops.pool(input, None, *options())


def test_offsets_out_of_range_are_skipped():
    wrong = torch.full_like(kept(), 200)
    assert not ops.pool_jvp(inputs(), None, None, wrong, *options()).any()
    assert not ops.pool_backward(outputs(), None, None, wrong, *options()).any()
    assert (ops.offsets_to_indices(wrong, *options()) == -1).all()


def spoiled(rng, argument):
    if isinstance(argument, torch.Tensor):
        argument = argument if argument.dim() else argument.view(1, 1)
        return rng.choice(
            [
                argument[1:],
                argument[0],
                argument.mT,
                argument.double(),
                argument.byte(),
                argument[:0],
                argument.sum(),
                argument * 3,
                None,
            ]
        )
    if argument is None:
        return torch.ones(rng.randint(1, 7), 1, 1, 1, dtype=rng.choice([torch.bool, torch.int8]))
    if isinstance(argument, list):
        spoilt = list(argument) or [0, 1, 2, 3]
        spoilt[rng.randrange(len(spoilt))] = rng.choice(EXTREMES)
        return spoilt
    if isinstance(argument, bool):
        return not argument
    return rng.choice(WORDS if isinstance(argument, str) else EXTREMES)


@pytest.mark.parametrize("sample", SAMPLES)
def test_spoiled_arguments_never_crash(sample):
    rng, refused = random.Random(sample), 0
    operator, valid = SAMPLES[sample]([])
    valid = [a.detach().cpu() if isinstance(a, torch.Tensor) else a for a in valid]
    sizes = [type(argument) for argument in valid].index(str) + 2
    for _ in range(1500):
        arguments = list(valid)
        for at in rng.sample(range(len(valid)), rng.randint(1, 2)):
            is_divisor = at == len(valid) - 9
            arguments[at] = spoiled(rng, 1 if is_divisor else valid[at])
        if any(2**20 < size < 2**40 for size in arguments[sizes] + arguments[sizes + 1]):
            continue  # could be a valid request for gigabytes
        if max(arguments[sizes + 5]) > 2**20 and arguments[sizes + 7] in ("reflect", "circular"):
            continue  # as could this, which the public functions refuse
        refused += 1
        with contextlib.suppress(RuntimeError, AttributeError, KeyError):
            operator(*arguments)
            refused -= 1
    assert 500 < refused < 1490
