"""Products with weights in block formats, for each number of rows that has a kernel of its own."""

import numpy as np
import pytest
from draws import RANDOM
from onnx import TensorProto, helper, numpy_helper

# A block's weights and bytes, and where its F16 fields lie.
FORMATS = {
    "q4_0": (32, 18, [0]),
    "q4_1": (32, 20, [0, 2]),
    "q5_0": (32, 22, [0]),
    "q5_1": (32, 24, [0, 2]),
    "q8_0": (32, 34, [0]),
    "q2_k": (256, 84, [80, 82]),
    "q3_k": (256, 110, [108]),
    "q4_k": (256, 144, [0, 2]),
    "q5_k": (256, 176, [0, 2]),
    "q6_k": (256, 210, [208]),
    "iq4_nl": (32, 18, [0]),
    "iq4_xs": (256, 136, [0]),
    "mxfp4": (32, 17, []),
}
TYPES = {np.float32: TensorProto.FLOAT, np.float16: TensorProto.FLOAT16}
# A device, and the type of the activations.
DEVICES = [("cpu", np.float32), ("sim:sm_80", np.float16), ("vulkan", np.float32)]


def model_of(nodes, inputs, constants):
    initializers = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "g", inputs, [helper.make_empty_tensor_value_info("y")], initializers)
    opsets = [helper.make_opsetid("", 29), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets)


