"""Very large models work, absurd ones are refused, and no index in the data reaches other memory."""

import re

import numpy as np
import pytest
from onnx import TensorProto

WILD = np.int64([4, -5, 1 << 20, -(1 << 20), (1 << 31) + 1, (1 << 32) + 1, -(1 << 32), (1 << 63) - 1, -(1 << 63)])
N = len(WILD)
# Each takes the f32[4,4] x or N rows, and the wild numbers as i, i1 (a column) or f (floats, with NaN and infinities).
INDEXING = {
    "Gather": "y = Gather(x, i)",
    "GatherElements": "y = GatherElements(x, i1)",
    "GatherND": "y = GatherND(x, i1)",
    "ScatterElements": "y = ScatterElements(x, i1, f)",
    "ScatterElements with sums": 'y = ScatterElements<reduction = "add">(x, i1, f)',
    "ScatterND": "y = ScatterND(x, i1, rows)",
    "OneHot": "y = OneHot(i, four, pair)",
    "Compress": "c = Cast<to = 9>(i)  y = Compress<axis = 0>(rows, c)",
    "ReverseSequence": "t = Transpose(rows)  y = ReverseSequence(t, i)",
    "NegativeLogLikelihoodLoss": 'y = NegativeLogLikelihoodLoss<reduction = "none">(rows, i)',
    "MaxUnpool": "t = Reshape(f, line)  k = Reshape(i, line)  y = MaxUnpool<kernel_shape = [2]>(t, k)",
    "GridSample": "t = Reshape(x, image)  g = Expand(f, grid)  y = GridSample(t, g)",
    "GridSample, reflected": """t = Reshape(x, image)  g = Expand(f, grid)
        y = GridSample<mode = "cubic", padding_mode = "reflection">(t, g)""",
    "RoiAlign": "t = Reshape(x, image)  r = Expand(f, boxes)  y = RoiAlign<sampling_ratio = 2>(t, r, i)",
    "RNN": """t = Expand(f, steps)  w = Reshape(x, weights)  n = Cast<to = 6>(i)
        y = RNN<hidden_size = 4>(t, w, w, , n)""",
}


HARMLESS = ["OneHot", "Compress", "GridSample", "GridSample, reflected"]


@pytest.mark.parametrize("device", [None, "vulkan", "sim:sm_80", "sim:min"])
@pytest.mark.parametrize("name", INDEXING)
def test_wild_indices_stay_inside_their_tensors(isorun, name, device):
    """sim checks every access, also those that a kernel makes before the run is found to have failed."""
    model = f"""g (float[4,4] x, int64[{N}] i, int64[{N},1] i1, float[{N},1] f, float[{N},4] rows) => (float[] y)
        <int64 four = {{4}}, float[2] pair = {{0, 1}}, int64[3] line = {{1, 1, {N}}}, int64[4] image = {{1, 1, 4, 4}},
         int64[4] grid = {{1, 1, {N}, 2}}, int64[2] boxes = {{{N}, 4}}, int64[3] steps = {{2, {N}, 4}},
         int64[3] weights = {{1, 4, 4}}> {{ {INDEXING[name]} }}"""
    x = np.arange(16, dtype=np.float32).reshape(4, 4)
    f = np.float32([np.nan, np.inf, -np.inf, *WILD[3:]])[:, None]
    inputs = {"x": x, "i": WILD, "i1": WILD[:, None], "f": f, "rows": np.ones((N, 4), np.float32)}
    _, process = isorun.launch(model, inputs, [], device or isorun.device)
    if name in HARMLESS:
        assert process.returncode == 0, process.stderr
    else:
        assert re.search(r'node "y" .* is out of range', process.stderr), process.stderr


def test_the_most_dimensions_that_numpy_allows_work(isorun, floats):
    x = floats(*[1] * 62, 2, 3)
    isorun.gives(f"g (float{list(x.shape)} x) => (float[] y) {{ y = Transpose(x) }}", {"x": x}, x.T)


def test_an_absurd_rank_is_refused(isorun):
    isorun.refuses(f"g (float{[1] * 30000} x) => (float[] y) {{ y = Transpose(x) }}", "30000 dimensions")


@pytest.mark.parametrize("node", ["Reshape(x, ones)", "Expand(x, ones)", "Unsqueeze(x, all)", "ConstantOfShape(ones)"])
def test_an_absurd_rank_is_refused_where_it_is_computed(isorun, node):
    model = f"""g (float x) => (float[] y) <int64[1] n = {{20000}}, int64 end = {{20000}}, int64 zero = {{0}},
        int64 one = {{1}}> {{
        ones = ConstantOfShape<value = int64[1] {{1}}>(n)  all = Range(zero, end, one)  y = {node} }}"""
    isorun.refuses(model, "20000 dimensions, and the limit is 256")


