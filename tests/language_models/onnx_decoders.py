"""A TinyDecoder as ONNX, with the ports that optimum and onnxruntime-genai give a decoder."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from tiny_decoder import BASE, EPSILON

POSITIONS = 700


class Graph:
    def __init__(self, decoder):
        self.decoder, self.nodes, self.constants = decoder, [], []
        angles = np.outer(np.arange(POSITIONS), BASE ** (-np.arange(0, decoder.head, 2) / decoder.head))
        self.tables = [self.constant(function(angles).astype(np.float32)) for function in (np.cos, np.sin)]

    def constant(self, value):
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, kind, *inputs, outputs=(), **attributes):
        names = [name if isinstance(name, str) else self.constant(name) for name in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"v{len(self.nodes)}", *outputs], **attributes))
        return self.nodes[-1].output[0]

    def project(self, x, name):
        return self.node("MatMul", x, self.decoder.weights[name].T)

    def norm(self, x, name):
        return self.node("RMSNormalization", x, self.decoder.weights[name], epsilon=EPSILON)

    def grouped_attention(self, q, k, v, past, present):
        lasts = self.node(
            "Cast", self.node("Sub", self.node("ReduceSum", "attention_mask", [1], keepdims=0), 1), to=TensorProto.INT32
        )
        total = self.node("Cast", self.node("Gather", self.node("Shape", "attention_mask"), 1), to=TensorProto.INT32)
        heads = {"num_heads": self.decoder.heads, "kv_num_heads": self.decoder.kv_heads}
        return self.node(
            "GroupQueryAttention",
            q,
            k,
            v,
            *past,
            lasts,
            total,
            *self.tables,
            outputs=present,
            domain="com.microsoft",
            do_rotary=1,
            **heads,
        )

    def plain_attention(self, q, k, v, past, present, positions):
        heads = self.decoder.heads, self.decoder.kv_heads
        q, k = (
            self.node("RotaryEmbedding", x, *self.tables, positions, num_heads=count)
            for x, count in zip((q, k), heads, strict=True)
        )
        # A finite penalty, as exporters write it, so that a row of padding is not NaN.
        size = self.node("Gather", self.node("Shape", "attention_mask"), 1)
        keys = self.node("Range", 0, size, 1)
        queries = self.node("Unsqueeze", self.node("Range", self.past_length(), size, 1), [1])
        kept = self.node("Unsqueeze", self.node("Cast", "attention_mask", to=TensorProto.BOOL), [1, 2])
        mask = self.node(
            "Where", self.node("And", self.node("LessOrEqual", keys, queries), kept), np.float32(0), np.float32(-1e9)
        )
        return self.node(
            "Attention", q, k, v, mask, *past, outputs=present, q_num_heads=heads[0], kv_num_heads=heads[1]
        )

    def past_length(self):
        return self.node("Gather", self.node("Shape", "past_key_values.0.key"), 2)

    def own_positions(self):
        end = self.node("Gather", self.node("Shape", "attention_mask"), 1)
        return self.node("Expand", self.node("Range", self.past_length(), end, 1), self.node("Shape", "input_ids"))


def write_onnx(decoder, path, form, head_size=None):
    """`form` is "grouped", with GroupQueryAttention; "plain"; or "positionless", which is that with no position_ids."""
    graph, port = Graph(decoder), helper.make_tensor_value_info
    names = {"input_ids": "sequence", "attention_mask": "total"} | (
        {"position_ids": "sequence"} if form == "plain" else {}
    )
    inputs = [port(name, TensorProto.INT64, ["batch", length]) for name, length in names.items()]
    outputs = [port("logits", TensorProto.FLOAT, ["batch", "sequence", decoder.vocabulary])]
    x = graph.node("Gather", decoder.weights["token_embd"], "input_ids")
    for number in range(decoder.layers):
        layer = f"blk.{number}."
        past, present = (
            [f"{side}.{number}.{part}" for part in ("key", "value")] for side in ("past_key_values", "present")
        )
        for ports, cache, length in (inputs, past, "past"), (outputs, present, "total"):
            ports += [
                port(name, TensorProto.FLOAT, ["batch", decoder.kv_heads, length, head_size or decoder.head])
                for name in cache
            ]
        normal = graph.norm(x, layer + "attn_norm")
        operands = [*(graph.project(normal, f"{layer}attn_{part}") for part in "qkv"), past, present]
        if form == "grouped":
            mixed = graph.grouped_attention(*operands)
        else:
            mixed = graph.plain_attention(*operands, "position_ids" if form == "plain" else graph.own_positions())
        x = graph.node("Add", x, graph.project(mixed, layer + "attn_output"))
        normal = graph.norm(x, layer + "ffn_norm")
        gate = graph.project(normal, layer + "ffn_gate")
        inner = graph.node(
            "Mul", graph.node("Mul", gate, graph.node("Sigmoid", gate)), graph.project(normal, layer + "ffn_up")
        )
        x = graph.node("Add", x, graph.project(inner, layer + "ffn_down"))
    graph.nodes.append(
        helper.make_node("Identity", [graph.project(graph.norm(x, "output_norm"), "output")], ["logits"])
    )
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(
        helper.make_model(
            helper.make_graph(graph.nodes, "decoder", inputs, outputs, graph.constants),
            opset_imports=opsets,
            ir_version=10,
        ),
        path,
    )
    return path
