"""Exporting to ONNX, and running the result."""

import io

import onnx
import onnxruntime
import torch
from torch.export import Dim

import support


def dynamic(input):
    return ({d: Dim.DYNAMIC for d in range(input.dim()) if d != 1},)


def run_onnx(model, input):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return torch.tensor(
        session.run(None, {model.graph.input[0].name: support.to_numpy(input).astype("float32")})[0]
    )


def to_onnx(model, input, **options):
    return torch.onnx.export(
        model.eval(), (input.detach(),), dynamo=True, verbose=False, **options
    ).model_proto


def to_onnx_by_torchscript(model, input):
    file = io.BytesIO()
    torch.onnx.export(model, (input,), file, dynamo=False)
    return onnx.load_from_string(file.getvalue())
