"""The layout that `isorun check` reads."""

import json

import numpy as np
from onnx import numpy_helper


def write_case(folder, file_name, model, runs):
    """Each run is a list of inputs and a list of outputs."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / file_name).write_bytes(model)
    (folder / "data.json").write_text(json.dumps({"rtol": 1e-3, "atol": 1e-4}))
    for number, run in enumerate(runs):
        (data := folder / f"test_data_set_{number}").mkdir(exist_ok=True)
        for kind, arrays in zip(("input", "output"), run, strict=True):
            for place, array in enumerate(arrays):
                tensor = numpy_helper.from_array(np.asarray(array))
                (data / f"{kind}_{place}.pb").write_bytes(tensor.SerializeToString())
