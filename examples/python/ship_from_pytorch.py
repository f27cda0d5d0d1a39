"""Takes a trained sentiment classifier from the Hugging Face hub to a module that isorun-rt runs with no Python.

    python examples/python/ship_from_pytorch.py build/sentiment "A small runtime is a joy to ship."

Needs torch and transformers. It prints the command that runs the module on the sentence.
"""

import argparse
import shlex
from pathlib import Path

import numpy as np
import torch
import transformers

import isorun


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sentence")
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    parser.add_argument("--targets", default="cpu", help='a list with commas, such as "cpu,cuda:sm_90,vulkan"')
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(options.model).eval()

    def encode(sentences: list[str]) -> dict[str, torch.Tensor]:
        encoded = tokenizer(sentences, padding=True, truncation=True, return_tensors="pt")
        return {name: encoded[name] for name in ("input_ids", "attention_mask")}

    # PyTorch fixes a size of 1, so the example has two sentences.
    example = encode(["A short sentence.", "And one that is somewhat longer than the first."])
    sizes = {name: {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC} for name in example}
    model = isorun.from_torch(classifier, kwargs=example, dynamic_shapes=sizes)

    options.folder.mkdir(parents=True, exist_ok=True)
    module, inputs = options.folder / "model.isorun", options.folder / "inputs.npz"
    isorun.compile(model, options.targets.split(",")).save(module)
    tokens = encode([options.sentence])
    np.savez(inputs, **{name: tensor.numpy() for name, tensor in tokens.items()})

    with torch.no_grad():
        logits = classifier(**tokens).logits[0].tolist()
    print("PyTorch:", ", ".join(f"{classifier.config.id2label[k]} {logit:.4f}" for k, logit in enumerate(logits)))
    print(shlex.join(["isorun-rt", "run", str(module), "-i", str(inputs)]))


if __name__ == "__main__":
    main()
