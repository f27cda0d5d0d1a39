"""A session remembers what it has wrapped. Each call must still see what it is given now."""

import gc
import pickle
import types
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import isorun


@pytest.fixture
def difference(parse, device):
    model = parse("g (float[n, m] a, float[n, m] b) => (float[n, m] y) { y = Sub(a, b) }")
    return isorun.InferenceSession(model, device=device)


def assert_subtracts(session, feed):
    assert_array_equal(session.run(None, feed)[0], np.asarray(feed["a"]) - np.asarray(feed["b"]), strict=True)


def test_the_same_memory_with_other_elements_shapes_and_roles(difference):
    first, second = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    assert_subtracts(difference, {"a": first, "b": second})
    first *= 5
    assert_subtracts(difference, {"a": first, "b": second})
    assert_subtracts(difference, {"b": first, "a": second})
    assert_subtracts(difference, {"a": first.reshape(4, 3), "b": second.reshape(4, 3)})
    assert_subtracts(difference, {"a": first.T, "b": second.T})
    assert_subtracts(difference, {"a": first[:2], "b": second[:2]})
    with pytest.raises(isorun.InvalidArgument, match="i32"):
        difference.run(None, {"a": first[:2].view(np.int32), "b": second[:2]})
    with pytest.raises(isorun.InvalidArgument, match='"b"'):
        difference.run(None, {"a": first[:2]})
    assert_subtracts(difference, {"a": first[:2], "b": second[:2]})


def test_tensors_swap_their_names(difference):
    ones = np.ones((2, 2), np.float32)
    first, second = (isorun.OrtValue.ortvalue_from_numpy(ones * k) for k in (1, 3))
    assert_subtracts(difference, {"a": first, "b": second})
    assert_subtracts(difference, {"b": first, "a": second})


def test_any_mapping_and_any_spelling_of_a_type_will_do(difference):
    a = pickle.loads(pickle.dumps(np.ones((2, 2), np.float32)))
    assert_subtracts(difference, types.MappingProxyType({"a": a, "b": (3 * a).astype(">f4")}))


def test_a_donated_array_can_be_given_again(difference):
    a, b = np.ones((2, 2), np.float32), np.zeros((2, 2), np.float32)
    for donated in [], ["a"], ["a"], []:
        a[:] = 7
        assert (difference.run(None, {"a": a, "b": b}, donate=donated)[0] == 7).all()


def test_a_tensor_that_was_read_is_refused_once_it_has_been_donated(difference):
    ones = np.ones((2, 2), np.float32)
    feed = {"a": pickle.loads(pickle.dumps(difference.run_on_device(None, {"a": 3 * ones, "b": ones})[0])), "b": ones}
    assert_subtracts(difference, feed)
    difference.clone().run(None, feed, donate=["a"])
    with pytest.raises(isorun.InvalidArgument, match="has been donated"):
        difference.run(None, feed)


def test_a_binding_follows_what_is_bound_now(difference):
    a, b, y = (np.full((4, 4), value, np.float32) for value in (5, 2, 0))
    binding = difference.io_binding()
    binding.bind_cpu_input("a", a)
    binding.bind_cpu_input("b", b)
    binding.bind_ortvalue_output("y", isorun.OrtValue.ortvalue_from_numpy(y))

    def run():
        difference.run_with_iobinding(binding)
        return set(binding.copy_outputs_to_cpu()[0].flat)

    assert run() == {3}
    a[:] = 6
    assert run() == {4}
    binding.bind_cpu_input("b", y)
    assert [run(), run()] == [{2}, {4}]
    binding.bind_output("y")
    assert [run(), run()] == [{2}, {2}]
    binding.clear_binding_inputs()
    with pytest.raises(isorun.InvalidArgument, match='"a"'):
        run()


def test_nothing_of_a_call_is_kept(parse):
    session = isorun.InferenceSession(parse("g (float[n] x) => (float[n] y) { y = Neg(x) }"))
    x, out = np.ones(4, np.float32), np.ones(4, np.float32)
    session.run(None, {"x": x}, out={"y": out})
    watched = [weakref.ref(x), weakref.ref(out), weakref.ref(session._ports)]
    del x, out
    assert [reference() is None for reference in watched] == [True, True, False]
    del session
    gc.collect()
    assert watched[2]() is None


def test_strings_are_read_anew(parse):
    session = isorun.InferenceSession(parse("g (string[n] x) => (string[n] y) { y = StringConcat(x, x) }"))
    words = np.array(["a", "b", "c"], object)
    for word in "é", b"bytes", "":
        words[1] = word
        text = word.decode() if isinstance(word, bytes) else word
        assert session.run(None, {"x": words})[0].tolist() == ["aa", 2 * text, "cc"]
    assert session.run(None, {"x": words[::-2]})[0].tolist() == ["cc", "aa"]
    words[1] = None
    with pytest.raises(isorun.InvalidArgument, match="holds a NoneType"):
        session.run(None, {"x": words})
