"""If, Loop, Scan, sequences and optionals."""

import numpy as np


def test_branches_capture_outer_values_and_differ_in_size(isorun, floats):
    model = """g (bool c, float[n] x) => (float[?] z) {
        y = If(c) <then_branch = t () => (float[?] a) { a = Concat<axis = 0>(x, x) },
                   else_branch = e () => (float[?] b) { b = Neg(x) }>
        z = Exp(y)
    }"""
    isorun.agrees_with_onnxruntime(model, {"c": True, "x": floats(3)}, {"c": False, "x": floats(2)})


RANKS_DIFFER = """g (bool c, float[1,3] x) => (float[?] z) <int64[1] zero = {0}, int64[1] flat = {-1}> {
    y = If(c) <then_branch = t () => (float[] a) { a = Squeeze(x, zero) },
               else_branch = e () => (float[] b) { b = Neg(x) }>
    z = REST
}"""


def test_branches_may_differ_in_rank(isorun, floats):
    model, x = RANKS_DIFFER.replace("REST", "Reshape(y, flat)"), floats(1, 3)
    isorun.gives(model, {"c": True, "x": x}, x[0])
    isorun.gives(model, {"c": False, "x": x}, -x[0])


def test_a_branch_that_makes_the_rest_invalid_fails_only_when_taken(isorun, floats):
    model, x = RANKS_DIFFER.replace("REST", "Transpose<perm = [0]>(y)"), floats(1, 3)
    isorun.gives(model, {"c": True, "x": x}, x[0])
    isorun.refuses(model, r'node "z" \(Transpose\): this run takes a branch that is invalid', {"c": False, "x": x})


def test_an_output_whose_rank_depends_on_a_branch_has_the_declared_one_or_else_the_first(isorun, floats):
    model, x = RANKS_DIFFER.replace("REST", "Abs(y)"), floats(1, 3)
    isorun.gives(model, {"c": True, "x": x}, abs(x[0]))
    isorun.refuses(model, r'output "z" would be f32\[1,3\], but has rank 1', {"c": False, "x": x})
    isorun.gives(model.replace("float[?] z", "float[?, ?] z"), {"c": False, "x": x}, abs(x))
    isorun.gives(model.replace("float[?] z", "float[] z"), {"c": True, "x": x}, abs(x[0]))


def test_the_first_scan_stops_each_sample_at_its_length(isorun, floats):
    graph = """g (int64[n] lengths, float[n,2] start, float[n,t,2] x) => (float[n,2] last, float[n,t,2] all) {
        last, all = Scan<num_scan_inputs = 1, directions = [BACKWARD], body = b (float[2] sum, float[2] row) =>
            (float[2] next, float[2] out) { next = Add(sum, row)  out = Neg(next) }>(lengths, start, x)
    }"""
    inputs = {"lengths": [4, 1, 3], "start": floats(3, 2), "x": floats(3, 4, 2)}
    for backward in "01":
        model = isorun.parse(graph.replace("BACKWARD", backward), 8)
        isorun.agrees_with_onnxruntime(model, inputs)
    isorun.refuses(model, "cannot scan 5 of 4 steps", {**inputs, "lengths": [4, 5, 3]})


def test_a_counted_loop_stacks_its_outputs(isorun, floats):
    model = """g (int64 n, bool c, float[k] x) => (float[k] last, float[?,k] all) {
        last, all = Loop(n, c, x) <body = b (int64 i, bool go, float[k] v) => (bool more, float[k] w, float[k] row) {
            more = Identity(go)
            step = Cast<to = 1>(i)
            w = Add(v, step)
            row = Neg(w)
        }>
    }"""
    x = floats(2)
    isorun.agrees_with_onnxruntime(model, {"n": 3, "c": True, "x": x})
    isorun.gives(model, {"n": 3, "c": False, "x": x}, x, np.zeros((0, 2), np.float32))


def test_a_loop_stops_on_data_and_grows_its_state(isorun):
    model = """g (float[k] x) => (float[?] last, float[?] sums) <bool yes = {1}, float limit = {20}> {
        last, sums = Loop("", yes, x) <body = b (int64 i, bool go, float[?] v) => (bool more, float[?] w, float sum) {
            w = Concat<axis = 0>(v, v)
            sum = ReduceSum<keepdims = 0>(w)
            more = Less(sum, limit)
        }>
    }"""
    isorun.agrees_with_onnxruntime(model, {"x": np.float32([1, 2])}, {"x": np.float32([30])})


