"""State that is updated where it lies: donated inputs, output buffers, and tensors that grow."""

import numpy as np
import onnx
import onnxruntime
import pytest
from draws import RANDOM

import isorun

HEADER = '<ir_version: 10, opset_import: ["" : 24, "com.microsoft" : 1]>\n'


def model_of(text):
    return onnx.parser.parse_model(HEADER + text)


def peer_of(model):
    return onnxruntime.InferenceSession(model.SerializeToString())


def noise(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def aligned(array):
    room = np.empty(array.nbytes + 64, np.uint8)
    start = -room.ctypes.data % 64
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def address_of(tensor):
    return tensor.numpy().ctypes.data


APPEND = """g (float[b, 2, s, 8] key, float[b, 2, n, 8] past) => (float[b, 2, m, 8] present, float[b, 2, s, 8] y) {
  present = Concat<axis = 2>(past, key)
  turned = Transpose<perm = [0, 1, 3, 2]>(present)
  scores = MatMul(key, turned)
  weights = Softmax(scores)
  y = MatMul(weights, present)
}"""
ATTENTION = """g (float[b, 2, s, 8] key, float[b, 2, n, 8] past) => (float[b, 2, m, 8] present, float[b, 2, s, 8] y) {
  other = Neg(past)
  y, present, unused = Attention(key, key, key, , past, other)
}"""
BRANCH = """g (float[b, 2, s, 8] key, float[b, 2, n, 8] past) => (float[b, 2, m, 8] present, float[b, 2, 1, 8] y) {
  length = Shape<start = 2, end = 3>(past)
  used = Cast<to = 9>(length)
  present = If(used) <then_branch = t () => (float[b, 2, m, 8] p) { p = Concat<axis = 2>(past, key) },
                      else_branch = e () => (float[b, 2, s, 8] q) { q = Identity(key) }>
  axes = Constant<value_ints = [2]>()
  y = ReduceSum(present, axes)
}"""
LOOP = """g (float[b, 2, s, 8] key, float[b, 2, n, 8] past) => (float[b, 2, m, 8] present, float[b, 2, 1, 8] y) {
  two = Constant<value_int = 2>()
  yes = Constant<value = bool {1}>()
  present = Loop(two, yes, past) <body = l (int64 i, bool c, float[b, 2, k, 8] a) => (bool d, float[b, 2, j, 8] z) {
    d = Identity(c)
    step = Cast<to = 1>(i)
    row = Add(key, step)
    z = Concat<axis = 2>(a, row)
  }>
  axes = Constant<value_ints = [2]>()
  y = ReduceMax(present, axes)
}"""
READ_LATER = """g (float[b, 2, s, 8] key, float[b, 2, n, 8] past) => (float[b, 2, m, 8] present, float[b, 2, k, 8] y) {
  present = Concat<axis = 2>(past, key, key)
  y = Concat<axis = 2>(past, present)
}"""


@pytest.mark.parametrize(
    "text", [APPEND, ATTENTION, BRANCH, LOOP, READ_LATER], ids=["concat", "attention", "if", "loop", "read"]
)
def test_a_donated_cache_gives_what_a_copied_one_does(device, text):
    model = model_of(text)
    session, peer = isorun.InferenceSession(model, device=device), peer_of(model)
    cache = expected = noise(2, 2, 0, 8)
    for step in range(24):
        key = noise(2, 2, 1 if step % 5 else 13, 8)
        expected, wanted = peer.run(None, {"key": key, "past": expected})
        cache, y = session.run_on_device(None, {"key": key, "past": cache}, donate=["past"])
        np.testing.assert_allclose(y.numpy(), wanted, atol=2e-5)
        np.testing.assert_array_equal(cache.numpy(), expected)


def test_a_cache_is_appended_to_where_it_lies():
    model = model_of("g (float[1, 8] x, float[n, 8] past) => (float[m, 8] y) { y = Concat<axis = 0>(past, x) }")
    session, cache, moves, place = isorun.InferenceSession(model), noise(0, 8), 0, None
    for step in range(2000):
        (cache,) = session.run_on_device(None, {"x": np.full((1, 8), step, np.float32), "past": cache}, donate="past")
        moves, place = moves + (address_of(cache) != place), address_of(cache)
    assert moves < 25
    np.testing.assert_array_equal(cache.numpy()[:, 0], np.arange(2000))


def test_what_was_not_donated_never_changes(device):
    session = isorun.InferenceSession(model_of(APPEND), device=device)
    start, first, second = noise(1, 2, 3, 8), noise(1, 2, 1, 8), noise(1, 2, 1, 8)
    shared, _ = session.run_on_device(None, {"key": first, "past": start}, donate=["past"])
    forks = [session.run_on_device(None, {"key": key, "past": shared})[0] for key in (first, second)]
    np.testing.assert_array_equal(shared.numpy(), np.concatenate([start, first], 2))
    for fork, key in zip(forks, (first, second), strict=True):
        np.testing.assert_array_equal(fork.numpy(), np.concatenate([start, first, key], 2))
    np.testing.assert_array_equal(session.run(None, {"key": second, "past": shared})[0], forks[1].numpy())


def test_a_cache_with_room_serves_any_reader(square):
    model = model_of("g (float[2, 1] x, float[2, n] past) => (float[2, m] y) { y = Concat<axis = 1>(past, x) }")
    x = noise(2, 1)
    (cache,) = isorun.InferenceSession(model).run_on_device(None, {"x": x, "past": x * 2}, donate=["past"])
    expected = np.concatenate([x * 2, x], 1)
    for device in "cpu", "sim":
        np.testing.assert_array_equal(
            isorun.InferenceSession(square, device=device).run(None, {"x": cache})[0], expected**2
        )
    np.testing.assert_array_equal(np.from_dlpack(cache), expected)


SCATTER = """g (float[1, 64, 16] past, float[1, 1, 16] row, int64[1] at) => (float[1, 64, 16] present) {
  present = TensorScatter(past, row, at)
}"""


def scatter_feed(past, at):
    return {"past": past, "row": np.full((1, 1, 16), at + 1, np.float32), "at": np.array([at])}


def test_a_scatter_takes_a_donated_tensor_unless_an_array_views_it():
    session = isorun.InferenceSession(model_of(SCATTER))
    (cache,) = session.run_on_device(None, scatter_feed(np.zeros((1, 64, 16), np.float32), 0))
    place = address_of(cache)
    (second,) = session.run_on_device(None, scatter_feed(cache, 1), donate=["past"])
    assert address_of(second) == place
    with pytest.raises(isorun.InvalidArgument, match=r'input "past".*donated'):
        session.run(None, scatter_feed(cache, 1))
    with pytest.raises(isorun.InvalidArgument, match="donated"):
        cache.numpy()
    view = second.numpy()
    (third,) = session.run_on_device(None, scatter_feed(second, 2), donate=["past"])
    assert view[0, :3, 0].tolist() == [1, 2, 0]
    assert third.numpy()[0, :3, 0].tolist() == [1, 2, 3]


def test_an_array_is_updated_in_place_when_it_is_its_own_buffer(device):
    session = isorun.InferenceSession(model_of(SCATTER), device=device)
    cache = aligned(np.zeros((1, 64, 16), np.float32))
    for at in range(3):
        assert session.run(None, scatter_feed(cache, at), donate=["past"], out={"present": cache})[0] is cache
    assert cache[0, :4, 0].tolist() == [1, 2, 3, 0]


def test_a_tensor_that_is_its_own_buffer_stays_usable(device):
    session = isorun.InferenceSession(model_of(SCATTER), device=device)
    (cache,) = session.run_on_device(None, scatter_feed(np.zeros((1, 64, 16), np.float32), 0))
    for at in 1, 2:
        session.run_on_device(None, scatter_feed(cache, at), donate=["past"], out={"present": cache})
    assert cache.numpy()[0, :4, 0].tolist() == [1, 2, 3, 0]


def test_a_refused_run_leaves_the_donated_tensor_and_a_failed_one_takes_it(device):
    session = isorun.InferenceSession(model_of(SCATTER), device=device)
    (cache,) = session.run_on_device(None, scatter_feed(np.zeros((1, 64, 16), np.float32), 0))
    with pytest.raises(isorun.InvalidArgument, match="row"):
        session.run(None, {"past": cache}, donate=["past"])
    assert cache.numpy()[0, 0, 0] == 1
    with pytest.raises(isorun.InvalidArgument, match="99"):
        session.run(None, scatter_feed(cache, 99), donate=["past"])
    with pytest.raises(isorun.InvalidArgument, match="donated"):
        cache.numpy()


SWAP = """g (float[16] a, float[16] b) => (float[16] x, float[16] y, float[16] z) {
  x = Identity(b)
  y = Identity(a)
  z = Sub(a, b)
}"""


@pytest.mark.parametrize("offset", [0, 1])
def test_outputs_go_into_the_buffers_given(device, offset):
    session = isorun.InferenceSession(model_of(SWAP), device=device)
    a, b, whole = noise(16), noise(16), aligned(np.zeros(64, np.float32))
    out = {"z": whole[offset : offset + 16], "x": whole[32 + offset : 48 + offset]}
    x, y, z = session.run(None, {"a": a, "b": b}, out=out)
    assert x is out["x"]
    assert z is out["z"]
    np.testing.assert_array_equal([x, y, z], [b, a, a - b])
    assert np.count_nonzero(whole) == 32


def test_donated_inputs_may_be_each_others_buffers(device):
    session = isorun.InferenceSession(model_of(SWAP), device=device)
    a, b = aligned(noise(16)), aligned(noise(16))
    expected = np.array([b, a, a - b])
    np.testing.assert_array_equal(
        session.run(None, {"a": a, "b": b}, donate=["a", "b"], out={"x": a, "y": b}), expected
    )


def test_a_buffer_that_cannot_serve_is_explained():
    session = isorun.InferenceSession(model_of(SWAP))
    whole = aligned(np.zeros(64, np.float32))
    frozen = np.zeros(16, np.float32)
    frozen.flags.writeable = False
    (remote,) = isorun.InferenceSession(model_of(SWAP), device="sim").run_on_device(["z"], {"a": frozen, "b": frozen})
    for arguments, message in [
        ({"out": {"z": whole[:16]}}, 'output "z" overlaps input "a"'),
        ({"out": {"z": whole[8:24]}, "donate": ["a"]}, "overlaps"),
        ({"out": {"x": whole[32:48], "z": whole[40:56]}}, "overlaps"),
        ({"out": {"z": np.zeros(15, np.float32)}}, r"is f32\[15\], and must be f32\[16\]"),
        ({"out": {"z": np.zeros(16)}}, "is f64"),
        ({"out": {"z": whole[32::2]}}, "contiguous and writable"),
        ({"out": {"z": frozen}}, "contiguous and writable"),
        ({"out": {"z": [0.0] * 16}}, "is a list"),
        ({"out": {"z": remote}}, "is on sim:0, and the session is on cpu"),
        ({"out": {"w": frozen}}, 'no output "w"'),
        ({"donate": ["c"]}, '"c" is donated'),
        ({"stream": 0}, "only the cuda device takes a stream"),
    ]:
        with pytest.raises(isorun.InvalidArgument, match=message):
            session.run(None, {"a": whole[:16], "b": frozen}, **arguments)
    with pytest.raises(isorun.InvalidArgument, match="aligned to 64"):
        session.run(None, {"a": whole[1:17], "b": frozen}, donate=["a"], out={"z": whole[1:17]})


GROUP_QUERY = """g (float[b, s, 64] q, float[b, s, 32] k, float[b, s, 32] v,
                    float[b, 2, n, 16] pk, float[b, 2, n, 16] pv, int32[b] lasts, int32 total)
                => (float[b, s, 64] y, float[b, 2, m, 16] ck, float[b, 2, m, 16] cv) {
  y, ck, cv = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(q, k, v, pk, pv, lasts, total)
}"""


@pytest.mark.parametrize("rows", [0, 100], ids=["growing", "shared"])
def test_group_query_attention_appends_to_samples_of_different_lengths(device, rows):
    model = model_of(GROUP_QUERY)
    session, peer = isorun.InferenceSession(model, device=device), peer_of(model)
    expected = [noise(2, 2, 0, 16)] * 2
    # A shared buffer's unused rows may hold anything.
    caches = [aligned(np.full((2, 2, rows, 16), np.nan, np.float32)) for _ in range(2)]
    for total in [58, *range(59, 70)]:
        count = 1 if total > 58 else total
        feed = {"q": noise(2, count, 64), "k": noise(2, count, 32), "v": noise(2, count, 32)}
        feed |= {"lasts": np.int32([total - 1, total - 9]), "total": np.array(total, np.int32)}
        wanted, *expected = peer.run(None, feed | {"pk": expected[0], "pv": expected[1]})
        out = {"ck": caches[0], "cv": caches[1]} if rows else None
        y, *caches = session.run_on_device(
            None, feed | {"pk": caches[0], "pv": caches[1]}, donate=["pk", "pv"], out=out
        )
        np.testing.assert_allclose(y.numpy()[:, :50], wanted[:, :50], atol=2e-5)
    for cache, wanted in zip(caches, expected, strict=True):
        np.testing.assert_array_equal(np.asarray(cache)[0, :, :69], wanted[0])
        np.testing.assert_array_equal(np.asarray(cache)[1, :, :61], wanted[1, :, :61])


STACKED = """g (float[1, s, 16] x, float[16, 48] w, float[48] bias, float[2, 1, 2, n, 8] past, int32[1] used)
              => (float[1, s, 16] y, float[2, 1, 2, m, 8] present) {{
  y, present = com.microsoft.Attention<num_heads = 2, unidirectional = 1{}>(x, w, bias, , past{})
}}"""
APART = """g (float[1, s, 16] x, float[16, 48] w, float[48] bias, float[1, 2, n, 8] past, int32[1] used)
            => (float[1, s, 16] y, float[1, 2, m, 8] present) {{
  y, present, unused = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(x, x, x, , , , past, past{})
}}"""


@pytest.mark.parametrize(
    ("growing", "shared", "outer"),
    [
        (STACKED.format("", ""), STACKED.format(", past_present_share_buffer = 1", ", , used"), (2, 1, 2)),
        (APART.format(""), APART.format(", used"), (1, 2)),
    ],
    ids=["Attention", "MultiHeadAttention"],
)
def test_a_shared_buffer_gives_what_a_growing_cache_does(device, growing, shared, outer):
    session, peer = isorun.InferenceSession(model_of(shared), device=device), peer_of(model_of(growing))
    expected, cache = noise(*outer, 1, 8), aligned(np.full((*outer, 8, 8), np.nan, np.float32))
    cache[..., :1, :] = expected
    feed = {"w": noise(16, 48) / 4, "bias": noise(48)}
    for count in 3, 1, 1, 2:
        feed |= {"x": noise(1, count, 16), "used": np.int32([expected.shape[-2]])}
        wanted, expected = peer.run(None, feed | {"past": expected})
        y, _ = session.run(None, feed | {"past": cache}, donate=["past"], out={"present": cache})
        np.testing.assert_allclose(y, wanted, atol=2e-5)
    np.testing.assert_allclose(cache, expected, atol=2e-5)
    with pytest.raises(isorun.InvalidArgument, match="a cache of 8 rows cannot hold 7 past and 2 new"):
        session.run(None, feed | {"past": cache, "used": np.int32([7])})


@pytest.mark.parametrize("axis", [0, 1])
def test_a_loop_appends_to_a_sequence_and_to_its_rows(device, axis):
    model = model_of(f"""g (float[3, 5] x, int64 n) => (float[a, b] y, float[c, 3, 5] rows) {{
      empty = SequenceEmpty()
      yes = Constant<value = bool {{1}}>()
      list, rows = Loop(, yes, empty) <body = l (int64 i, bool c, seq(float) so_far)
          => (bool d, seq(float) next, float[3, 5] row) {{
        d = Less(i, n)
        step = Cast<to = 1>(i)
        row = Add(x, step)
        next = SequenceInsert(so_far, row)
      }}>
      y = ConcatFromSequence<axis = {axis}>(list)
    }}""")
    x = noise(3, 5)
    for count in 1, 40:
        y, rows = isorun.InferenceSession(model, device=device).run(None, {"x": x, "n": np.array(count - 1)})
        expected = [x + np.float32(i) for i in range(count)]
        np.testing.assert_array_equal(rows, expected)
        np.testing.assert_array_equal(y, np.concatenate(expected, axis))
