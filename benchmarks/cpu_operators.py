"""Times single operators on one thread beside ONNX Runtime, with fixed sizes and with open ones.

python benchmarks/cpu_operators.py                  # all, in a few minutes
python benchmarks/cpu_operators.py Pool Resize      # those whose names match
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import one_thread
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import TensorProto, helper

Shape = tuple[int, ...]
Array = NDArray[Any]
ML = "ai.onnx.ml"


@dataclass(frozen=True)
class Input:
    """An operand that is fed at each run. The open form of the model leaves the sizes of `open_axes` to the run."""

    value: Array
    open_axes: Shape = ()


@dataclass(frozen=True)
class Case:
    operator: str
    operands: tuple[Input | Array | None, ...]
    attributes: dict[str, Any]
    results: int

    def trial(self, form: str) -> one_thread.Trial:
        names = ["" if operand is None else f"x{i}" for i, operand in enumerate(self.operands)]
        results = [f"y{i}" for i in range(self.results)]
        node = helper.make_node(self.operator, names, results, **self.attributes)
        graph = helper.make_graph([node], "case", [], [helper.make_empty_tensor_value_info(name) for name in results])
        feed = {}
        for name, operand in zip(names, self.operands, strict=True):
            if isinstance(operand, Input):
                feed[name] = operand.value
                opened = operand.open_axes if form == "open" else ()
                shape = [f"{name}_{d}" if d in opened else size for d, size in enumerate(operand.value.shape)]
                element = helper.np_dtype_to_tensor_dtype(operand.value.dtype)
                graph.input.append(helper.make_tensor_value_info(name, element, shape))
            elif operand is not None:
                graph.initializer.append(onnx.numpy_helper.from_array(operand, name))
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(ML, 3)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return one_thread.Trial(form, model.SerializeToString(), feed)


def case(operator: str, *operands: Input | Array | None, results: int = 1, **attributes: Any) -> Case:
    return Case(operator, operands, attributes, results)


def noise(*shape: int, dtype: DTypeLike = np.float32, below: int = 100) -> Array:
    random = np.random.default_rng([below, *shape])
    return (random.uniform(-1, 1, shape) if np.dtype(dtype).kind == "f" else random.integers(0, below, shape)).astype(
        dtype
    )


def opened(value: Array) -> Input:
    return Input(value, tuple(range(value.ndim)))


def data(*shape: int, dtype: DTypeLike = np.float32, below: int = 100) -> Input:
    return opened(noise(*shape, dtype=dtype, below=below))


def rows(*shape: int, dtype: DTypeLike = np.float32, below: int = 100) -> Input:
    return Input(noise(*shape, dtype=dtype, below=below), (0,))


def image(*shape: int, dtype: DTypeLike = np.float32) -> Input:
    return Input(noise(*shape, dtype=dtype), (0, *range(2, len(shape))))


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


def floats(*values: float) -> Array:
    return np.array(values, np.float32)


def window(rank: int, stride: int, padding: int) -> dict[str, Any]:
    return {"strides": [stride] * rank, "pads": [padding] * 2 * rank}


def convolution(operator: str, shape: Shape, weights: Shape, stride: int, padding: int, groups: int) -> Case:
    return case(operator, image(*shape), noise(*weights), group=groups, **window(len(shape) - 2, stride, padding))


def pool(operator: str, shape: Shape, size: int, stride: int, padding: int) -> Case:
    rank = len(shape) - 2
    return case(operator, image(*shape), kernel_shape=[size] * rank, **window(rank, stride, padding))


def resize(mode: str, shape: Shape, sizes: Shape, antialias: int) -> Case:
    return case("Resize", image(*shape), None, None, ints(*shape[:2], *sizes), mode=mode, antialias=antialias)


def boxes(count: int, side: float) -> Array:
    corners, sizes = np.split((noise(count, 4) + 1) / 2, 2, axis=1)
    return np.hstack([corners * side * 0.7, corners * side * 0.7 + (sizes + 0.1) * side * 0.25]).astype(np.float32)


def suppression(count: int, classes: int, kept: int, least_score: float) -> Case:
    scores = np.random.default_rng(0).permutation(classes * count).astype(np.float32) / (classes * count)
    operands = Input(boxes(count, 640)[None], (1,)), Input(scores.reshape(1, classes, count), (2,))
    return case("NonMaxSuppression", *operands, ints(kept), floats(0.45), floats(least_score))


def roi_align(shape: Shape, count: int, bins: int, ratio: int) -> Case:
    regions = Input(boxes(count, shape[2]), (0,)), Input(np.zeros(count, np.int64), (0,))
    return case("RoiAlign", image(*shape), *regions, output_height=bins, output_width=bins, sampling_ratio=ratio)


def overlap_add(channels: int, sizes: Shape, block: Shape, stride: int) -> Case:
    blocks = np.prod((np.array(sizes) - block) // stride + 1)
    columns = rows(1, channels * int(np.prod(block)), int(blocks))
    return case("Col2Im", columns, ints(*sizes), ints(*block), strides=[stride] * len(sizes))


def recurrence(operator: str, steps: int, batch: int, width: int) -> Case:
    gates = width * {"LSTM": 4, "GRU": 3, "RNN": 1}[operator]
    weights = noise(1, gates, width) / np.float32(width**0.5)
    return case(operator, Input(noise(steps, batch, width), (0, 1)), weights, weights / 2, hidden_size=width)


def product(left: Shape, right: Shape) -> Case:
    return case("MatMul", rows(*left), Input(noise(*right)))


def words(count: int) -> Input:
    return opened(np.array([f"item {number}" for number in noise(count, dtype=np.int64, below=3000)], object))


CASES: dict[str, Callable[[], Case]] = {}


def add(name: str, make: Callable[..., Case], *settings: tuple[Any, ...]) -> None:
    """Adds a case for each tuple of `settings`, named by it."""
    for setting in settings or [()]:
        parts = ["x".join(map(str, s)) if isinstance(s, tuple) else getattr(s, "__name__", str(s)) for s in setting]
        CASES[" ".join([name, *parts]).strip()] = functools.partial(make, *setting)


add(
    "",
    convolution,
    ("Conv", (1, 80, 3000), (384, 80, 3), 1, 1, 1),
    ("Conv", (1, 1, 48000), (1, 1, 101), 1, 50, 1),
    ("Conv", (1, 256, 500), (256, 1, 31), 1, 15, 256),
    ("Conv", (1, 16, 32000), (1, 16, 5), 1, 2, 1),
    ("Conv", (1, 3, 320, 320), (16, 3, 3, 3), 2, 1, 1),
    ("Conv", (1, 48, 60, 60), (96, 48, 1, 1), 1, 0, 1),
    ("Conv", (2, 32, 45, 45), (32, 32, 3, 3), 1, 1, 1),
    ("Conv", (1, 144, 56, 56), (144, 1, 3, 3), 2, 1, 144),
    ("Conv", (1, 240, 28, 28), (240, 1, 5, 5), 1, 2, 240),
    ("Conv", (1, 48, 64, 64), (48, 1, 13, 13), 1, 6, 48),
    ("Conv", (1, 1, 480, 640), (2, 1, 3, 3), 1, 1, 1),
    ("Conv", (1, 96, 28, 28), (96, 8, 3, 3), 1, 1, 12),
    ("Conv", (1, 16, 12, 32, 32), (16, 16, 3, 3, 3), 1, 1, 1),
    ("ConvTranspose", (1, 256, 400), (256, 128, 16), 8, 4, 1),
    ("ConvTranspose", (1, 128, 3000), (128, 1, 32), 16, 0, 1),
    ("ConvTranspose", (1, 96, 24, 24), (96, 48, 4, 4), 2, 1, 1),
    ("ConvTranspose", (1, 64, 48, 48), (64, 32, 2, 2), 2, 0, 1),
    ("ConvTranspose", (1, 32, 80, 80), (32, 3, 4, 4), 2, 1, 1),
    ("ConvTranspose", (1, 21, 40, 40), (21, 1, 8, 8), 4, 2, 21),
    ("ConvTranspose", (4, 128, 2, 2), (128, 128, 5, 5), 1, 0, 1),
)
add(
    "",
    pool,
    ("MaxPool", (1, 32, 150, 150), 3, 2, 0),
    ("MaxPool", (4, 128, 52, 52), 2, 2, 0),
    ("MaxPool", (1, 128, 40, 40), 5, 1, 2),
    ("MaxPool", (1, 80, 128, 128), 3, 1, 1),
    ("MaxPool", (1, 1, 480, 640), 9, 1, 4),
    ("MaxPool", (8, 64, 4000), 3, 3, 0),
    ("MaxPool", (1, 32, 16, 56, 56), 2, 2, 0),
    ("AveragePool", (1, 128, 56, 56), 2, 2, 0),
    ("AveragePool", (1, 288, 17, 17), 3, 1, 1),
    ("AveragePool", (1, 3, 256, 256), 11, 1, 0),
    ("AveragePool", (1, 512, 60, 60), 20, 20, 0),
    ("AveragePool", (16, 21, 720), 25, 1, 12),
    ("LpPool", (1, 64, 64, 64), 3, 2, 1),
)
add(
    "Resize",
    resize,
    ("nearest", (1, 256, 20, 20), (40, 40), 0),
    ("nearest", (1, 3, 720, 1280), (416, 416), 0),
    ("nearest", (1, 192, 300), (2400,), 0),
    ("linear", (1, 128, 32, 32), (64, 64), 0),
    ("linear", (1, 19, 64, 128), (256, 512), 0),
    ("linear", (1, 3, 720, 1280), (360, 640), 0),
    ("linear", (1, 3, 600, 800), (256, 256), 1),
    ("cubic", (1, 384, 14, 14), (37, 37), 0),
    ("cubic", (1, 3, 500, 375), (224, 224), 1),
)
add(
    "GridSample",
    lambda mode, shape, sizes: case("GridSample", image(*shape), rows(shape[0], *sizes, 2), mode=mode),
    ("linear", (1, 3, 256, 448), (256, 448)),
    ("linear", (8, 32, 40, 40), (300, 4)),
    ("nearest", (1, 16, 96, 96), (96, 96)),
)
add("RoiAlign", roi_align, ((1, 64, 100, 100), 100, 14, 2), ((1, 256, 38, 38), 64, 7, 0), ((1, 3, 400, 400), 8, 56, 1))
add(
    "NMS",
    suppression,
    (3000, 1, 1000, 0),
    (25200, 1, 100, 0.9),
    (2100, 20, 50, 0.8),
    (100, 1, 100, 0),
    (3234, 90, 10, 0.3),
)
add("Col2Im", overlap_add, (16, (96, 96), (4, 4), 2), (1, (1, 64400), (1, 400), 160), (3, (224, 224), (16, 16), 16))
add(
    "TopK",
    lambda shape, k, axis: case("TopK", data(*shape), ints(k), axis=axis, results=2),
    ((1, 32000), 40, 1),
    ((8, 50257), 10, 1),
    ((2048, 16), 4, 1),
    ((512, 128), 6, 1),
    ((300, 2048), 32, 1),
    ((1, 200000), 2000, 1),
    ((64, 4096), 4096, 1),
    ((400, 400), 3, 0),
    ((128, 1000), 1, 1),
)
add(
    "TopK with k fed",
    lambda shape, k: case("TopK", data(*shape), Input(ints(k)), results=2),
    ((4, 32000), 20),
    ((512, 256), 8),
)
add(
    "",
    lambda operator, shape, axis: case(operator, data(*shape), axis=axis),
    ("ArgMax", (16, 51865), 1),
    ("ArgMax", (1, 19, 256, 512), 1),
    ("ArgMin", (50000, 10), 1),
    ("ArgMax", (6000, 97), 1),
    ("Softmax", (8, 128256), 1),
    ("Softmax", (12, 197, 197), 2),
    ("Softmax", (1, 19, 128, 256), 1),
    ("Softmax", (120000, 3), 1),
    ("LogSoftmax", (2000, 29), 1),
    ("Hardmax", (4000, 100), 1),
    ("LpNormalization", (5000, 128), 1),
)
add(
    "",
    lambda operator, shape, axes: case(operator, data(*shape), ints(*axes)),
    ("ReduceSum", (2000, 500), (0,)),
    ("ReduceSum", (200000, 4), (1,)),
    ("ReduceSum", (200000, 4), (0,)),
    ("ReduceMean", (8, 196, 384), (1,)),
    ("ReduceMean", (4, 960, 14, 14), (2, 3)),
    ("ReduceMean", (16, 32, 32, 32), (0, 2, 3)),
    ("ReduceMax", (1, 8400, 80), (2,)),
    ("ReduceMax", (1, 64, 96, 96), (1,)),
    ("ReduceMin", (1000, 1000), (0, 1)),
    ("ReduceL1", (3000, 300), (1,)),
    ("ReduceSumSquare", (300, 3000), (0,)),
)
add(
    "with axes fed,",
    lambda operator, shape, axes: case(operator, data(*shape), Input(ints(*axes))),
    ("ReduceMean", (32, 100, 300), (1,)),
    ("ReduceMax", (32, 100, 300), (-1,)),
    ("ReduceSum", (8, 64, 40, 40), (2, 3)),
)
add(
    "CumSum",
    lambda shape, axis: case("CumSum", data(*shape), np.array(axis)),
    ((512, 2048), 0),
    ((64, 8000), 1),
    ((4, 600, 128), 1),
    ((100000, 4), 1),
)
add("CumSum with the axis fed", lambda axis: case("CumSum", data(20, 200, 200), Input(np.array(axis))), (1,), (2,))
add(
    "Transpose",
    lambda shape, order, dtype: case("Transpose", data(*shape, dtype=dtype), perm=order),
    ((768, 3072), (1, 0), np.float32),
    ((1, 84, 8400), (0, 2, 1), np.float32),
    ((1, 56, 56, 96), (0, 3, 1, 2), np.float32),
    ((1, 3, 480, 640), (0, 2, 3, 1), np.float32),
    ((1, 720, 1280, 3), (0, 3, 1, 2), np.uint8),
    ((2, 197, 12, 64), (0, 2, 1, 3), np.float32),
    ((2, 197, 12, 64), (0, 2, 3, 1), np.float16),
    ((600, 700), (1, 0), np.int64),
    ((1, 3, 14, 16, 14, 16), (0, 2, 4, 1, 3, 5), np.float32),
)
add(
    "DepthToSpace",
    lambda shape, size: case("DepthToSpace", image(*shape), blocksize=size, mode="CRD"),
    ((1, 48, 128, 128), 4),
    ((1, 128, 64, 64), 2),
)
add("SpaceToDepth", lambda: case("SpaceToDepth", image(1, 32, 128, 128), blocksize=2))
add(
    "Gather",
    lambda shape, count, axis: case("Gather", data(*shape), data(count, dtype=np.int64, below=shape[axis]), axis=axis),
    ((8000, 384), 1000, 0),
    ((100000,), 300000, 0),
    ((256, 2000), 700, 1),
    ((50000, 4), 50000, 0),
)
add(
    "GatherElements",
    lambda axis: case("GatherElements", data(600, 600), data(600, 600, dtype=np.int64, below=600), axis=axis),
    (0,),
    (1,),
)
add(
    "ScatterElements",
    lambda how: case(
        "ScatterElements", data(2000, 64), rows(6000, 64, dtype=np.int64, below=2000), rows(6000, 64), reduction=how
    ),
    ("add",),
    ("max",),
)
add(
    "ScatterND",
    lambda: case(
        "ScatterND", data(64, 64, 96), rows(2000, 2, dtype=np.int64, below=64), rows(2000, 96), reduction="add"
    ),
)
add(
    "NonZero",
    lambda shape, least: case("NonZero", opened(noise(*shape) > least)),
    ((500000,), 0),
    ((8, 200, 300), 0.98),
)
add("Compress", lambda: case("Compress", data(400000), opened(noise(400000) > 0)))
add(
    "Unique",
    lambda count, below: case("Unique", data(count, dtype=np.int64, below=below), results=4),
    (100000, 100),
    (50000, 40000),
)
add("OneHot", lambda: case("OneHot", data(5000, dtype=np.int64), ints(100), floats(0, 1)))
add(
    "Tile",
    lambda shape, times: case("Tile", data(*shape), ints(*times)),
    ((1, 300, 256), (8, 1, 1)),
    ((20000, 3), (1, 8)),
)
add("Expand", lambda: case("Expand", Input(noise(2000, 1)), ints(2000, 400)))
add(
    "Pad",
    lambda mode: case("Pad", image(1, 32, 160, 160), ints(0, 0, 1, 2, 0, 0, 2, 1), mode=mode),
    ("constant",),
    ("reflect",),
    ("edge",),
)
add("Pad with pads fed", lambda: case("Pad", data(80, 6000), Input(ints(0, 200, 0, 200)), mode="reflect"))
add(
    "Slice with step",
    lambda step: case("Slice", data(500, 2000), ints(1), ints(2000), ints(1), ints(step)),
    (1,),
    (2,),
    (5,),
)
add("Slice with bounds fed", lambda: case("Slice", data(500, 2000), *(Input(ints(n)) for n in (100, 1900, 1, 1))))
add(
    "Concat",
    lambda count, shape, axis: case("Concat", *[rows(*shape)] * count, axis=axis),
    (4, (1, 64, 56, 56), 1),
    (2, (100000, 2), 1),
    (26, (1000, 16), 1),
)
add(
    "Split",
    lambda shape, count: case("Split", rows(*shape), axis=-1, num_outputs=count, results=count),
    ((400, 2304), 3),
    ((100000, 4), 4),
)
add("Where", lambda: case("Where", opened(noise(1, 256, 256) > 0), data(12, 256, 256), floats(-1e4)))
add("Trilu", lambda: case("Trilu", data(8, 300, 300), upper=0))
add(
    "LayerNormalization",
    lambda width: case("LayerNormalization", rows(600000 // width, width), noise(width)),
    (24,),
    (96,),
    (4096,),
)
add("InstanceNormalization", lambda: case("InstanceNormalization", image(1, 64, 100, 100), noise(64), noise(64)))
add("GlobalMaxPool", lambda: case("GlobalMaxPool", image(4, 256, 13, 13)))
add("LRN", lambda: case("LRN", image(1, 64, 56, 56), size=3))
add(
    "MatMul",
    product,
    ((300, 500), (500, 200)),
    ((1, 1024), (1024, 3000)),
    ((5000, 256), (256, 1)),
    ((5000, 256), (256, 3)),
    ((3, 50000), (50000, 3)),
    ((10000, 3, 3), (10000, 3, 3)),
    ((96, 64, 32), (96, 32, 64)),
    ((32, 1, 128), (32, 128, 700)),
)
add(
    "Gemm by a transposed input",
    lambda count: case("Gemm", rows(count, 512), rows(4000, 512), transB=1),
    (1,),
    (3,),
    (40,),
)
add(
    "Einsum",
    lambda equation, *shapes: case("Einsum", *(rows(*shape) for shape in shapes), equation=equation),
    ("bnd,bmd->bnm", (4, 200, 96), (4, 300, 96)),
    ("nd,nd->n", (8000, 96), (8000, 96)),
    ("ab,cd,bc->ad", (80, 90), (70, 60), (90, 70)),
    ("bi,bj->bij", (200, 64), (200, 48)),
)
add(
    "",
    recurrence,
    ("LSTM", 300, 1, 64),
    ("LSTM", 40, 8, 200),
    ("GRU", 1000, 1, 24),
    ("GRU", 50, 4, 384),
    ("RNN", 200, 2, 96),
)
add(
    "DFT",
    lambda count, length: case("DFT", rows(count, length, 1), None, np.array(1)),
    (100, 1024),
    (300, 320),
    (2, 16384),
)
add("STFT", lambda length: case("STFT", rows(1, 48000, 1), np.array(length // 4), noise(length)), (256,), (1024,))
for function in ("Abs", "Cos", "Elu", "Exp", "Floor", "HardSwish", "LeakyRelu", "Sigmoid", "Sign", "Softsign", "Tanh"):
    add("", lambda operator: case(operator, data(300, 1000)), (function,))
add(
    "",
    lambda operator, left, right, dtype: case(
        operator, data(*left, dtype=dtype), opened(noise(*right, dtype=dtype) + 2)
    ),
    ("Add", (1, 64, 80, 80), (1, 64, 80, 80), np.float32),
    ("Mul", (1, 64, 80, 80), (1, 64, 1, 1), np.float32),
    ("Sub", (700, 1, 2), (1, 300, 2), np.float32),
    ("Div", (100000, 3), (3,), np.float32),
    ("Max", (500, 800), (800,), np.float32),
    ("Less", (600, 1), (1, 600), np.int64),
    ("Div", (200000,), (1,), np.int64),
    ("Mod", (200000,), (200000,), np.int32),
)
add(
    "Pow with the exponent fed",
    lambda power: case("Pow", opened(noise(400000) + 1), Input(floats(power))),
    (2,),
    (3,),
    (0.5,),
    (1.7,),
)
add(
    "Cast",
    lambda dtype, to: case("Cast", data(500000, dtype=dtype), to=TensorProto.DataType.Value(to)),
    (np.float16, "FLOAT"),
    (np.int64, "INT32"),
    (np.float32, "BOOL"),
    (np.float64, "FLOAT"),
)
add(
    "LabelEncoder of integers",
    lambda step: case(
        "LabelEncoder",
        opened(noise(30000, dtype=np.int64, below=2000) * step),
        domain=ML,
        keys_int64s=range(0, 2000 * step, step),
        values_int64s=range(2000),
    ),
    (1,),
    (7919,),
)
add(
    "LabelEncoder of strings",
    lambda count: case(
        "LabelEncoder",
        words(count),
        domain=ML,
        keys_strings=[f"item {n}" for n in range(2000)],
        values_int64s=range(2000),
    ),
    (100,),
    (10000,),
)
add("StringSplit", lambda: case("StringSplit", words(5000), results=2))
add("StringConcat", lambda: case("StringConcat", words(5000), words(5000)))

# Short lines of open length, and results that interleave the phases of a transposed convolution.
add("Tile", lambda: case("Tile", data(64, 30, 13), ints(1, 2, 12)))
add("Gather of short rows", lambda: case("Gather", data(3000, 7), data(40000, dtype=np.int64, below=3000)))
add("Slice of short rows", lambda: case("Slice", data(25200, 85), ints(0), ints(5), ints(1)))
add("Transpose of short rows", lambda: case("Transpose", data(3, 21, 5000), perm=(0, 2, 1)))
add("", pool, ("MaxPool", (1, 480, 14, 14), 3, 1, 1), ("AveragePool", (1, 192, 35, 35), 3, 1, 1))
add(
    "",
    convolution,
    ("Conv", (1, 96, 75, 75), (96, 1, 3, 3), 2, 1, 96),
    ("ConvTranspose", (1, 128, 30, 30), (128, 64, 2, 2), 2, 0, 1),
    ("ConvTranspose", (1, 48, 20, 20), (48, 24, 4, 4), 4, 0, 1),
)


def trials(make: Callable[[], Case]) -> Iterator[one_thread.Trial]:
    return map(make().trial, ("fixed", "open"))


if __name__ == "__main__":
    one_thread.run(__doc__, {name: functools.partial(trials, make) for name, make in CASES.items()})
