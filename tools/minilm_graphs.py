"""Write the two graphs that the default embedder runs: `python tools/minilm_graphs.py`.

The published graphs pad, mask and spell attention out in seven steps. These take texts of one length, so they
need no mask and can use ONNX Runtime's fused attention. They hold no weights, only the places of those in the
pinned files, so users need neither a second download nor the onnx library.
"""

from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper

from ragkit.embedders import minilm

LAYERS, HEADS, EPSILON = 6, 12, 1e-12
CONTRIBUTED = {"DynamicQuantizeMatMul", "Gelu", "MatMulIntegerToFloat", "MultiHeadAttention"}


class Bert:
    def __init__(self, weights):
        self.quantised = weights == "int8"
        name = minilm.WEIGHTS[weights].file
        self.file = Path(hf_hub_download(minilm.REPOSITORY, name, revision=minilm.REVISION)).read_bytes()
        published = onnx.load_from_string(self.file).graph
        self.published = {tensor.name: numpy_helper.to_array(tensor) for tensor in published.initializer}
        # The exporter kept no names for the matrices. Only the products that use them have any.
        products = [node for node in published.node if node.op_type in ("MatMul", "MatMulInteger")]
        layers = [node.name.strip("/").rpartition("/")[0].replace("/", ".") for node in products]
        matrices = [node.input[1].removesuffix("_quantized") for node in products]
        self.matrices = dict(zip(layers, matrices, strict=True))
        self.nodes, self.tensors = [], []

    def model(self):
        """From `tokens`, a row for each text, to the sum of its last states."""
        length = self.op("Squeeze", self.op("Shape", "tokens", start=1))
        positions = self.op("Range", self.constant(0), length, self.constant(1))
        states = self.op("Add", self.lookup("word", "tokens"), self.lookup("token_type", self.constant(0)))
        states = self.norm("embeddings", states, self.lookup("position", positions))
        for layer in range(LAYERS):
            states = self.layer(f"encoder.layer.{layer}", states)
        total = self.op("ReduceSum", states, self.constant([1]), keepdims=0)
        graph = helper.make_graph(
            self.nodes,
            minilm.MiniLM.name,
            [helper.make_tensor_value_info("tokens", TensorProto.INT64, ["texts", "length"])],
            [helper.make_tensor_value_info(total, TensorProto.FLOAT, ["texts", minilm.MiniLM.dimension])],
            self.tensors,
        )
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def layer(self, name, states):
        parts = self.dense(states, *(f"{name}.attention.self.{part}" for part in ("query", "key", "value")))
        attended = self.op("MultiHeadAttention", *parts, num_heads=HEADS)
        (attended,) = self.dense(attended, f"{name}.attention.output.dense")
        states = self.norm(f"{name}.attention.output", attended, states)
        (wide,) = self.dense(states, f"{name}.intermediate.dense")
        (narrow,) = self.dense(self.op("Gelu", wide), f"{name}.output.dense")
        return self.norm(f"{name}.output", narrow, states)

    def dense(self, states, *names):
        """The outputs of the layers `names`, which share one quantising of their input."""
        pairs = [(self.matrices[name], self.weight(f"{name}.bias")) for name in names]
        if not self.quantised:
            return [self.op("Add", self.op("MatMul", states, self.weight(w)), bias) for w, bias in pairs]
        assert not any(self.published[f"{w}_zero_point"].any() for w, _ in pairs)
        layers = [(self.weight(f"{w}_quantized"), self.weight(f"{w}_scale"), bias) for w, bias in pairs]
        if len(layers) == 1:
            return [
                self.op("DynamicQuantizeMatMul", states, w, scales, "", bias) for w, scales, bias in layers
            ]
        states, scale, zero = self.op("DynamicQuantizeLinear", states, outputs=3)
        return [
            self.op("MatMulIntegerToFloat", states, w, scale, scales, zero, "", bias)
            for w, scales, bias in layers
        ]

    def lookup(self, table, rows):
        name = f"embeddings.{table}_embeddings.weight"
        if not self.quantised:
            return self.op("Gather", self.weight(name), rows)
        scale, zero = (self.constant(self.published[f"{name}_{part}"]) for part in ("scale", "zero_point"))
        return self.op(
            "DequantizeLinear", self.op("Gather", self.weight(f"{name}_quantized"), rows), scale, zero
        )

    def norm(self, name, states, residual):
        scale, bias = (self.weight(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        return self.op("LayerNormalization", self.op("Add", states, residual), scale, bias, epsilon=EPSILON)

    def op(self, kind, *inputs, outputs=1, **attributes):
        names = [f"{kind}.{len(self.nodes)}.{number}" for number in range(outputs)]
        domain = "com.microsoft" if kind in CONTRIBUTED else None
        self.nodes.append(helper.make_node(kind, inputs, names, domain=domain, **attributes))
        return names[0] if outputs == 1 else names

    def constant(self, value):
        self.tensors.append(numpy_helper.from_array(np.array(value), f"constant.{len(self.tensors)}"))
        return self.tensors[-1].name

    def weight(self, name):
        tensor = numpy_helper.from_array(self.published[name], name)
        offset, length = self.file.index(tensor.raw_data), len(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, minilm.WEIGHTS_LOCATION, offset, length)
        tensor.ClearField("raw_data")
        self.tensors.append(tensor)
        return name


if __name__ == "__main__":
    for weights in minilm.WEIGHTS:
        minilm.graph_path(weights).write_bytes(Bert(weights).model().SerializeToString())
