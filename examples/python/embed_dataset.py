"""Adds an embedding to each row of a Parquet data set with Ray Data. Downloads a 90 MB model from Hugging Face.

The model is compiled once, here, and the workers receive the module. Ray starts a worker again if it dies, and gives
its unfinished rows to another. RAY_ADDRESS names a cluster; without one, Ray starts one on this machine.
"""

import argparse
from typing import Any

import numpy as np
import ray
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import isorun

REPOSITORY = "Xenova/all-MiniLM-L6-v2"


class Embedder:
    def __init__(self, module: "ray.ObjectRef[isorun.Module]", vocabulary: str, column: str, device: str) -> None:
        self.session = isorun.InferenceSession(ray.get(module), device=device, threads=1)
        settings = Tokenizer.from_str(vocabulary)
        settings.padding = None
        self.tokenizer = settings.compile()
        self.column = column

    def __call__(self, batch: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        rows = [self.tokenizer.encode(text or "").ids for text in batch[self.column]]
        lengths = np.array([len(row) for row in rows])
        mask = np.arange(lengths.max()) < lengths[:, None]
        tokens = np.zeros(mask.shape, np.int64)
        tokens[mask] = np.concatenate(rows)
        feed = {"input_ids": tokens, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(tokens)}
        sums = self.session.run(None, feed)[0].sum(axis=1, where=mask[..., None])
        return {**batch, "embedding": sums / np.linalg.norm(sums, axis=1, keepdims=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a Parquet file, or a folder of them")
    parser.add_argument("destination", help="a new folder")
    parser.add_argument("-c", "--column", default="text")
    parser.add_argument("-w", "--workers", type=int, default=2)
    parser.add_argument("-t", "--target", default="cpu", help="such as cpu:x86-64-v3 or cuda:sm_90")
    arguments = parser.parse_args()

    module = isorun.compile(hf_hub_download(REPOSITORY, "onnx/model.onnx"), arguments.target)
    with open(hf_hub_download(REPOSITORY, "tokenizer.json"), encoding="utf-8") as file:
        vocabulary = file.read()
    device = arguments.target.partition(":")[0]
    # A block is what one worker takes at a time, and what is computed again if it dies.
    blocks = ray.data.read_parquet(arguments.source).repartition(target_num_rows_per_block=128)
    embedded = blocks.map_batches(
        Embedder,
        fn_constructor_args=(ray.put(module), vocabulary, arguments.column, device),
        compute=ray.data.ActorPoolStrategy(size=arguments.workers),
        batch_size=32,
        num_cpus=1,
        num_gpus=0 if device == "cpu" else 1,
    )
    embedded.write_parquet(arguments.destination, mode=ray.data.SaveMode.ERROR)


if __name__ == "__main__":
    main()
