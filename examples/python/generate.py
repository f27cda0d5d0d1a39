"""Continues a text greedily, token by token, with the key-value cache kept on the device.

The model is an f32 decoder with Optimum's names: `past_key_values.*` inputs, and `present.*` outputs.
export_decoder.py makes one.
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import isorun


def generate(session: isorun.InferenceSession, prompt: list[int]) -> Iterator[int]:
    shapes = {port.name: port.shape for port in session.get_inputs()}
    cache: dict[str, Any] = {
        name: np.zeros(np.array([1, shape[1], 0, shape[3]]), np.float32)
        for name, shape in shapes.items()
        if name.startswith("past_key_values")
    }
    outputs = ["logits", *(name.replace("past_key_values", "present") for name in cache)]
    tokens, start = prompt, 0
    while True:
        end = start + len(tokens)
        step = {"input_ids": [tokens], "attention_mask": [[1] * end], "position_ids": [list(range(start, end))]}
        feed = {name: value for name, value in step.items() if name in shapes}
        logits, *presents = session.run_on_device(outputs, feed | cache, donate=cache)
        cache = dict(zip(cache, presents, strict=True))
        tokens, start = [int(logits.numpy()[0, -1].argmax())], end
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the decoder, as ONNX or a .isorun module")
    parser.add_argument("tokenizer", help="its tokenizer.json")
    parser.add_argument("prompt")
    parser.add_argument("-n", "--tokens", type=int, default=32)
    parser.add_argument("-d", "--device", default="cpu")
    arguments = parser.parse_args()

    tokenizer: Any = Tokenizer.from_file(arguments.tokenizer)
    # tokenizers 1.0 has this extra step. transformers, which the export needs, installs an older release.
    if hasattr(tokenizer, "compile"):
        tokenizer = tokenizer.compile()
    session = isorun.InferenceSession(arguments.model, device=arguments.device)
    prompt = tokenizer.encode(arguments.prompt).ids
    print(tokenizer.decode([*prompt, *islice(generate(session, prompt), arguments.tokens)]))


if __name__ == "__main__":
    main()