@pytest.mark.parametrize(
    "node",
    [
        "ReduceSum(x, many)",
        "Squeeze(x, many)",
        "Unsqueeze(x, many)",
        "Reshape(x, many)",
        "Expand(x, many)",
        "ConstantOfShape(many)",
        "Slice(x, many, many)",
        "Slice(x, many, many, many, many)",
        'Pad(x, many, "", many)',
        "CenterCropPad(x, many)",
    ],
)
def test_an_absurd_list_of_axes_or_sizes_is_refused_where_it_is_an_input(isorun, node):
    model = isorun.save(f"g (float[2,1,3] x, int64[20000] many) => (float[] y) {{ y = {node} }}")
    process = isorun.command("compile", model, "-o", isorun.folder / "model.isorun")
    assert process.returncode == 2, process.stderr
    assert node.split("(")[0] in process.stderr


def test_a_condition_on_sizes_whose_parts_are_shared_many_times_over_works(isorun):
    steps = " ".join(
        f"k{n} = Constant<value_int = {n}>()  a{n} = Greater(size, k{n})  b{n} = Xor(c{n}, a{n})  "
        f"d{n} = And(c{n}, odd)  c{n + 1} = Or(b{n}, d{n})"
        for n in range(40)
    )
    model = f"""g (float[n] x) => (float[] y) <int64 two = {{2}}> {{
        size = Size(x)  rest = Mod(size, two)  odd = Cast<to = 9>(rest)  c0 = Less(size, two)  {steps}
        y = If(c40) <then_branch = t () => (float[] z) {{ z = Neg(x) }},
                     else_branch = e () => (float[] z) {{ z = Abs(x) }}> }}"""
    isorun.agrees_with_onnxruntime(model, {"x": np.float32([1, 2])}, {"x": np.float32([1, 2, 3])})


@pytest.mark.long
def test_over_two_gigabytes_of_external_weights(isorun, tmp_path):
    """One tensor is itself that large, and the other lies beyond 4 GiB in the file."""
    rows, width, offset = 600_000, 1024, (1 << 32) + 64
    model = isorun.parse(f"""g (int64[2] i, float[1,{rows}] x) => (float[] y, float[] z) {{
        taken = Gather(table, i)  y = Add(taken, bias)  z = MatMul(x, table) }}""")
    for name, shape, start in ("table", [rows, width], 0), ("bias", [width], offset):
        tensor = model.graph.initializer.add(name=name, data_type=TensorProto.FLOAT, dims=shape)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights.bin")
        tensor.external_data.add(key="offset", value=str(start))
    row = np.arange(width, dtype=np.float32)
    with open(tmp_path / "weights.bin", "wb") as file:
        for start, values in (0, row), ((rows - 1) * width * 4, 2 * row), (offset, row + 1):
            file.seek(start)
            file.write(values.tobytes())
    inputs = {"i": np.int64([0, -1]), "x": np.ones((1, rows), np.float32)}
    isorun.seconds = 900
    # The run is of the module that it has just written to the cache.
    isorun.gives(model, inputs, [2 * row + 1, 3 * row + 1], [3 * row])
    (module,) = (tmp_path / "cache").iterdir()
    assert module.stat().st_size > 1 << 31
    module.unlink()


@pytest.mark.long
@pytest.mark.parametrize("length", ["n", (1 << 31) + 100])
def test_a_tensor_of_over_two_to_the_31_elements(isorun, tmp_path, length):
    count = (1 << 31) + 100
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.uint8, (count,))
    x[-3] = 7
    x.flush()
    model = f"""g (uint8[{length}] x) => (uint8[] y, int64[] place, uint8[] taken) <uint8 one = {{1}}> {{
        y = Add(x, one)  place = ArgMax(y)  taken = Gather(y, place) }}"""
    words = ["run", isorun.save(model), "-i", tmp_path / "x.npy", "-o", tmp_path, "--no-cache"]
    process = isorun.command(*words)
    assert process.returncode == 0, process.stderr
    y, place, taken = (np.load(tmp_path / f"output_{n}.npy", mmap_mode="r") for n in range(3))
    assert (y.size, list(y[-4:]), place[0], taken[0]) == (count, [1, 8, 1, 1], count - 3, 8)
    (tmp_path / "output_0.npy").unlink()
    refusal = isorun.command(*words, "-d", "sim:sm_80")
    assert refusal.returncode in (2, 3)
    assert "limit is 2147483647" in refusal.stderr


@pytest.mark.parametrize("operator", ["Sum", "Max", "Concat<axis = 1>"])
def test_hundreds_of_operands_fit_the_parameters_of_cuda_kernels(isorun, operator):
    names = [f"x{n}" for n in range(600)]
    model = f"g ({', '.join(f'float[4,1] {name}' for name in names)}) => (y) {{ y = {operator}({', '.join(names)}) }}"
    options = ["-t", "cuda:sm_80", "-o", isorun.folder / "out.isorun", "--dump-ir", isorun.folder]
    assert isorun.command("compile", isorun.save(model), *options).returncode == 0
    entries = [entry for path in isorun.folder.glob("*.ptx") for entry in path.read_text().split(".entry")[1:]]
    assert 0 < max(entry.split(")")[0].count(".param") for entry in entries) <= 4096 // 8
