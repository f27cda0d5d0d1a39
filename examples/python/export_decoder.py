"""Exports a language model from Hugging Face for generate.py. Needs `pip install torch transformers onnxscript`."""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers


class Step(torch.nn.Module):  # type: ignore[misc]
    """Takes new tokens and the cache, and gives the last token's logits and the longer cache."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, past: list[Any]) -> list[Any]:
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        logits = self.model(input_ids, past_key_values=cache, logits_to_keep=1).logits
        return [logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="such as distilbert/distilgpt2")
    parser.add_argument("folder", type=Path, help="receives model.onnx and tokenizer.json")
    arguments = parser.parse_args()

    transformers.AutoTokenizer.from_pretrained(arguments.name).save_pretrained(arguments.folder)
    step = Step(transformers.AutoModelForCausalLM.from_pretrained(arguments.name, dtype=torch.float32)).eval()
    with torch.no_grad():
        _, *past = step(torch.zeros(1, 5, dtype=torch.int64), [])
    parts = [f"{layer}.{kind}" for layer in range(len(past) // 2) for kind in ("key", "value")]
    torch.onnx.export(
        step,
        (torch.zeros(1, 3, dtype=torch.int64), past),
        arguments.folder / "model.onnx",
        input_names=["input_ids", *(f"past_key_values.{part}" for part in parts)],
        output_names=["logits", *(f"present.{part}" for part in parts)],
        dynamic_shapes=({1: "length"}, [{2: "past_length"}] * len(past)),
    )


if __name__ == "__main__":
    main()
