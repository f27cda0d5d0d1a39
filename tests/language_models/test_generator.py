"""What a generator does with any model: chunks, batches, the reuse of its cache, limits and sampling."""

import numpy as np
import pytest
from tiny_decoder import TinyDecoder, softmax

import isorun

PROMPT = [3, 141, 59, 26, 53]


def rows_of(steps):
    return [[token for token in row if token is not None] for row in zip(*steps, strict=True)]


@pytest.fixture
def generator(gguf_file):
    return isorun.TextGenerator(gguf_file, context=64)


def test_one_sequence_a_batch_and_draws_on_each_device(decoder, gguf_file, device):
    generator = isorun.TextGenerator(gguf_file, device, context=48)
    tokens = list(generator.generate_tokens(PROMPT, max_tokens=12))
    assert len(tokens) == 12
    decoder.require_greedy(PROMPT, tokens)

    prompts = [PROMPT, [7], list(range(30, 72))]
    rows = rows_of(generator.generate_tokens(prompts, max_tokens=10))
    assert [len(row) for row in rows] == [10, 10, 6]
    for prompt, row in zip(prompts, rows, strict=True):
        decoder.require_greedy(prompt, row)

    settings = {"max_tokens": 8, "temperature": 1.5, "top_k": 5, "top_p": 0.95, "seed": 4}
    drawn = list(generator.generate_tokens(PROMPT, **settings))
    assert drawn == list(generator.generate_tokens(PROMPT, **settings))
    assert drawn != tokens[:8]
    logits = decoder.logits(PROMPT + drawn)[len(PROMPT) - 1 : -1]
    assert (logits[np.arange(8), drawn] > np.sort(logits)[:, -5] - 0.02).all()


def test_long_prompts_go_in_chunks(decoder, gguf_file):
    generator = isorun.TextGenerator(gguf_file, context=1200)
    prompt = np.random.default_rng(0).integers(200, size=1100).tolist()
    decoder.require_greedy(prompt, list(generator.generate_tokens(np.array(prompt), max_tokens=4)), 1e-4)
    prompts = [prompt[:700], prompt[:3], prompt[300:]]
    for one, row in zip(prompts, rows_of(generator.generate_tokens(prompts, max_tokens=4)), strict=True):
        decoder.require_greedy(one, row, 1e-4)


def test_a_conversation_reuses_its_cache(decoder, generator):
    answer = list(generator.generate_tokens(PROMPT, max_tokens=6))
    assert generator.reused_tokens == 0
    # The last token of an answer has been chosen, and has not been through the model.
    for prompt, reused in ([*PROMPT, *answer, 9, 8], 10), ([*PROMPT[:3], 0, 1], 3), (PROMPT[:3], 2), ([1, 2], 0):
        decoder.require_greedy(prompt, list(generator.generate_tokens(prompt, max_tokens=5)), 1e-4)
        assert generator.reused_tokens == reused


def test_padding_never_overwrites_a_cache_that_is_nearly_full(decoder, generator):
    long = list(range(62))
    list(generator.generate_tokens([long, [1]], max_tokens=30))
    prompts = [long, list(range(100, 140))]
    for prompt, row in zip(prompts, rows_of(generator.generate_tokens(prompts, max_tokens=5)), strict=True):
        decoder.require_greedy(prompt, row, 1e-4)
    assert generator.reused_tokens == 61


def test_a_generation_may_be_left_unfinished(decoder, gguf_file, device):
    generator = isorun.TextGenerator(gguf_file, device, context=48)
    first = generator.generate_tokens(PROMPT)
    prompt = [*PROMPT, next(first), next(first), 77]
    decoder.require_greedy(prompt, list(generator.generate_tokens(prompt, max_tokens=4)))
    with pytest.raises(isorun.InvalidArgument, match="a later call has ended this generation"):
        next(first)


def test_what_ends_a_sequence(generator, tmp_path):
    tokens = list(generator.generate_tokens(PROMPT, max_tokens=None))
    assert len(tokens) == 64 - len(PROMPT)
    assert list(generator.generate_tokens(PROMPT, max_tokens=0)) == []
    stop = tokens[4]
    before = tokens[: tokens.index(stop)]
    assert list(generator.generate_tokens(PROMPT, stop_tokens=[stop])) == before
    assert rows_of(generator.generate_tokens([PROMPT, [*PROMPT, *before]], stop_tokens={stop})) == [before, []]

    stopping = isorun.TextGenerator(TinyDecoder(stop_token=stop).write_gguf(tmp_path / "model.gguf"), context=64)
    assert list(stopping.generate_tokens(PROMPT)) == before
    assert list(stopping.generate_tokens(PROMPT, stop_tokens=())) == tokens


