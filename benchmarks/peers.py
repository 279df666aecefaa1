"""The other libraries, each at its best.

A peer yields its named contenders: a call for forward and, if it can, one for both passes.
It yields nothing for a workload that it cannot do.
"""

import importlib.util
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.timing import Call, check, incoming_for, passes
from benchmarks.workloads import LAYOUTS, Window, Workload

Contenders = Iterator[tuple[str, tuple[Call, ...]]]
Peer = Callable[[Workload, Tensor], Contenders]

_MOST_IMAGES = 16  # planes; OpenCV takes one at a time


def eager(workload: Workload, input: Tensor) -> Contenders:
    for layout, lay_out in LAYOUTS.items():
        yield f"torch, {layout}", passes(workload.function(F), lay_out(input))


def compiled(workload: Workload, input: Tensor) -> Contenders:
    torch.compiler.reset()
    pool = workload.function(F)
    function = torch.compile(lambda x: pool(x), dynamic=False)
    for layout, lay_out in LAYOUTS.items():
        yield f"compile, {layout}", passes(function, lay_out(input))


def onednn(workload: Workload, input: Tensor) -> Contenders:
    """On a tensor that is already in oneDNN's blocked layout. torch offers it in 2-D and 3-D."""
    window = workload.window()
    if not window or max(window.dilation) > 1 or not torch.backends.mkldnn.is_available():
        return
    rank, lead = max(workload.rank, 2), [1] * (workload.rank == 1)
    sizes = [lead + window.kernel, lead + window.stride, [0] * len(lead) + window.padding]
    options = {k: v for k, v in workload.arguments.items() if isinstance(v, bool)}
    pool = getattr(F, f"{workload.op}_pool{rank}d")
    identity = torch.eye(input.shape[1])[(..., *[None] * rank)].to_mkldnn()

    def blocked(tensor: Tensor) -> Tensor:
        plain = (tensor.unsqueeze(2) if lead else tensor).to_mkldnn()
        return getattr(F, f"conv{rank}d")(plain, identity)

    def function(x: Tensor) -> Tensor:
        return pool(x, *sizes, **options)

    source = blocked(input)
    leaf = source.detach().requires_grad_()
    incoming = blocked(incoming_for(workload.function(F)(input)))
    calls = (
        lambda: function(source),
        lambda: torch.autograd.grad(function(leaf), leaf, incoming)[0],
    )
    yield "oneDNN", calls


def _onnx_model(workload: Workload, window: Window) -> bytes:
    from onnx import TensorProto, helper

    operator = "MaxPool" if workload.op == "max" else "AveragePool"
    attributes: dict[str, Any] = {
        "kernel_shape": window.kernel,
        "strides": window.stride,
        "pads": 2 * window.padding,
        "ceil_mode": int(workload.arguments.get("ceil_mode", False)),
    }
    if workload.arguments.get("output_size") == 1:
        operator, attributes = "Global" + operator, {}
    elif workload.op == "avg":
        attributes["count_include_pad"] = int(workload.arguments.get("count_include_pad", True))
    elif max(window.dilation) > 1:
        attributes["dilations"] = window.dilation
    graph = helper.make_graph(
        [helper.make_node(operator, ["x"], ["y"], **attributes)],
        "pool",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, workload.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
    )
    # Opset 17's AveragePool is the one that ONNX Runtime has tuned.
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString()


def onnx_runtime(workload: Workload, input: Tensor) -> Contenders:
    """Forward only, with and without its layout optimisation."""
    import onnxruntime

    window = workload.window()
    if not window:
        return
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.intra_op_num_threads = torch.get_num_threads()
    model, feed = _onnx_model(workload, window), {"x": input.numpy()}
    sessions: list[Any] = []
    for name, level in (("", levels.ORT_ENABLE_EXTENDED), (", blocked", levels.ORT_ENABLE_ALL)):
        options.graph_optimization_level = level
        sessions.append(onnxruntime.InferenceSession(model, options))
        yield f"ONNX Runtime{name}", (lambda: sessions[0].run(None, feed)[0],)
        sessions.clear()


def _filter_window(workload: Workload, rank: int) -> Window | None:
    """The window, if it moves one element at a time over that many dimensions."""
    window = workload.window()
    fits = window and workload.rank == rank and max(window.stride + window.dilation) == 1
    return window if fits else None


def opencv(workload: Workload, input: Tensor) -> Contenders:
    """Forward only, on images."""
    import cv2

    window = _filter_window(workload, 2)
    if not window or math.prod(workload.shape[:2]) > _MOST_IMAGES:
        return
    cv2.setNumThreads(torch.get_num_threads())
    images = input.numpy()
    element = numpy.ones(window.kernel, numpy.uint8)
    top, left = (k // 2 - p for k, p in zip(window.kernel, window.padding, strict=True))
    height, width = workload.function(F)(input.to("meta")).shape[2:]

    def call() -> Any:
        result = numpy.empty_like(images)
        for at in numpy.ndindex(images.shape[:2]):
            if workload.op == "max":
                cv2.dilate(images[at], element, result[at])
            else:
                size = element.shape[::-1]
                cv2.boxFilter(images[at], -1, size, result[at], borderType=cv2.BORDER_CONSTANT)
        return result[..., top : top + height, left : left + width]

    yield "OpenCV", (call,)


def bottleneck(workload: Workload, input: Tensor) -> Contenders:
    """Forward only, on series that are already padded."""
    import bottleneck

    window = _filter_window(workload, 1)
    if not window:
        return
    move = bottleneck.move_max if workload.op == "max" else bottleneck.move_mean
    series = F.pad(
        input, 2 * window.padding, value=-math.inf if workload.op == "max" else 0
    ).numpy()
    kernel = window.kernel[0]
    yield "bottleneck", (lambda: move(series, kernel)[..., kernel - 1 :],)


# These share torch's threads, so they can take turns with us.
IN_TORCH: dict[str, Peer] = {"torch": eager, "compile": compiled, "onednn": onednn}
# These have threads of their own, which spin, so each is timed alone. Each key is its module.
OUTSIDE: dict[str, Peer] = {"onnxruntime": onnx_runtime, "cv2": opencv, "bottleneck": bottleneck}


def installed() -> list[str]:
    return [*IN_TORCH, *filter(importlib.util.find_spec, OUTSIDE)]


def is_right(name: str, call: Call, expected: Tensor) -> bool:
    """A peer that fails or answers wrongly is left out, with a warning."""
    try:
        check(torch.as_tensor(call()).to_dense().reshape(expected.shape), expected)
    except (AssertionError, RuntimeError) as error:
        warnings.warn(f"leaving out {name}: {str(error).splitlines()[0]}", stacklevel=1)
        return False
    return True
