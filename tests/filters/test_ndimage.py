"""`torch_pool.ndimage` against SciPy, and what it adds for tensors."""

import inspect
import math
import random

import numpy as np
import pytest
import scipy.ndimage
import skimage.data
import torch
from PIL import Image
from torch.autograd import gradcheck, gradgradcheck

from torch_pool import ndimage

import support
from support import described

FILTERS = [name for name in ndimage.__all__ if name != "generate_binary_structure"]
MODES = ["reflect", "mirror", "nearest", "wrap", "constant"]
MODES += ["grid-mirror", "grid-wrap", "grid-constant"]
DTYPES = ["float32", "float64", "bool"]
DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
CROSS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 1]], bool)


def parameters_of(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("name", ndimage.__all__)
def test_the_signature_is_scipys(name):
    assert parameters_of(getattr(ndimage, name)) == parameters_of(getattr(scipy.ndimage, name))


def random_call(rng, name):
    numbers = np.random.default_rng(rng.getrandbits(32))
    takes = inspect.signature(getattr(ndimage, name)).parameters
    rank, is_binary = rng.randint(1, 3), name.startswith("binary")
    dtype = np.dtype(rng.choice(DTYPES[:2] + DTYPES[3:] if "gradient" in name else DTYPES))
    shape = [rng.choice([1, 4, 5, 7, 12]) for _ in range(rank)]
    if is_binary or dtype.kind == "b":
        input = (numbers.random(shape) < rng.choice([0.2, 0.9])).astype(dtype)
    else:
        input = numbers.uniform(-50 * (dtype.kind != "u") + 20, 100, shape).astype(dtype)
    axes = rng.sample(range(rank), 1 if "axis" in takes else rng.randint(1, rank))
    # SciPy reads out of bounds when a window is several times as long as its axis.
    sizes = [rng.randint(1, min(5, 2 * min(shape))) for _ in axes]
    origins = [rng.randrange(size) - size // 2 for size in sizes]
    call = {"mode": rng.choice(MODES), "cval": rng.choice([0, 1, 1 if dtype.kind == "b" else 37])}
    if "axis" in takes:
        return input, {**call, "size": sizes[0], "axis": axes[0] - rank, "origin": origins[0]}
    flags = numbers.random(sizes) < 0.7
    flags.flat[rng.randrange(flags.size)] = True
    if len(axes) > 1 and axes != sorted(axes):  # SciPy may then apply an origin to another axis
        origins = 0
    call |= {"axes": axes, "origin": origins}
    if is_binary:
        mask = rng.choice([None, numbers.random(shape) < 0.7])
        options = {"iterations": rng.randint(1, 3), "border_value": rng.randint(0, 1)}
        # SciPy's other method corrupts its memory when the structure is larger than the input.
        options |= {"structure": flags, "mask": mask, "brute_force": True}
        return input, {**options, "axes": sorted(axes), "origin": origins}
    if "footprint" not in takes or rng.random() < 0.4:
        call["size"] = sizes
        if name.split("_")[0] not in ("median", "rank", "percentile") and rng.random() < 0.5:
            call["mode"] = [rng.choice(MODES) for _ in axes]
    else:
        call["footprint"] = flags
        if any(size % 2 == 0 for size in sizes):  # SciPy would flip the wrong axis's origin
            call["axes"] = sorted(axes)
        if "structure" in takes and dtype.kind != "b" and rng.random() < 0.6:
            call["structure"] = numbers.uniform(0, 9, sizes).round(rng.choice([0, 3]))
            if dtype == np.uint64:  # below 0, SciPy's cast from float64 is undefined
                call["cval"] = 37
    count = flags.sum() if "footprint" in call else math.prod(sizes)
    own = {"rank": rng.randrange(-count, count), "percentile": rng.uniform(-100, 100)}
    return input, call | {key: value for key, value in own.items() if key in takes}


def scipys(name, input, call):
    if input.ndim == 1 and "footprint" in call:  # in 1-D, its ranks fill a footprint's holes
        return getattr(scipy.ndimage, name)(input[:, None], **call)[:, 0]
    return getattr(scipy.ndimage, name)(input, **call)


@pytest.mark.parametrize("name", FILTERS)
def test_answers_are_scipys(name):
    rng = random.Random(name)
    for _ in range(250):
        input, call = random_call(rng, name)
        with described(input=input, **call):
            expected = scipys(name, input, call)
            actual = getattr(ndimage, name)(input, **call)
            assert actual.dtype == expected.dtype and actual.flags.c_contiguous
            assert not np.shares_memory(actual, input)
            if input.dtype.kind == "f" and (name.startswith("uniform") or "structure" in call):
                np.testing.assert_allclose(actual, expected, atol=500 * np.finfo(input.dtype).eps)
            else:
                np.testing.assert_array_equal(actual, expected)
            tensor = getattr(ndimage, name)(torch.from_numpy(input).to(support.DEVICE), **call)
            assert tensor.device.type == support.DEVICE.type
            np.testing.assert_allclose(tensor.cpu().numpy(), actual, atol=1e-4)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "int32"])