@pytest.mark.parametrize(
    "temperature, top_k, top_p", [(1, 0, 1), (0.3, 0, 1), (1, 7, 1), (0.5, 0, 0.6), (2, 20, 0.5), (1, 0, 1e-6)]
)
def test_draws_follow_the_models_probabilities(temperature, top_k, top_p, decoder, generator):
    logits = decoder.logits([5])[0]
    order = np.argsort(-logits)[: top_k or None]
    chances = softmax(logits[order] / temperature)
    order = order[np.cumsum(chances) - chances < top_p]
    expected = 4000 * softmax(logits[order] / temperature)

    (tokens,) = generator.generate_tokens(
        [[5]] * 4000, max_tokens=1, temperature=temperature, top_k=top_k, top_p=top_p, seed=0
    )
    counts = np.bincount(tokens, minlength=200)[order]
    assert counts.sum() == 4000
    # Pearson's statistic over the tokens that are expected often enough, within five deviations of its mean.
    often = expected > 5
    assert ((counts - expected) ** 2 / expected)[often].sum() < often.sum() + 5 * (2 * often.sum()) ** 0.5


def test_seeds(gguf_file):
    def answers(seed):
        generator = isorun.TextGenerator(gguf_file, seed=seed)
        return [list(generator.generate_tokens(PROMPT, max_tokens=8, temperature=1)) for _ in range(2)]

    first, second = answers(1)
    assert first != second
    assert answers(1) == [first, second]
    assert answers(None) != answers(None)
    batch = isorun.TextGenerator(gguf_file).generate_tokens([PROMPT, PROMPT], max_tokens=8, temperature=1, seed=1)
    assert (rows := rows_of(batch))[0] == first != rows[1]


@pytest.mark.parametrize(
    "prompt, settings, message",
    [
        (list(range(64)), {}, "64 tokens, which leave no room in a context of 64; shorten it"),
        ([], {}, "at least one token"),
        ([1, 200], {}, "token 200, and the model's are 0 to 199"),
        ([-1], {}, "a token is -1"),
        ([1.5], {}, "must be an integer"),
        ("words", {}, "give text to `generate`"),
        ([1], {"temperature": -1}, "temperature is -1"),
        ([1], {"temperature": float("nan")}, "temperature is nan"),
        ([1], {"top_p": 0}, "top_p is 0"),
        ([1], {"top_k": -2}, "top_k is -2"),
        ([1], {"max_tokens": -1}, "max_tokens is -1"),
    ],
)
def test_a_bad_request_is_refused_at_once_and_changes_nothing(prompt, settings, message, decoder, generator):
    running = generator.generate_tokens(PROMPT, max_tokens=3)
    with pytest.raises(isorun.InvalidArgument, match=message):
        generator.generate_tokens(prompt, **settings)
    decoder.require_greedy(PROMPT, list(running))


def test_contexts(gguf_file):
    assert isorun.TextGenerator(gguf_file).context == 128
    with pytest.raises(isorun.InvalidArgument, match="context is 1, and for this model must be from 2"):
        isorun.TextGenerator(gguf_file, context=1)
    generator = isorun.TextGenerator(gguf_file, context=2**20)
    with pytest.raises(isorun.DeviceError, match="use a shorter context or fewer sequences"):
        generator.generate_tokens([[1]] * 2**15)
    assert len(list(generator.generate_tokens([1], max_tokens=2))) == 2


def test_a_compiled_module_generates(decoder, gguf_file, tmp_path):
    isorun.compile(gguf_file, dims={"context": 32}).save(path := tmp_path / "model.isorun")
    generator = isorun.TextGenerator(path)
    assert generator.context == 32
    decoder.require_greedy(PROMPT, list(generator.generate_tokens(PROMPT)), 1e-4)
    with pytest.raises(isorun.InvalidArgument, match="compiled for a context of 32"):
        isorun.TextGenerator(path, context=33)


def test_a_progress_bar_is_drawn_and_wiped(gguf_file, capsys):
    isorun.TextGenerator(gguf_file)
    assert capsys.readouterr().err == ""
    isorun.TextGenerator(gguf_file, progress=True)
    *_, last, wiped = filter(None, capsys.readouterr().err.split("\r"))
    assert last.startswith("loading weights") and last.endswith("100%")
    assert wiped.isspace()