def test_the_body_can_stop_a_loop_that_has_only_a_count(isorun):
    model = """g (int64 n, float x) => (float last, float[?] all) <float limit = {10}> {
        last, all = Loop(n, "", x) <body = b (int64 i, bool go, float v) => (bool more, float w, float row) {
            w = Add(v, v)
            row = Neg(w)
            more = Less(w, limit)
        }>
    }"""
    isorun.agrees_with_onnxruntime(model, *({"n": n, "x": np.float32(1)} for n in (8, 2)))


def test_scan_follows_its_axes_and_directions(isorun, floats):
    model = """g (float[2] start, float[2,t] x) => (float[2] last, float[2,t] all) {
        last, all = Scan(start, x) <
            num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [1], scan_output_directions = [1],
            body = b (float[2] v, float[2] item) => (float[2] w, float[2] row) {
                w = Add(v, item)
                row = Abs(w)
            }>
    }"""
    isorun.agrees_with_onnxruntime(model, *({"start": floats(2), "x": floats(2, t)} for t in (1, 4)))


def test_a_sequence_is_edited_at_places_known_at_run_time(isorun, floats):
    model = """g (float[2,n] x, int64 size, int64 at) => (float[2,?] item, float[2,?] joined, int64 length) {
        parts = SplitToSequence<axis = 1>(x, size)
        item = SequenceAt(parts, at)
        fewer = SequenceErase(parts, at)
        more = SequenceInsert(fewer, x, at)
        joined = ConcatFromSequence<axis = 1>(more)
        length = SequenceLength(fewer)
    }"""
    x = floats(2, 7)
    isorun.agrees_with_onnxruntime(model, {"x": x, "size": 3, "at": -1}, {"x": x, "size": 2, "at": 1})
    isorun.refuses(model, "position 5 is out of range for a sequence of 3 tensors", {"x": x, "size": 3, "at": 5})


def test_splitting_into_ones_drops_the_axis_as_pytorch_expects(isorun, floats):
    model = """g (float[n,2] x) => (float[2] y) <int64 one = {1}> {
        rows = SplitToSequence<keepdims = 0>(x, one)
        y = SequenceAt(rows, one)
    }"""
    isorun.agrees_with_onnxruntime(model, {"x": floats(3, 2)})


def test_a_loop_builds_a_sequence(isorun, floats):
    model = """g (int64 n, float[2] x) => (float[2,?] y) <bool yes = {1}> {
        none = SequenceEmpty()
        all = Loop(n, yes, none) <body = b (int64 i, bool go, seq(float) s) => (bool more, seq(float) t) {
            more = Identity(go)
            step = Cast<to = 1>(i)
            item = Mul(x, step)
            t = SequenceInsert(s, item)
        }>
        y = ConcatFromSequence<axis = 1, new_axis = 1>(all)
    }"""
    x = floats(2)
    isorun.gives(model, {"n": 3, "x": x}, x[:, None] * np.float32([0, 1, 2]))


def shape_rows(*shapes):
    return np.int64([[*shape, *[-1] * (8 - len(shape))] for shape in shapes])


def test_sequences_are_passed_as_values_and_shapes(isorun, floats):
    model = """g (seq(float[a,b]) x) => (seq(float[b,a]) y) {
        y = SequenceMap(x) <body = b (float[a,b] item) => (float[b,a] turned) { turned = Transpose(item) }>
    }"""
    first, second = floats(2, 3), floats(1, 2)
    inputs = {"x.values": np.concatenate([first.ravel(), second.ravel()]), "x.shapes": shape_rows((2, 3), (1, 2))}
    isorun.gives(model, inputs, np.concatenate([first.T.ravel(), second.ravel()]), shape_rows((3, 2), (2, 1)))
    isorun.refuses(model, "more elements than its values", {**inputs, "x.shapes": shape_rows((2, 3), (9, 2))})


def test_an_optional_is_passed_with_a_flag(isorun, floats):
    model = "g (optional(float[2]) x) => (float[2] y) { y = OptionalGetElement(x) }"
    x = floats(2)
    isorun.gives(model, {"x.present": True, "x": x}, x)
    isorun.refuses(model, "the optional is empty", {"x.present": False, "x": x})
