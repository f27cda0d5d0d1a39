"""ImageDecoder, against Pillow."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

MODEL = "g (uint8[N] x) => (uint8[H,W,C] y) { y = ImageDecoder(x) }"
FORMATS = ["BMP", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP"]


def encoded(kind, mode="RGB", **options):
    pixels = np.random.default_rng(1).integers(0, 256, (13, 21, 4), np.uint8)
    image = Image.fromarray(pixels)
    file = io.BytesIO()
    (image if mode == "RGBA" else image.convert("RGB").convert(mode)).save(file, kind, **options)
    return file.getvalue()


def decoded(isorun, file, model=MODEL):
    return isorun.run(model, {"x": np.frombuffer(file, np.uint8)})[0]


def by_pillow(file, mode="RGB"):
    return np.array(Image.open(io.BytesIO(file)).convert(mode))


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[(kind, mode, {}) for kind in FORMATS for mode in ("RGB", "L")],
        *[(kind, "RGBA", {}) for kind in ("BMP", "JPEG2000", "PNG", "TIFF", "WEBP")],
        *[(kind, "1", {}) for kind in ("BMP", "PNG", "PPM", "TIFF")],
        *[(kind, "P", {}) for kind in ("BMP", "PNG", "TIFF")],
        ("JPEG", "CMYK", {}),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG2000", "RGB", {"no_jp2": True}),
        ("TIFF", "RGB", {"compression": "tiff_lzw"}),
        ("WEBP", "RGB", {"lossless": True}),
    ],
)
def test_every_kind_of_pixel_becomes_rgb(isorun, kind, mode, options):
    file = encoded(kind, mode, **options)
    np.testing.assert_array_equal(decoded(isorun, file), by_pillow(file), strict=True)


@pytest.mark.parametrize(
    "file",
    [b"P1 # bits\n3 2\n101\n0 1 0", b"P2 2 1 15 3 15 ", b"P3\n1 2\n255\n1 2 3\n4 5 6\n", b"P6 1 1 1000 \1\2\3\4\0\6"],
)
def test_netpbm_files_may_be_plain_or_deep(isorun, file):
    np.testing.assert_array_equal(decoded(isorun, file), by_pillow(file), strict=True)


def test_bitmaps_may_be_run_length_encoded(isorun):
    palette = bytes([0, 0, 0, 0, 3, 2, 1, 0, 6, 5, 4, 0])
    runs = bytes([4, 1, 0, 0, 0, 3, 2, 0, 1, 0, 1, 2, 0, 1])
    header = struct.pack("<2sI4xIIiiHHII8xI4x", b"BM", 80, 66, 40, 4, 2, 1, 8, 1, len(runs), 3)
    one, two = [1, 2, 3], [4, 5, 6]
    assert decoded(isorun, header + palette + runs).tolist() == [[two, [0, 0, 0], one, two], [one] * 4]


def test_other_pixel_formats(isorun):
    file = encoded("PNG")
    bgr, gray = (MODEL.replace("(x)", f'<pixel_format = "{name}">(x)') for name in ("BGR", "Grayscale"))
    np.testing.assert_array_equal(decoded(isorun, file, bgr), by_pillow(file)[..., ::-1], strict=True)
    np.testing.assert_array_equal(decoded(isorun, file, gray), by_pillow(file, "L")[..., None], strict=True)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_truncated_file_gives_an_empty_image(isorun, kind):
    file = encoded(kind)
    for size in (0, 12, len(file) * 9 // 10):
        assert decoded(isorun, file[:size]).shape == (0, 0, 3)


def test_a_small_file_cannot_ask_for_all_memory(isorun):
    file = bytearray(encoded("BMP"))
    struct.pack_into("<ii", file, 18, 2**31 - 1, -(2**31))
    assert decoded(isorun, file).shape == (0, 0, 3)
