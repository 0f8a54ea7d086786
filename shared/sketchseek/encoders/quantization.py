"""Detection of the CPU's fastest numeric precision, and quantization of an OpenVINO graph's weights to it.

Weights are quantized before the graph is compiled. Otherwise every process would hold both representations, and convert
them at load time.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from sketchseek.core.vectors import Vectors

# (precision, LLVM name of the CPU feature that accelerates it), fastest first.
_PRECISION_CPU_FEATURES = [
    ("bfloat16", "amx-bf16"),
    ("int8", "avx512vnni"),
    ("int8", "avxvnni"),
    ("bfloat16", "avx512bf16"),
]


class Quantization(NamedTuple):
    openvino_config: dict[str, object]
    build_weight_node: Callable[[Vectors], Any] | None = None
    """Builds a node that dequantizes a matrix to float32, in a pattern that OpenVINO fuses into a MatMul."""

    def quantize_weights(self, graph: Any) -> Any:
        """Replace the constant matrix of each MatMul in `graph`, in place, and return `graph`."""
        if self.build_weight_node is None:
            return graph
        from openvino import opset13

        for node in graph.get_ordered_ops():
            if node.get_type_name() != "MatMul":
                continue
            matrix = node.input_value(1).get_node()
            if matrix.get_type_name() == "Constant":
                weight_node = self.build_weight_node(np.ascontiguousarray(matrix.data.T))
                node.output(0).replace(opset13.matmul(node.input_value(0), weight_node, False, True).output(0))
        return graph


def _build_bfloat16_node(matrix: Vectors) -> Any:
    from ml_dtypes import bfloat16
    from openvino import Type, opset13

    # OpenVINO's own array conversion does not round to nearest.
    dequantized = opset13.convert(opset13.constant(matrix.astype(bfloat16).astype(np.float32), Type.bf16), Type.f32)
    dequantized.get_rt_info()["decompression_0"] = ""  # Prevents constant folding back to float32.
    return dequantized


def _build_int8_node(matrix: Vectors) -> Any:
    """Quantize with one scale per row. OpenVINO uses integer kernels only for unsigned weights."""
    from openvino import Type, opset13

    scales = abs(matrix).max(axis=1, keepdims=True).clip(1e-12) / np.float32(127)
    quantized, zero_points = (
        opset13.convert(opset13.constant((values + 128).astype(np.uint8)), Type.f32)
        for values in (np.rint(matrix / scales), np.zeros_like(scales))
    )
    return opset13.multiply(opset13.subtract(quantized, zero_points), opset13.constant(scales))


QUANTIZATIONS = {
    "float32": Quantization({"INFERENCE_PRECISION_HINT": "f32"}),
    "bfloat16": Quantization({"INFERENCE_PRECISION_HINT": "bf16"}, _build_bfloat16_node),
    # Activations are quantized dynamically in groups, so that one outlier channel does not set the scale of all others.
    # A group size of 256 deviates from float32 as much as bfloat16 does, and a group size of 64 is 10% slower.
    "int8": Quantization({"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 128}, _build_int8_node),
}


def get_native_precisions() -> list[str]:
    """Return the keys of `QUANTIZATIONS` that this CPU has instructions for, fastest first.

    Arm's float16 is excluded, because its rankings have not been compared with those of float32.
    """
    from llvmlite.binding import get_host_cpu_features

    cpu_features: set[str] = set()
    with suppress(RuntimeError):  # LLVM cannot detect the features of every CPU.
        cpu_features = {feature for feature, is_present in get_host_cpu_features().items() if is_present}
    precisions = (precision for precision, feature in _PRECISION_CPU_FEATURES if feature in cpu_features)
    return [*dict.fromkeys(precisions), "float32"]
