"""SigLIP's two transformers as ONNX graphs, built from the official weights without PyTorch.

The architecture is the base size of Zhai et al., "Sigmoid Loss for Language Image Pre-Training" (2023). Each graph
encodes one sequence: on a CPU, a batch is no faster than encoding its images separately on one core each.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from sketchseek.encoders.profile import ENCODER_PROFILE
from sketchseek.encoders.siglip_inputs import PATCHES_INPUT, POSITION_IDS_INPUT, TOKENS_INPUT

# Reads a tensor by its name in the checkpoint.
type TensorReader = Callable[[str], NDArray[np.float32]]
# An ONNX element type and a shape, in which a string is a dynamic dimension.
type _InputType = tuple[int, list[int | str]]

_EMBEDDING_SIZE = ENCODER_PROFILE.embedding_size
_HEAD_SIZE = _EMBEDDING_SIZE // ENCODER_PROFILE.head_count


def build_vision_graph(read_tensor: TensorReader) -> bytes:
    """Return the serialized vision tower, which outputs a (1, 768) embedding and (T, 768) patch features.

    `PATCHES_INPUT` has shape (1, T, 768): each patch's pixels in [-1, 1], ordered by channel, row and column.
    `POSITION_IDS_INPUT` has shape (T,): each patch's index among the 14 x 14 learned positions. One graph therefore
    serves images of any size.
    """
    graph = _GraphBuilder(read_tensor, "vision_model.")
    patch_embeddings = graph.add_linear(PATCHES_INPUT, "embeddings.patch_embedding")
    position_table = graph.add_parameter("embeddings.position_embedding.weight")
    position_embeddings = graph.add_node("Gather", position_table, POSITION_IDS_INPUT)
    tokens = graph.add_node("Add", patch_embeddings, position_embeddings)
    patch_features = graph.add_blocks(tokens, range(ENCODER_PROFILE.patch_feature_layer))
    tokens = graph.add_blocks(patch_features, range(ENCODER_PROFILE.patch_feature_layer, ENCODER_PROFILE.layer_count))
    tokens = graph.add_layer_norm(tokens, "post_layernorm")

    # Attention pooling. The query is a learned probe, so its projection is a constant.
    query_weight, key_weight, value_weight = np.split(graph.read_weight("head.attention.in_proj_weight"), 3)
    query_bias, key_bias, value_bias = np.split(graph.read_weight("head.attention.in_proj_bias"), 3)
    query = graph.add_constant(graph.read_weight("head.probe") @ query_weight.T + query_bias)
    key = graph.add_affine(tokens, key_weight, key_bias)
    value = graph.add_affine(tokens, value_weight, value_bias)
    pooled = graph.add_linear(graph.add_attention(query, key, value), "head.attention.out_proj")
    embedding = graph.add_node("Add", pooled, graph.add_mlp(graph.add_layer_norm(pooled, "head.layernorm"), "head.mlp"))
    input_types: dict[str, _InputType] = {
        PATCHES_INPUT: (TensorProto.FLOAT, [1, "T", 3 * ENCODER_PROFILE.patch_size**2]),
        POSITION_IDS_INPUT: (TensorProto.INT64, ["T"]),
    }
    return graph.serialize_model(input_types, [embedding, patch_features])


def build_text_graph(read_tensor: TensorReader) -> bytes:
    """Return the serialized text tower, which maps (1, 64, 768) token embeddings to a (1, 768) embedding."""
    graph = _GraphBuilder(read_tensor, "text_model.")
    tokens = graph.add_node("Add", TOKENS_INPUT, graph.add_parameter("embeddings.position_embedding.weight"))
    tokens = graph.add_layer_norm(graph.add_blocks(tokens, range(ENCODER_PROFILE.layer_count)), "final_layer_norm")
    last_token = graph.add_node("Gather", tokens, graph.add_constant(np.array([-1])), axis=1)
    embedding = graph.add_linear(last_token, "head")
    input_type: _InputType = (TensorProto.FLOAT, [1, ENCODER_PROFILE.max_token_count, _EMBEDDING_SIZE])
    return graph.serialize_model({TOKENS_INPUT: input_type}, [embedding])


def build_identity_graph() -> bytes:
    """Return a minimal graph for testing whether a device works."""
    graph = _GraphBuilder(lambda _: np.empty(0, np.float32), "identity")
    return graph.serialize_model({"x": (TensorProto.FLOAT, [_EMBEDDING_SIZE])}, ["x"])


class _GraphBuilder:
    """Builds an ONNX graph. Each `add_` method returns the name of its output tensor.

    `x` is the name of an input tensor, and `name` is a checkpoint name relative to `prefix`.
    """

    def __init__(self, read_tensor: TensorReader, prefix: str) -> None:
        self._read_tensor = read_tensor
        self._prefix = prefix
        self._model = helper.make_model(
            helper.make_graph([], prefix, [], []), opset_imports=[helper.make_opsetid("", 20)], ir_version=9
        )

    def read_weight(self, name: str) -> NDArray[np.float32]:
        return self._read_tensor(self._prefix + name)

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{operator}_{len(self._model.graph.node)}"
        self._model.graph.node.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_constant(self, value: NDArray[Any]) -> str:
        output = f"constant_{len(self._model.graph.initializer)}"
        self._model.graph.initializer.append(numpy_helper.from_array(value, output))
        return output

    def add_parameter(self, name: str) -> str:
        return self.add_constant(self.read_weight(name))

    def add_affine(self, x: str, matrix: NDArray[np.float32], bias: NDArray[np.float32]) -> str:
        product = self.add_node("MatMul", x, self.add_constant(matrix.reshape(len(matrix), -1).T))
        return self.add_node("Add", product, self.add_constant(bias))

    def add_linear(self, x: str, name: str) -> str:
        return self.add_affine(x, self.read_weight(f"{name}.weight"), self.read_weight(f"{name}.bias"))

    def add_layer_norm(self, x: str, name: str) -> str:
        scale = self.add_parameter(f"{name}.weight")
        bias = self.add_parameter(f"{name}.bias")
        return self.add_node("LayerNormalization", x, scale, bias, epsilon=1e-6)

    def add_mlp(self, x: str, name: str) -> str:
        hidden = self.add_node("Gelu", self.add_linear(x, f"{name}.fc1"), approximate="tanh")
        return self.add_linear(hidden, f"{name}.fc2")

    def add_attention(self, query: str, key: str, value: str) -> str:
        def split_heads(x: str, permutation: list[int]) -> str:
            shape = self.add_constant(np.array([1, -1, ENCODER_PROFILE.head_count, _HEAD_SIZE]))
            return self.add_node("Transpose", self.add_node("Reshape", x, shape), perm=permutation)

        logits = self.add_node("MatMul", split_heads(query, [0, 2, 1, 3]), split_heads(key, [0, 2, 3, 1]))
        logits = self.add_node("Mul", logits, self.add_constant(np.array(_HEAD_SIZE**-0.5, np.float32)))
        attention_weights = self.add_node("Softmax", logits, axis=-1)
        head_outputs = self.add_node("MatMul", attention_weights, split_heads(value, [0, 2, 1, 3]))
        merged = self.add_node("Transpose", head_outputs, perm=[0, 2, 1, 3])
        return self.add_node("Reshape", merged, self.add_constant(np.array([1, -1, _EMBEDDING_SIZE])))

    def add_blocks(self, x: str, layer_indices: range) -> str:
        """Add the pre-norm transformer blocks with indices `layer_indices`."""
        for layer_index in layer_indices:
            layer = f"encoder.layers.{layer_index}"
            normalized = self.add_layer_norm(x, f"{layer}.layer_norm1")
            query, key, value = (self.add_linear(normalized, f"{layer}.self_attn.{role}_proj") for role in "qkv")
            attention = self.add_linear(self.add_attention(query, key, value), f"{layer}.self_attn.out_proj")
            x = self.add_node("Add", x, attention)
            x = self.add_node("Add", x, self.add_mlp(self.add_layer_norm(x, f"{layer}.layer_norm2"), f"{layer}.mlp"))
        return x

    def serialize_model(self, input_types: Mapping[str, _InputType], outputs: Sequence[str]) -> bytes:
        """Declare the inputs and outputs, and serialize. Each output is reshaped to (row_count, embedding_size)."""
        graph = self._model.graph
        for input_name, (element_type, shape) in input_types.items():
            graph.input.append(helper.make_tensor_value_info(input_name, element_type, shape))
        for output in outputs:
            rows = self.add_node("Reshape", output, self.add_constant(np.array([-1, _EMBEDDING_SIZE])))
            graph.output.append(helper.make_tensor_value_info(rows, TensorProto.FLOAT, [None, _EMBEDDING_SIZE]))
        return bytes(self._model.SerializeToString())
