"""Fourier transforms, determinants and random numbers, against NumPy."""

import numpy as np
import pytest
from operator_cases import Setting, case, each_form, f, i, model_of, weights

CASES = [
    case("windowed", "STFT", f(2, 50, 1), Setting(7), weights(12)),
    case("symmetric", "BlackmanWindow", Setting(9), periodic=0),
    case("speech", "MelWeightMatrix", *map(Setting, (20, 256, 16000)), *[Setting(hz, np.float32) for hz in (30, 7000)]),
    case("ignored", "SoftmaxCrossEntropyLoss", f(3, 4, 5), i(0, 4, 3, 5), abs(f(4)), outputs=2, ignore_index=1),
]


@each_form(CASES)
def test_operator_agrees_with_onnxruntime(isorun, node, form):
    isorun.agrees_with_onnxruntime(*model_of(node, form))


def parts(z):
    return np.stack([z.real, z.imag], axis=-1)


@pytest.mark.parametrize("form", ["fixed", "open"])
def test_fourier_transform_takes_every_length(isorun, form):
    # No pass, small factors, a last factor of 17, and a prime that needs the convolution.
    for length in (1, 120, 34, 131):
        x = f(2, length, 3, 2, dtype=np.float64)
        spectrum = np.fft.fft(x[..., 0] + 1j * x[..., 1], axis=1)
        isorun.gives(*model_of(("DFT", [x, None, Setting(1)], 21, [1], {}), form), parts(spectrum))


@pytest.mark.parametrize("length", [6, 9, 14])
def test_one_sided_transforms_cut_and_fill(isorun, length):
    x = f(2, 9, 1)
    spectrum = parts(np.fft.rfft(x[..., 0], length)).astype(np.float32)
    isorun.gives(*model_of(("DFT", [x, Setting(length)], 21, [1], {"onesided": 1}), "fixed"), spectrum)
    signal = np.pad(x, [(0, 0), (0, 9), (0, 0)])[:, :length]
    back = ("DFT", [spectrum, Setting(length)], 21, [1], {"onesided": 1, "inverse": 1})
    isorun.gives(*model_of(back, "fixed"), signal)


def test_a_frame_is_the_whole_signal_by_default(isorun):
    x = f(2, 8, 1)
    spectrum = parts(np.fft.rfft(x[:, None, :, 0])).astype(np.float32)
    isorun.gives(*model_of(("STFT", [x, Setting(4)], 21, [1], {}), "fixed"), spectrum)


def test_determinants_pivot_and_may_be_zero(isorun):
    x = f(4, 5, 5, dtype=np.float64)
    x[1], x[2, :, 1], x[3, 0, 0] = np.eye(5)[[1, 0, 2, 3, 4]], 0, 0
    isorun.gives(*model_of(("Det", [x], 21, [1], {}), "open"), np.linalg.det(x))


def test_random_numbers_are_the_threefry_cipher_of_their_offsets(isorun):
    # The cipher's published answer for a zero key and counter is 6b200159 99ba4efe.
    first = (0x6B200159 << 21 | 0x99BA4EFE >> 11) / 2**53
    model = "g () => (double[2] y) { y = RandomUniform<shape = [2], dtype = 11>() }"
    assert isorun.run(model, {}, "--seed", "0")[0][0] == first


def test_each_run_of_the_command_draws_other_numbers_unless_it_has_a_seed(isorun):
    model = """g () => (float[8] free, float[8] seeded) {
        free = RandomNormal<shape = [8]>()  seeded = RandomNormal<shape = [8], seed = 3.0>() }"""
    first, second, fixed, again, other = (
        isorun.run(model, {}, *options) for options in ([], [], ["--seed", "7"], ["--seed", "7"], ["--seed", "8"])
    )
    assert (first[0] != second[0]).all()
    assert (fixed[0] != other[0]).all()
    np.testing.assert_array_equal(fixed[0], again[0])
    np.testing.assert_array_equal(first[1], other[1])


def test_random_numbers_have_their_distributions(isorun):
    model = """g (float[20000] x, float[1,3] logits, bool training) => (u, n, coins, classes, dropped, kept) {
        u = RandomUniformLike<low = 2.0, high = 4.0>(x)
        n = RandomNormalLike<mean = 1.0, scale = 2.0>(x)
        coins = Bernoulli(x)
        classes = Multinomial<sample_size = 20000>(logits)
        ratio = Constant<value_float = 0.2>()
        dropped, kept = Dropout(x, ratio, training)
    }"""
    x = np.full(20000, 0.25, np.float32)
    inputs = {"x": x, "logits": np.float32([[0, np.log(3), -np.inf]]), "training": np.array(True)}
    u, n, coins, classes, dropped, kept = isorun.run(model, inputs)
    assert u.min() >= 2 and u.max() <= 4 and classes.max() == 1
    found = [
        u.mean(),
        u.var(),
        n.mean(),
        n.std(),
        coins.mean(),
        classes.mean(),
        kept.mean(),
        np.corrcoef(u, coins)[0, 1],
    ]
    np.testing.assert_allclose(found, [3, 1 / 3, 1, 2, 0.25, 0.75, 0.8, 0], atol=0.04)
    np.testing.assert_allclose(dropped, kept * x / 0.8, rtol=1e-6)


def test_each_trip_of_a_loop_draws_new_numbers_and_each_session_the_same(isorun):
    model = """g (int64 trips) => (float[N,2] y) {
        y = Loop<body = b (int64 trip, bool going) => (bool more, float[2] drawn) {
            more = Identity(going)
            drawn = RandomUniform<shape = [2], seed = 5.0>()
        }>(trips, "")
    }"""
    (first,) = isorun.run(model, {"trips": np.int64(3)})
    assert len(np.unique(first)) == 6
    np.testing.assert_array_equal(isorun.run(model, {"trips": np.int64(3)})[0], first)
