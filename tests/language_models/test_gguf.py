"""GGUF files, beside NumPy on the weights that the `gguf` package takes out of them."""

import struct

import gguf
import numpy as np
import pytest
from tiny_decoder import TinyDecoder, relative_error

import isorun

TOKENS = [3, 141, 59, 26, 53, 58, 97, 93, 23, 84, 62, 64, 33, 83, 27, 95, 2, 88, 41, 97]
BLOCK_FORMATS = [
    "Q4_0",
    "Q4_1",
    "Q5_0",
    "Q5_1",
    "Q8_0",
    "Q2_K",
    "Q3_K",
    "Q4_K",
    "Q5_K",
    "Q6_K",
    "IQ4_NL",
    "IQ4_XS",
    "MXFP4",
]
# What rounding the activations costs: nothing, to f16, and on a CPU to 8 bits.
EXACT, HALF, BYTES = 1e-5, 3e-3, 4e-2


def logits_of(model, device="cpu"):
    session = isorun.InferenceSession(model, device=device, dims={"batch": 1})
    return session.run(None, {"input_ids": [TOKENS]})[0][0]


def wide_decoder(**sizes):
    return TinyDecoder(layers=1, width=256, inner=256, **sizes)


def test_logits_at_every_position(decoder, gguf_file, device):
    assert relative_error(logits_of(gguf_file, device), decoder.logits(TOKENS)) < EXACT


def check_format(kind, device, folder):
    decoder = wide_decoder()
    model = decoder.write_gguf(folder / "model.gguf", lambda name: kind)
    is_in_bytes = kind in BLOCK_FORMATS and device == "cpu"
    assert relative_error(logits_of(model, device), decoder.logits(TOKENS)) < (BYTES if is_in_bytes else HALF)
    tokens = list(isorun.TextGenerator(model, device).generate_tokens(TOKENS, max_tokens=4))
    decoder.require_greedy(TOKENS, tokens, 0.2 if is_in_bytes else 0.02)


