"""The skeletons in benchmarks/models, as models that run."""

import math
from pathlib import Path

import numpy as np
import onnx

FOLDER = Path(__file__).resolve().parent / "models"


def filled(name: str) -> onnx.ModelProto:
    """A skeleton of f32 weights, with seeded ones in place of those that were stripped."""
    model = onnx.load(FOLDER / f"{name}.skeleton", "protobuf")
    random = np.random.default_rng(0)
    for weight in model.graph.initializer:
        if weight.doc_string.startswith("stripped "):
            mean, deviation, least, greatest = map(float, weight.doc_string.split()[1:])
            elements = mean + deviation * math.sqrt(3) * random.uniform(-1, 1, tuple(weight.dims))
            weight.raw_data = elements.clip(least, greatest).astype(np.float32).tobytes()
            weight.ClearField("doc_string")
    return model
