"""The other libraries, each at its best. A peer gives its calls for forward and for both passes."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.timing import Call, check, passes
from benchmarks.workloads import LAYOUTS, Workload


def eager(workload: Workload, input: Tensor) -> dict[str, tuple[Call, ...]]:
    function = workload.function(F)
    return {f"torch, {name}": passes(function, lay_out(input)) for name, lay_out in LAYOUTS.items()}


def compiled(workload: Workload, input: Tensor) -> dict[str, tuple[Call, ...]]:
    torch.compiler.reset()
    pool = workload.function(F)
    function = torch.compile(lambda x: pool(x), dynamic=False)
    return {
        f"compile, {name}": passes(function, lay_out(input)) for name, lay_out in LAYOUTS.items()
    }


def onednn(workload: Workload, input: Tensor) -> dict[str, tuple[Call, ...]]:
    """On a tensor that is already in oneDNN's blocked layout. torch offers it in 2-D and 3-D."""
    if "dilation" in workload.options or not torch.backends.mkldnn.is_available():
        return {}
    rank, lead = max(workload.rank, 2), [1] * (workload.rank == 1)
    window = [lead + workload.each(workload.kernel_size), lead + workload.each(workload.stride)]
    window.append([0] * len(lead) + workload.each(workload.padding))
    pool = getattr(F, f"{workload.op}_pool{rank}d")
    identity = torch.eye(input.shape[1])[(..., *[None] * rank)].to_mkldnn()

    def blocked(tensor: Tensor) -> Tensor:
        plain = (tensor.unsqueeze(2) if lead else tensor).to_mkldnn()
        return getattr(F, f"conv{rank}d")(plain, identity)

    def function(x: Tensor) -> Tensor:
        return pool(x, *window, **workload.options)

    source = blocked(input)
    leaf = source.detach().requires_grad_()
    shape = workload.function(F)(input.to("meta")).shape
    incoming = blocked(torch.randn(shape, generator=torch.Generator().manual_seed(0)))
    calls = (
        lambda: function(source),
        lambda: torch.autograd.grad(function(leaf), leaf, incoming)[0],
    )
    return {"oneDNN": calls}


@contextlib.contextmanager
def onnx_runtime(workload: Workload, input: Tensor, reorders: bool) -> Iterator[Call]:
    """Forward only. Its threads spin, so the session must end before anything else is timed."""
    import onnxruntime
    from onnx import TensorProto, helper

    attributes: dict[str, Any] = {
        "kernel_shape": workload.each(workload.kernel_size),
        "strides": workload.each(workload.stride),
        "pads": 2 * workload.each(workload.padding),
        "ceil_mode": int(workload.options.get("ceil_mode", False)),
    }
    if workload.op == "avg":
        attributes["count_include_pad"] = int(workload.options.get("count_include_pad", True))
    elif "dilation" in workload.options:
        attributes["dilations"] = workload.each(workload.options["dilation"])
    operator = "MaxPool" if workload.op == "max" else "AveragePool"
    graph = helper.make_graph(
        [helper.make_node(operator, ["x"], ["y"], **attributes)],
        "pool",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, workload.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
    )
    # Opset 17's AveragePool is the one that ONNX Runtime has tuned.
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.intra_op_num_threads = torch.get_num_threads()
    options.graph_optimization_level = (
        levels.ORT_ENABLE_ALL if reorders else levels.ORT_ENABLE_EXTENDED
    )
    sessions = [onnxruntime.InferenceSession(model.SerializeToString(), options)]
    feed = {"x": input.numpy()}
    try:
        yield lambda: sessions[0].run(None, feed)[0]
    finally:
        sessions.clear()


IN_TORCH: list[Callable[[Workload, Tensor], dict[str, tuple[Call, ...]]]] = [
    eager,
    compiled,
    onednn,
]


def is_right(name: str, call: Call, expected: Tensor) -> bool:
    """A peer that fails or answers wrongly is left out, with a warning."""
    try:
        check(torch.as_tensor(call()).to_dense().reshape(expected.shape), expected)
    except (AssertionError, RuntimeError) as error:
        warnings.warn(f"leaving out {name}: {str(error).splitlines()[0]}", stacklevel=1)
        return False
    return True
