"""ONNX decoders get the entry point that checkpoints have. test_exported.py has the real exporters' files."""

import json
import re
import subprocess

import onnx
import pytest
from folders import COMMAND
from onnx_decoders import POSITIONS, write_onnx

import isorun

PROMPT = [3, 141, 59, 26, 53]


def require_batch(decoder, generator, prompts, count):
    rows = zip(*generator.generate_tokens(prompts, max_tokens=count), strict=True)
    for prompt, row in zip(prompts, rows, strict=True):
        assert len(row) == count
        decoder.require_greedy(prompt, list(row), 1e-4)


@pytest.mark.parametrize("form", ["grouped", "plain"])
def test_a_conversation_and_a_batch(form, decoder, device, tmp_path):
    generator = isorun.TextGenerator(write_onnx(decoder, tmp_path / "model.onnx", form), device, context=64)
    answer = list(generator.generate_tokens(PROMPT, max_tokens=6))
    decoder.require_greedy(PROMPT, answer, 1e-4)
    for prompt, reused in ([*PROMPT, *answer, 9, 8], 10), ([*PROMPT[:3], 0, 1], 3), ([1], 0):
        decoder.require_greedy(prompt, list(generator.generate_tokens(prompt, max_tokens=4)), 1e-4)
        assert generator.reused_tokens == reused
    require_batch(decoder, generator, [PROMPT, [7], list(range(30, 50))], 4)


@pytest.mark.parametrize("form", ["grouped", "plain"])
def test_long_prompts_go_in_chunks(form, decoder, tmp_path):
    generator = isorun.TextGenerator(write_onnx(decoder, tmp_path / "model.onnx", form), context=POSITIONS)
    long = [number * 7 % 200 for number in range(600)]
    require_batch(decoder, generator, [long], 3)
    require_batch(decoder, generator, [long[:300], long, PROMPT], 3)


def test_a_model_that_counts_its_own_positions_takes_prompts_of_one_length(decoder, tmp_path):
    generator = isorun.TextGenerator(write_onnx(decoder, tmp_path / "model.onnx", "positionless"), context=64)
    require_batch(decoder, generator, [PROMPT, PROMPT[::-1]], 4)
    with pytest.raises(isorun.InvalidArgument, match="must have one length"):
        generator.generate_tokens([PROMPT, [1]])


def test_the_rotary_table_limits_the_context(decoder, tmp_path):
    model = write_onnx(decoder, tmp_path / "model.onnx", "grouped")
    assert isorun.TextGenerator(model).context == POSITIONS
    with pytest.raises(isorun.InvalidArgument, match=f"from 2 to {POSITIONS}"):
        isorun.TextGenerator(model, context=POSITIONS + 1)


def test_the_exporters_settings_give_what_the_graph_leaves_open(decoder, tmp_path):
    model = write_onnx(decoder, tmp_path / "model.onnx", "grouped", head_size="kv_cache_dim")
    with pytest.raises(isorun.InvalidArgument, match="keep the exporter's JSON files beside the model"):
        isorun.TextGenerator(model)
    settings = {"context_length": 40, "decoder": {"head_size": decoder.head}}
    (tmp_path / "genai_config.json").write_text(json.dumps({"model": settings}))
    tokens = list(isorun.TextGenerator(tmp_path).generate_tokens(PROMPT))
    assert len(tokens) == 40 - len(PROMPT)
    (tmp_path / "genai_config.json").write_text(json.dumps({"model": settings | {"eos_token_id": tokens[2]}}))
    assert list(isorun.TextGenerator(tmp_path).generate_tokens(PROMPT)) == tokens[: tokens.index(tokens[2])]


def test_a_step_reads_nothing_back_and_only_the_last_token_gets_logits(decoder, tmp_path):
    model = write_onnx(decoder, tmp_path / "model.onnx", "grouped")
    subprocess.run(
        [COMMAND, "compile", model, "--entry", "generate", "-o", tmp_path / "model.isorun", "--dump-ir", tmp_path],
        check=True,
    )
    assert not re.search(r": (read|grow) ", next(tmp_path.glob("*host.txt")).read_text())
    products = re.findall(
        rf"f32\[\w+,(\w+),{decoder.vocabulary}\] = contract", next(tmp_path.glob("*tensor.txt")).read_text()
    )
    assert set(products) == {"1"}
    decoder.require_greedy(
        PROMPT, list(isorun.TextGenerator(tmp_path / "model.isorun").generate_tokens(PROMPT, max_tokens=3))
    )


def test_what_is_no_decoder_is_refused(decoder, tmp_path):
    model = onnx.load(path := write_onnx(decoder, tmp_path / "model.onnx", "plain"))
    with pytest.raises(isorun.InvalidArgument, match="--entry generate"):
        isorun.TextGenerator(isorun.compile(model))
    model.graph.input.append(onnx.helper.make_tensor_value_info("pixels", onnx.TensorProto.FLOAT, [3]))
    onnx.save(model, path)
    with pytest.raises(isorun.InvalidArgument, match=r'nothing gives its input "pixels".*export it'):
        isorun.TextGenerator(path)
