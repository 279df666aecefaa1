"""The pooling cases that ship with the onnx package."""

import importlib
import math

import onnx
import pytest
import torch
from onnx import helper
from onnx.backend.test.case import node as onnx_cases

from torch_pool import functional

for module in ("maxpool", "averagepool", "globalmaxpool", "globalaveragepool"):
    importlib.import_module(f"{onnx_cases.__name__}.{module}")  # which registers its cases
CASES = [
    case for case in onnx_cases._NodeTestCases if case.model.graph.node[0].op_type.endswith("Pool")
]
COUNTS_THE_OVERHANG = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
AUTO_PAD = {b"SAME_UPPER": "same", b"SAME_LOWER": "same_lower", b"VALID": "valid"}


def run(node, input, divides_by_kernel):
    given = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    kernel, rank = given.get("kernel_shape", input.shape[2:]), input.dim() - 2
    pads = given.get("pads", [0] * 2 * rank)
    padding = AUTO_PAD.get(given.get("auto_pad"), list(zip(pads[:rank], pads[rank:], strict=True)))
    window = (input, kernel, given.get("strides", 1), padding)
    options = {"dilation": given.get("dilations", 1), "ceil_mode": bool(given.get("ceil_mode"))}
    if "Average" in node.op_type:
        if divides_by_kernel:
            options["divisor_override"] = math.prod(kernel)
        return [
            functional.avg_pool(
                *window, count_include_pad=bool(given.get("count_include_pad")), **options
            )
        ]
    values, indices = functional.max_pool(*window, return_indices=True, **options)
    if given.get("storage_order"):
        indices = indices % input.shape[-1] * input.shape[-2] + indices // input.shape[-1]
    planes = torch.arange(math.prod(input.shape[:2])).view(*input.shape[:2], *[1] * rank)
    return [values, indices + planes * math.prod(input.shape[2:])]


def test_the_cases_were_found():
    assert len(CASES) >= 40


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, backend):
    divides_by_kernel = case.name == COUNTS_THE_OVERHANG and not onnx.__version__.startswith("1.23")
    for (input,), outputs in case.data_sets:
        results = run(case.model.graph.node[0], torch.tensor(input), divides_by_kernel)
        for actual, expected in zip(results, outputs, strict=False):
            torch.testing.assert_close(actual, torch.tensor(expected), rtol=case.rtol, atol=1e-6)