@pytest.mark.parametrize("kind", ["F16", "BF16", *BLOCK_FORMATS])
def test_each_format_on_a_cpu(kind, tmp_path):
    check_format(kind, "cpu", tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("kind", ["F16", "BF16", *BLOCK_FORMATS])
def test_each_format_on_each_device(kind, device, tmp_path):
    check_format(kind, device, tmp_path)


def test_formats_may_differ_within_a_layer(device, tmp_path):
    decoder = wide_decoder()
    model = decoder.write_gguf(tmp_path / "model.gguf", lambda name: "Q6_K" if name.endswith(("_v", "_up")) else "Q4_K")
    tokens = list(isorun.TextGenerator(model, device).generate_tokens(TOKENS, max_tokens=4))
    decoder.require_greedy(TOKENS, tokens, 0.2 if device == "cpu" else 0.02)


@pytest.mark.parametrize("kind, limit", [("F32", EXACT), ("Q4_0", BYTES)])
def test_experts(kind, limit, tmp_path):
    decoder = TinyDecoder(layers=1, experts=5)
    model = decoder.write_gguf(tmp_path / "model.gguf", lambda name: kind if "exps" in name else "F32")
    assert relative_error(logits_of(model), decoder.logits(TOKENS)) < limit


def test_a_split_file_is_read_from_its_first_part(decoder, tmp_path):
    decoder.write_gguf(tmp_path / "model.gguf", split_max_tensors=8)
    first, second, third = sorted(tmp_path.glob("model-*-of-00003.gguf"))
    assert relative_error(logits_of(first), decoder.logits(TOKENS)) < EXACT
    with pytest.raises(isorun.InvalidArgument, match="give the first"):
        logits_of(second)
    third.unlink()
    with pytest.raises(isorun.InvalidArgument, match=r"00003-of-00003\.gguf: cannot open"):
        logits_of(first)


def test_a_cached_module_takes_the_weights_of_the_file_at_hand(gguf_file, tmp_path):
    logits_of(gguf_file)
    other = TinyDecoder()
    other.weights["blk.1.attn_k"] *= -1
    assert relative_error(logits_of(other.write_gguf(tmp_path / "other.gguf")), other.logits(TOKENS)) < EXACT


def test_a_file_that_is_cut_anywhere_is_refused(gguf_file, tmp_path):
    contents = gguf_file.read_bytes()
    for length in [*range(4, 2000, 37), len(contents) // 2, len(contents) - 1]:
        (path := tmp_path / f"{length}.gguf").write_bytes(contents[:length])
        with pytest.raises(isorun.InvalidArgument, match=rf"{length}\.gguf: .*truncated.*download it again"):
            isorun.TextGenerator(path)


def after_name(name, offset, value):
    """Overwrites the bytes that lie `offset` after a name in the header."""

    def change(contents):
        start = contents.index(name.encode()) + len(name) + offset
        return contents[:start] + value + contents[start + len(value) :]

    return change


@pytest.mark.parametrize(
    "change, message",
    [
        (after_name("GGUF", 0, struct.pack("<I", 9)), "GGUF version 9"),
        (after_name("GGUF", 0, struct.pack(">I", 3)), "big-endian"),
        (after_name("GGUF", 4, struct.pack("<Q", 2**60)), "lists 1152921504606846976 tensors"),
        (after_name("general.architecture", 12, b"mamba"), '"mamba" is not supported; these are: llama'),
        (after_name("block_count", 4, struct.pack("<I", 2**31 - 1)), "too few for 2147483647 layers"),
        (after_name("block_count", 4, struct.pack("<I", 3)), 'lacks the weight "blk.2.attn_norm.weight"'),
        (after_name("block_count", 4, struct.pack("<I", 1)), '"blk.1.attn_k.weight" has no place'),
        (after_name("head_count", 4, struct.pack("<I", 0)), 'head_count" must not be 0'),
        (
            after_name("head_count_kv", 4, struct.pack("<I", 1)),
            r"has the shape \[32,64\], and the model's settings need \[16,64\]",
        ),
        (after_name("token_embd.weight", 4, struct.pack("<q", -1)), "impossible shape"),
        (after_name("token_embd.weight", 20, struct.pack("<I", 16)), '"iq2_xxs" is not supported; these are: .*q4_k'),
        (after_name("token_embd.weight", 20, struct.pack("<I", 12)), "not whole blocks of q4_k"),
        (after_name("token_embd.weight", 24, struct.pack("<Q", 2**64 - 32)), "ends before tensor"),
        (after_name("output_norm.weight", 16, struct.pack("<Q", 0)), "overlaps"),
    ],
)
def test_a_lying_file_is_refused(change, message, gguf_file, tmp_path):
    (path := tmp_path / "bad.gguf").write_bytes(change(gguf_file.read_bytes()))
    with pytest.raises(isorun.InvalidArgument, match=rf"bad\.gguf: .*{message}"):
        isorun.TextGenerator(path)


def test_a_model_larger_than_the_device_is_refused_before_it_is_read(decoder, tmp_path):
    def add_huge_tensor(writer):
        writer.add_tensor("huge", np.zeros((1, 1), np.float32))

    path = decoder.write_gguf(tmp_path / "huge.gguf", change=add_huge_tensor)
    start = gguf.GGUFReader(path).tensors[-1].data_offset
    path.write_bytes(after_name("huge", 4, struct.pack("<qq", 2**20, 2**21))(path.read_bytes()))
    # The file is sparse, and takes no room.
    with path.open("r+b") as file:
        file.truncate(start + 2**43)
    try:
        with pytest.raises(isorun.DeviceError, match=r"weights take .*, and the device has .*fewer bits"):
            isorun.TextGenerator(path)
    finally:
        path.unlink()


@pytest.mark.long
def test_a_sentencepiece_vocabulary_starts_texts_and_keeps_their_spaces(tmp_path):
    pytest.importorskip("transformers")
    pieces = ["<unk>", "<s>", "</s>", "▁", "a", "b", "▁a", "▁b", "▁ab"]

    def add_vocabulary(writer):
        writer.add_tokenizer_model("llama")
        writer.add_token_list(pieces)
        writer.add_token_scores([-float(number) for number in range(len(pieces))])
        writer.add_token_types([2, 3, 3] + [1] * 6)
        writer.add_bos_token_id(1)
        writer.add_eos_token_id(2)
        writer.add_chat_template("{{ bos_token }}{% for message in messages %}{{ message.content }}{% endfor %}")

    # The name of a file does not count.
    generator = isorun.TextGenerator(
        TinyDecoder(vocabulary=len(pieces)).write_gguf(tmp_path / "blob", change=add_vocabulary)
    )
    assert generator.tokenizer.encode("ab b") == [1, 8, 7]
    settings = {"max_tokens": 30, "temperature": 5, "seed": 0, "stop_tokens": ()}
    tokens = list(generator.generate_tokens([1, 8, 7], **settings))
    expected = "".join(pieces[token] for token in tokens if token > 2).replace("▁", " ")
    assert "".join(generator.generate("ab b", **settings)) == expected
    assert "".join(generator.generate([{"role": "user", "content": "a"}], max_tokens=1)) in ("", "a", "b", "ab")
    assert generator.reused_tokens == 1
