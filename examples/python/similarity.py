"""Ranks sentences by how close they are in meaning to the first. Downloads a 90 MB model from Hugging Face."""

import argparse

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import isorun

REPOSITORY = "Xenova/all-MiniLM-L6-v2"


def embed(session: isorun.InferenceSession, ids: list[int]) -> NDArray[np.float32]:
    tokens = np.array([ids], np.int64)
    feed = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
    mean = session.run(None, feed)[0][0].mean(axis=0)
    return np.asarray(mean / np.linalg.norm(mean))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query")
    parser.add_argument("sentences", nargs="+")
    parser.add_argument("-d", "--device", default="cpu")
    arguments = parser.parse_args()

    settings = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    settings.padding = None
    tokenizer = settings.compile()
    session = isorun.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"), device=arguments.device)
    query, *others = (embed(session, tokenizer.encode(text).ids) for text in [arguments.query, *arguments.sentences])
    scores = [float(query @ other) for other in others]
    for score, sentence in sorted(zip(scores, arguments.sentences, strict=True), reverse=True):
        print(f"{score:.3f} {sentence}")


if __name__ == "__main__":
    main()
