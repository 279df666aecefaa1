"""Models in ONNX Runtime: converted ones and our own modules, beside the stock model's export."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

import torch_pool
from benchmarks.models import Sppf, SqueezeExcite
from benchmarks.timing import Call, check, figures, heading, milliseconds, row

_MODELS: list[tuple[str, Any, tuple[int, ...]]] = [
    ("ResNet's stem pool", lambda: nn.Sequential(nn.MaxPool2d(3, 2, 1)), (8, 64, 112, 112)),
    ("VGG's first pool", lambda: nn.Sequential(nn.MaxPool2d(2)), (1, 64, 224, 224)),
    ("YOLO's SPPF", Sppf, (16, 256, 20, 20)),
    ("Squeeze-excite block", SqueezeExcite, (16, 128, 56, 56)),
    ("Squeeze-excite block", SqueezeExcite, (4, 128, 112, 112)),
    ("Pyramid pooling", lambda: nn.Sequential(nn.AdaptiveAvgPool2d(2)), (1, 512, 60, 60)),
]


def _with_our_modules(model: nn.Module) -> nn.Module:
    for module in model.modules():
        module.__class__ = getattr(torch_pool.nn, type(module).__name__, type(module))
    return model


def _session(model: nn.Module, input: Tensor, is_dynamic: bool) -> Call:
    import onnxruntime

    sizes = (dict.fromkeys((2, 3), torch.export.Dim.DYNAMIC),) if is_dynamic else None
    program: Any = torch.onnx.export(model.eval(), (input,), dynamic_shapes=sizes, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry(
        "session.force_spinning_stop", "1"
    )  # the others need the cores
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString(), options)
    feeds = {session.get_inputs()[0].name: input.numpy()}
    return lambda: torch.from_numpy(session.run(None, feeds)[0])


def run(device: str) -> None:
    columns = ("model", "input", "sizes", "stock, ms", "time over stock's: converted / our modules")
    heading("In ONNX Runtime", *columns)
    for name, build, shape in _MODELS:
        stock, input = build(), torch.randn(shape)
        models = [
            stock,
            *[f(copy.deepcopy(stock)) for f in (torch_pool.convert, _with_our_modules)],
        ]
        for is_dynamic in (False, True)[: 1 if "Pyramid" in name else 2]:  # stock fixes its windows
            calls = [_session(model, input, is_dynamic) for model in models]
            for call in calls[1:]:
                check(call(), calls[0]())
            first, *ours = milliseconds(dict(enumerate(calls)), rounds=9).values()
            sizes = "dynamic" if is_dynamic else "static"
            ratios = figures([time / first for time in ours], "x")
            row(name, "x".join(map(str, shape)), sizes, figures([first]), ratios)