def test_a_mean_of_integers_is_never_one_too_low_or_high(dtype):
    levels = np.r_[0:256, np.iinfo(dtype).max - np.r_[0:9]].astype(dtype)
    for size in [*range(2, 140), 255, 1001]:
        input = np.repeat(levels[:, None], size + 1, 1)
        input[1:, 0] -= 1
        expected = scipy.ndimage.uniform_filter1d(input, size)
        np.testing.assert_array_equal(ndimage.uniform_filter1d(input, size), expected)


def as_users_load_it():
    camera = skimage.data.camera()[100:164, 200:280]
    read_only = camera.copy()
    read_only.flags.writeable = False
    record = np.zeros(camera.shape, [("flag", "u1"), ("value", "f4")])
    record["value"] = camera
    return {
        "flipped": camera[::-1, ::-2],
        "read-only": read_only,
        "big-endian": camera.astype(">u2") * np.array(200, ">u2"),
        "big-endian floats": camera.astype(">f4"),
        "Fortran": np.asfortranarray(camera),
        "broadcast": np.broadcast_to(camera[0], camera.shape),
        "unaligned field": record["value"],
        "long long": camera.astype(np.ulonglong),
        "list": camera.tolist(),
        "Pillow": Image.fromarray(camera),
        "Pillow's bits": Image.fromarray(camera).convert("1"),
        "empty": camera[:0],
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", as_users_load_it())
def test_any_array_will_do(kind):
    input = as_users_load_it()[kind]
    clean = np.array(np.asarray(input).tolist(), np.asarray(input).dtype.name)
    clean = clean.reshape(np.shape(input))
    for name, arguments in [("median_filter", 5), ("white_tophat", 3), ("binary_closing", CROSS)]:
        expected = getattr(scipy.ndimage, name)(clean, arguments)
        np.testing.assert_array_equal(
            getattr(ndimage, name)(input, arguments), expected, strict=True
        )


@pytest.mark.parametrize("cval", [0.5, -3, 300, math.inf])
def test_a_cval_need_not_fit_the_input(cval):
    input = skimage.data.camera()[:9, :8]
    for name in ("minimum_filter", "maximum_filter", "uniform_filter")[: 2 + (cval < 1e9)]:
        call = {"size": 3, "mode": "constant", "cval": cval, "output": np.float64}
        expected = getattr(scipy.ndimage, name)(input, **call)
        np.testing.assert_allclose(getattr(ndimage, name)(input, **call), expected)


def test_output_may_be_a_tensor_or_the_input():
    input = torch.rand(6, 7)
    expected = ndimage.median_filter(input, 3)
    assert ndimage.median_filter(input, 3, output=torch.float64).dtype == torch.float64
    assert ndimage.median_filter(input, 3, output=input) is input
    assert torch.equal(input, expected)


@pytest.mark.parametrize("iterations", [0, 8, 9, 30, 10**9])
@pytest.mark.parametrize("structure", [None, CROSS, np.ones((2, 4)), [[1, 0, 1]]])
def test_a_front_spreads_through_a_mask(iterations, structure):
    mask = skimage.data.camera()[::2, ::2].T < 100
    seed = np.zeros_like(mask)
    seed[40:42, 120:122] = True
    steps = iterations % 10**9
    for name, input, border in [("binary_dilation", seed, 0), ("binary_erosion", ~seed, 1)]:
        expected = getattr(scipy.ndimage, name)(input, structure, steps, mask, None, border)
        assert (expected != input).sum() > 20
        actual = getattr(ndimage, name)(input, structure, iterations, mask, None, border)
        np.testing.assert_array_equal(actual, expected)


CALLS = {
    "minimum": lambda x: ndimage.minimum_filter(x, (2, 3), mode=("wrap", "constant"), cval=0.5),
    "uniform": lambda x: ndimage.uniform_filter(x, 3, origin=(1, -1)),
    "uniform1d": lambda x: ndimage.uniform_filter1d(x, 4, 0, mode="mirror"),
    "median": lambda x: ndimage.median_filter(x, footprint=CROSS),
    "rank": lambda x: ndimage.rank_filter(x, -2, footprint=[[1, 0], [1, 1], [1, 1]]),
    "percentile": lambda x: ndimage.percentile_filter(x, 30, 3, axes=[0]),
    "percentile of footprint": lambda x: ndimage.percentile_filter(x, 70, footprint=CROSS),
    "gradient": lambda x: ndimage.morphological_gradient(x, (2, 2)),
    "tophat": lambda x: ndimage.white_tophat(x, footprint=CROSS, mode="nearest"),
    "non-flat": lambda x: ndimage.grey_closing(x, footprint=CROSS, structure=np.eye(3) / 7),
}
BINARY_CALLS = {
    "opening": lambda x: ndimage.binary_opening(x > 0.2, iterations=2, border_value=1),
    "propagation": lambda x: ndimage.binary_dilation(x > 0.9, CROSS, -1, x > 0.4),
    "non-flat bytes": lambda x: ndimage.grey_erosion((x * 200 + 9).byte(), structure=CROSS * 3),
}


@pytest.mark.parametrize("name", CALLS)
def test_gradients(name):
    input = torch.rand(5, 6, dtype=torch.float64, device=support.DEVICE, requires_grad=True)
    assert gradcheck(CALLS[name], input, check_forward_ad=True)


@pytest.mark.parametrize("name", CALLS)
def test_a_nan_reaches_only_its_windows(name):
    input = torch.rand(30, 30)
    clean = CALLS[name](input)
    input[15, 15] = math.nan
    result = CALLS[name](input)
    assert result[15, 15].isnan()
    assert result.isnan().sum() == result[12:19, 12:19].isnan().sum()
    torch.testing.assert_close(result.where(~result.isnan(), clean), clean)


@pytest.mark.parametrize("name", CALLS)
def test_vmap(name):
    batch = torch.rand(3, 5, 6)
    expected = torch.stack([CALLS[name](each) for each in batch])
    torch.testing.assert_close(torch.vmap(CALLS[name])(batch), expected)


@pytest.mark.portable
@pytest.mark.parametrize("name", CALLS | BINARY_CALLS)
def test_it_compiles_whole(name):
    torch.compiler.reset()
    call = (CALLS | BINARY_CALLS)[name]
    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    for shape in [(9, 8), (7, 11)]:  # the second makes the sizes symbolic
        input = torch.rand(shape, requires_grad=name in CALLS)
        actual, expected = compiled(input), call(input)
        torch.testing.assert_close(actual, expected)
        if input.requires_grad:
            grads = [torch.autograd.grad(each.square().sum(), input) for each in (actual, expected)]
            torch.testing.assert_close(*grads)


@pytest.mark.parametrize("name", ["grey_erosion", "grey_dilation", "black_tophat"])
def test_a_structure_is_learnable(name):
    input, structure = (
        torch.rand(shape, dtype=torch.float64, device=support.DEVICE, requires_grad=True)
        for shape in [(2, 5, 4), (3, 2)]
    )

    def call(input, structure):
        return getattr(ndimage, name)(input, structure=structure, axes=(1, 2))

    assert gradcheck(call, (input, structure))
    assert gradgradcheck(lambda *both: call(*both).square(), (input, structure))


def test_a_large_structure_goes_in_bands_and_keeps_little():
    input, structure = torch.rand(2, 150, 140), torch.rand(15, 15)
    expected = scipy.ndimage.grey_dilation(input.numpy(), structure=structure[None].numpy())
    result, saved = support.saved_tensors(
        lambda x, heights: ndimage.grey_dilation(x, structure=heights, axes=(1, 2)),
        input.requires_grad_(),
        structure.requires_grad_(),
    )
    kept = {each.untyped_storage().data_ptr(): each.untyped_storage().nbytes() for each in saved}
    np.testing.assert_allclose(result.detach(), expected, rtol=1e-6)
    wide = np.random.default_rng(0).random((3, 200_000))
    np.testing.assert_allclose(
        ndimage.grey_erosion(wide, structure=CROSS),
        scipy.ndimage.grey_erosion(wide, structure=CROSS),
    )
    assert 0 < sum(kept.values()) <= 4 * input.nbytes


@pytest.mark.parametrize(
    ("name", "call", "word"),
    [
        ("minimum_filter", {}, "size or footprint"),
        ("grey_dilation", {}, "size or footprint"),
        ("maximum_filter", {"size": (3, 3, 3)}, "size"),
        ("maximum_filter", {"size": 3, "origin": 2}, "origin"),
        ("maximum_filter", {"size": 3, "mode": "same"}, "mode"),
        ("maximum_filter", {"size": 3, "axes": (0, -2)}, "axes"),
        ("maximum_filter", {"size": 3, "axes": (2,)}, "axes"),
        ("maximum_filter", {"size": 3, "output": np.zeros(4)}, "output"),
        ("maximum_filter", {"size": 3, "mode": "constant", "cval": "0"}, "cval"),
        ("maximum_filter", {"footprint": np.zeros((2, 2))}, "footprint"),
        ("maximum_filter", {"footprint": [1, 0, 1]}, "footprint"),
        ("maximum_filter", {"footprint": CROSS, "mode": ["wrap", "mirror"]}, "mode"),
        ("maximum_filter", {"size": 3, "input": np.ones((3, 3), complex)}, "input"),
        ("maximum_filter", {"size": 3, "input": np.array([[None]])}, "input"),
        ("minimum_filter1d", {"size": 0}, "size"),
        ("uniform_filter1d", {"size": 3, "axis": 2}, "axis"),
        ("median_filter", {"size": 0}, "size"),
        ("median_filter", {"size": 2.5}, "size"),
        ("rank_filter", {"size": 3, "rank": 9}, "rank"),
        ("rank_filter", {"size": 3, "rank": 1.5}, "rank"),
        ("percentile_filter", {"size": 3, "percentile": 101}, "percentile"),
        ("grey_erosion", {"structure": np.ones(3)}, "structure"),
        ("binary_erosion", {"structure": [1, 1]}, "structure"),
        ("binary_erosion", {"iterations": 1.5}, "iterations"),
        ("binary_erosion", {"mask": np.ones(4)}, "mask"),
    ],
)
def test_bad_arguments_raise_what_scipy_raises(name, call, word):
    call = {"input": np.ones((4, 5)), **call}
    with pytest.raises((ValueError, RuntimeError, TypeError)) as theirs:
        getattr(scipy.ndimage, name)(**call)
    with pytest.raises(theirs.type, match=word):
        getattr(ndimage, name)(**call)
