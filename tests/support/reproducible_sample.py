"""Small models that reach each generator of reproducible code, with inputs that are the same on every machine.

Run as a program, this writes them to a folder as cases for `isorun check --reproducible`.
"""

import sys
import zlib
from pathlib import Path

import numpy as np
import onnx

Arrays = dict[str, np.ndarray]
Sample = tuple[onnx.ModelProto, Arrays]

EDGES = [0.0, -0.0, 1e-45, -3e-39, 1.2e-38, 1e-20, 0.5, -1.0, 2.5, 88.0, -104.0, 3e38, np.inf, -np.inf, np.nan, -np.nan]


def words(*shape: int) -> np.ndarray:
    """SplitMix64, since NumPy does not promise to keep its own streams."""
    state = np.arange(int(np.prod(shape)), dtype=np.uint64) + np.uint64(zlib.crc32(repr(shape).encode()) << 24)
    state *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return (state ^ (state >> np.uint64(31))).reshape(shape)


def values(*shape: int) -> np.ndarray:
    """From -1 to 1."""
    return ((words(*shape) >> np.uint64(11)) / 2.0**52 - 1).astype(np.float32)


def sample(nodes: str, inputs: Arrays, constants: Arrays | None = None, *, open_sizes: bool = False) -> Sample:
    """A model of `nodes`, in ONNX's text syntax, whose outputs are the values with names that start with y."""
    graph = onnx.parser.parse_graph(f"g () => () {{ {nodes} }}")
    for name, value in inputs.items():
        shape = [f"{name}{axis}" for axis in range(value.ndim)] if open_sizes else list(value.shape)
        graph.input.append(
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), shape)
        )
    for name in (name for node in graph.node for name in node.output if name.startswith("y")):
        graph.output.append(onnx.helper.make_empty_tensor_value_info(name))
    graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in (constants or {}).items())
    opsets = [onnx.helper.make_opsetid("", 23), onnx.helper.make_opsetid("com.microsoft", 1)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs


def products() -> dict[str, Sample]:
    matmul = "y = MatMul(x, w)"
    padded = "y = Conv<pads = [1, 1, 1, 1]>(x, w)"
    infinite = values(8, 4, 3, 3)
    infinite[0, 0, 0, 0] = np.inf
    dilated = "y = Conv<dilations = [9, 9], pads = [9, 9, 9, 9]>(x, w)"
    unbounded = values(20, 64, 3, 3)
    unbounded[0, 0, 0, 0] = np.inf
    # The second product is so nearly half a unit in the last place of the first that an F64 would round to the tie.
    odd = 1 + 2.0**-23
    near_half = (1 - 2.0**-23) * 2.0**-24
    ties = {"x": np.array([[odd, odd], [-odd, odd]], "f4"), "w": np.array([[1, 1], [near_half, -near_half]], "f4")}
    return {
        "product_near_ties": sample(matmul, ties),
        "dilated_convolution": sample(dilated, {"x": values(1, 64, 10, 10)}, {"w": values(20, 64, 3, 3)}),
        "padding_times_infinity": sample(dilated, {"x": values(1, 64, 10, 10)}, {"w": unbounded}),
        "product": sample(matmul, {"x": values(37, 600)}, {"w": values(600, 70)}),
        "product_of_inputs": sample(matmul, {"x": values(2, 19, 777), "w": values(2, 777, 40)}, open_sizes=True),
        "product_of_one_row": sample(matmul, {"x": values(1, 1000)}, {"w": values(1000, 50)}),
        "product_of_doubles": sample(
            matmul, {"x": values(5, 300).astype("f8") / 3}, {"w": values(300, 9).astype("f8")}
        ),
        "product_of_halves": sample(matmul, {"x": values(32, 320).astype("f2")}, {"w": values(320, 32).astype("f2")}),
        "product_of_subnormals": sample(
            matmul, {"x": values(9, 40) * np.float32(2.0**-80)}, {"w": values(40, 17) * np.float32(2.0**-68)}
        ),
        "dot_product": sample(matmul, {"x": values(3001), "w": values(3001, 1)}),
        "convolution": sample(padded, {"x": values(2, 96, 6, 7)}, {"w": values(24, 96, 3, 3)}),
        "convolution_of_odd_channels": sample(padded, {"x": values(1, 35, 5, 5)}, {"w": values(3, 35, 3, 3)}),
        "depthwise_convolution": sample(
            "h = Conv(x, v) y = Conv<group = 8, pads = [1, 1, 1, 1]>(h, w)",
            {"x": values(1, 3, 6, 9)},
            {"v": values(8, 3, 1, 1), "w": infinite[:, :1]},
        ),
        "transposed_convolution": sample(
            "y = ConvTranspose<strides = [2, 2]>(x, w)", {"x": values(1, 8, 5, 4)}, {"w": infinite}
        ),
    }


def quantized_products() -> dict[str, Sample]:
    nibbles = "y = com.microsoft.MatMulNBits<K = 576, N = 64, bits = 4, block_size = 32, accuracy_level = 4>(x, w, s)"
    blocks = {"w": words(64, 18, 16).astype("u1"), "s": values(64, 18)}
    halves = {**blocks, "s": blocks["s"].astype("f2")}
    return {
        "nibbles_by_one_row": sample(nibbles, {"x": values(1, 576)}, blocks),
        "nibbles_by_many_rows": sample(nibbles, {"x": values(21, 576)}, blocks),
        "nibbles_in_halves": sample(nibbles, {"x": values(3, 576).astype("f2")}, halves),
        "bytes": sample(
            "q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z) b = DequantizeLinear(w, s) y = MatMul(a, b)",
            {"x": values(20, 300)},
            {"w": words(300, 33).astype("i1"), "s": np.array(0.0123, "f4"), "z": np.array(99, "u1")},
        ),
    }


def reductions() -> dict[str, Sample]:
    total = "y = ReduceSum(x, axes)"
    return {
        "sum_of_rows": sample(total, {"x": values(5, 9001)}, {"axes": np.array([1])}, open_sizes=True),
        "sum_of_columns": sample(total, {"x": values(4200, 21)}, {"axes": np.array([0])}),
        "sum_of_planes": sample(total, {"x": values(7, 3, 11)}, {"axes": np.array([0, 2])}),
        "sum_of_few": sample(total, {"x": values(40, 7)}, {"axes": np.array([1])}),
        "long_sum": sample(total, {"x": values(1, 70001)}, {"axes": np.array([1])}),
        "sum_of_squares": sample("y = ReduceSumSquare(x)", {"x": values(9, 64)}),
        "norms": sample(
            "y = LayerNormalization(x, w) y1 = Softmax(x) y2 = ArgMax<axis = 1>(x)",
            {"x": values(6, 200)},
            {"w": values(200)},
        ),
        "pools": sample(
            "y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x) y1 = GlobalAveragePool(x)",
            {"x": values(2, 5, 7, 7)},
        ),
        "greatest_zero": sample(
            "z = Mul(x, zero) y = ReduceMax(z, axes)",
            {"x": values(16, 100)},
            {"zero": np.array(0, "f4"), "axes": np.array([1])},
        ),
        "scan": sample("s = Mul(x, x) y = CumSum(s, axis)", {"x": values(2, 9000)}, {"axis": np.array(1)}),
        "scatter": sample(
            's = Mul(u, u) y = ScatterElements<reduction = "add">(x, places, s)',
            {"x": values(7), "places": (words(5000) % np.uint64(7)).astype("i8"), "u": values(5000)},
        ),
        "attention": sample(
            "y = Attention<is_causal = 1>(q, k, k)", {"q": values(1, 4, 40, 16), "k": values(1, 2, 40, 16)}
        ),
    }


def elementwise() -> dict[str, Sample]:
    edges = np.array(EDGES, "f4")
    pairs = {"a": edges[:, None], "b": edges[None]}
    line = {"x": np.concatenate([edges, values(200) * np.float32(12)])}
    return {
        "arithmetic": sample(
            "y = Mul(a, b) y1 = Div(a, b) s = Sub(a, b) y2 = Neg(s) y3 = Less(a, b) y4 = Sqrt(s)", pairs
        ),
        "signed_zeros": sample(
            "y = Max(a, b) y1 = Min(a, b) p = Mul(a, b) y2 = Relu(p) y3 = Floor(p) y4 = Round(p) y5 = Add(p, zero)",
            pairs,
            {"zero": np.array(0, "f4")},
        ),
        "narrowing": sample("p = Mul(a, b) y = Cast<to = 10>(p) y1 = Cast<to = 16>(p) y2 = Cast<to = 17>(p)", pairs),
        "functions": sample("y = Erf(x) y1 = Log(x) y2 = Sigmoid(x)", line),
        "spelt_out_sigmoid": sample("y = Exp(x) s = Add(y, one) y1 = Div(one, s)", line, {"one": np.array(1, "f4")}),
    }


SAMPLES = {**products(), **quantized_products(), **reductions(), **elementwise()}


def write_cases(folder: Path) -> None:
    for name, (model, inputs) in SAMPLES.items():
        data = folder / name / "test_data_set_0"
        data.mkdir(parents=True, exist_ok=True)
        onnx.save(model, folder / name / "model.onnx")
        for place, value in enumerate(inputs.values()):
            onnx.save_tensor(onnx.numpy_helper.from_array(value), data / f"input_{place}.pb")


if __name__ == "__main__":
    write_cases(Path(sys.argv[1]))