def blocks_of(name, count):
    elements, size, halves = FORMATS[name]
    blocks = RANDOM.integers(0, 256, (count // elements, size), np.uint8)
    for offset in halves:
        blocks[:, offset : offset + 2] = RANDOM.uniform(-0.01, 0.01, (len(blocks), 1)).astype(np.float16).view(np.uint8)
    if not halves:
        blocks[:, 0] = RANDOM.integers(120, 126, len(blocks))
    return blocks.ravel()


def decoding(name, shape, output, dtype=np.float32):
    return helper.make_node(
        "DequantizePacked", ["blocks"], [output], format=f"gguf:{name}", shape=shape, output_dtype=TYPES[dtype]
    )


def decoded(isorun, name, blocks, shape):
    """By the operator alone, which the node tests check."""
    given = helper.make_tensor_value_info("blocks", TensorProto.UINT8, blocks.shape)
    return isorun.run(model_of([decoding(name, shape, "y")], [given], {}), {"blocks": blocks}, device="cpu")[0]


def check_rows(isorun, device, model, weights, dtype, counts):
    device = device if isorun.device == "cpu" else isorun.device
    for count in counts:
        x = RANDOM.standard_normal((count, weights.shape[1])).astype(dtype)
        (y,) = isorun.run(model, {"x": x}, device=device)
        want = x.astype(np.float64) @ weights.T
        size = np.sqrt(np.square(x.astype(np.float64)) @ np.square(weights.T))
        # The roundings of an F32 sum add up as a random walk.
        bound = 4e-3 if dtype is np.float16 else 2.5e-7 * np.sqrt(weights.shape[1])
        assert np.max(np.abs(y - want) / size) < bound, count


def product_with_blocks(name, blocks, shape, dtype):
    nodes = [decoding(name, shape, "w", dtype), helper.make_node("Gemm", ["x", "w"], ["y"], transB=1)]
    return model_of(nodes, [helper.make_tensor_value_info("x", TYPES[dtype], ["rows", shape[1]])], {"blocks": blocks})


@pytest.mark.parametrize(("device", "dtype"), DEVICES)
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_at_ragged_sizes(isorun, name, device, dtype):
    shape = [37, 768 if FORMATS[name][0] == 256 else 160]
    blocks = blocks_of(name, shape[0] * shape[1])
    model = product_with_blocks(name, blocks, shape, dtype)
    check_rows(isorun, device, model, decoded(isorun, name, blocks, shape), dtype, [1, 3, 19, 35, 131])


@pytest.mark.parametrize(("device", "dtype"), DEVICES)
@pytest.mark.parametrize("name", ["q4_0", "q6_k", "q8_0"])
def test_long_sums_take_several_trips(isorun, name, device, dtype):
    shape = [20, 11008]
    blocks = blocks_of(name, shape[0] * shape[1])
    model = product_with_blocks(name, blocks, shape, dtype)
    check_rows(isorun, device, model, decoded(isorun, name, blocks, shape), dtype, [1, 5])


@pytest.mark.parametrize(("device", "dtype"), DEVICES[1:])
def test_a_wide_matrix_is_expanded_in_slices(isorun, device, dtype):
    shape = [8229, 32]
    blocks = blocks_of("q4_1", shape[0] * shape[1])
    model = product_with_blocks("q4_1", blocks, shape, dtype)
    check_rows(isorun, device, model, decoded(isorun, "q4_1", blocks, shape), dtype, [130])


@pytest.mark.parametrize(("device", "dtype"), DEVICES[1:])
@pytest.mark.parametrize("shape", [(515, 136), (18, 5000)])
def test_a_few_rows_stream_plain_weights(isorun, shape, device, dtype):
    w = RANDOM.standard_normal(shape).astype(dtype)
    given = helper.make_tensor_value_info("x", TYPES[dtype], ["rows", shape[1]])
    model = model_of([helper.make_node("Gemm", ["x", "w"], ["y"], transB=1)], [given], {"w": w})
    check_rows(isorun, device, model, w.astype(np.float64), dtype, [1, 2, 16, 17])


@pytest.mark.parametrize("name", ["q4_0", "q5_k", None])
def test_one_row_goes_round_the_ring_of_weights(isorun, name):
    shape = [4300, 1024] if name else [4300, 264]
    if name:
        blocks = blocks_of(name, shape[0] * shape[1])
        model, weights = product_with_blocks(name, blocks, shape, np.float16), decoded(isorun, name, blocks, shape)
    else:
        weights = RANDOM.standard_normal(shape).astype(np.float16)
        given = helper.make_tensor_value_info("x", TensorProto.FLOAT16, ["rows", shape[1]])
        model = model_of([helper.make_node("Gemm", ["x", "w"], ["y"], transB=1)], [given], {"w": weights})
    check_rows(isorun, "sim:sm_90a", model, weights.astype(np.float64), np.float16, [1])


@pytest.mark.parametrize("target", ["cpu:x86-64-v3", "cuda:sm_90a", "vulkan:min"])
@pytest.mark.parametrize("name", ["q4_0", "q4_k", "q6_k", "iq4_nl"])
def test_weights_stay_as_narrow_as_their_file(isorun, name, target):
    shape = [2048, 8192]
    blocks = blocks_of(name, shape[0] * shape[1])
    model = isorun.save(product_with_blocks(name, blocks, shape, np.float16))
    module = isorun.folder / "narrow.isorun"
    assert isorun.command("compile", model, "-t", target, "-o", module).returncode == 0
    kernel_bytes = 1 << 20
    assert module.stat().st_size < 1.05 * blocks.nbytes + kernel_bytes


def rounded_to_8_bits(x, block):
    blocks = np.pad(x, [(0, 0), (0, -x.shape[1] % block)]).reshape(len(x), -1, block)
    greatest = np.abs(blocks).max(-1, keepdims=True)
    with np.errstate(divide="ignore"):
        inverse = np.where(greatest > 0, np.float32(127) / greatest, 0)
    return (np.rint(blocks.astype(np.float64) * inverse) * greatest / 127).reshape(len(x), -1)[:, : x.shape[1]]


@pytest.mark.parametrize("device", ["cpu", "sim:x86-64-v3", "sim:armv8.2"])
@pytest.mark.parametrize(
    ("bits", "depth", "block", "has_zeros"), [(4, 160, 32, False), (4, 203, 16, True), (8, 300, 128, False)]
)
def test_accuracy_level_4_rounds_each_block_of_inputs(isorun, device, bits, depth, block, has_zeros):
    columns, blocks = 45, -(-depth // block)
    codes = RANDOM.integers(0, 1 << bits, (columns, blocks, block), np.uint8)
    codes[0], codes[1] = 0, (1 << bits) - 1
    scales = RANDOM.uniform(-1, 1, (columns, blocks, 1)).astype(np.float32)
    zeros = RANDOM.uniform(0, 15, scales.shape).astype(np.float32) if has_zeros else np.float32(1 << bits - 1)
    weights = ((codes - zeros) * scales).reshape(columns, -1)[:, :depth].astype(np.float64)
    constants = {"w": codes[..., ::2] | codes[..., 1::2] << 4 if bits == 4 else codes, "s": scales.ravel()}
    constants |= {"z": zeros.ravel()} if has_zeros else {}
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    node = helper.make_node("MatMulNBits", ["x", *constants], ["y"], domain="com.microsoft", accuracy_level=4, **sizes)
    model = model_of([node], [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", depth])], constants)
    for count in 1, 67:
        x = RANDOM.standard_normal((count, depth)).astype(np.float32)
        if count > 1:
            x[1], x[2], x[3, 40], x[4, 5] = 0, -3, np.nan, np.inf
        (y,) = isorun.run(model, {"x": x}, device=device)
        finite = np.isfinite(x).all(1)
        assert not np.isfinite(y[~finite]).any()
        want = rounded_to_8_bits(x[finite], min(block, 32)) @ weights.T
        np.testing.assert_allclose(y[finite], want, atol=1e-5 * np.abs(want).max())
