"""Times one model under ONNX Runtime on the CPU, saves its outputs, and prints the figures as JSON."""

import argparse
import json
import resource
from pathlib import Path

import numpy as np
from timing import median_ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path, help="holds input_N.npy and input_names.json; gets output_N.npy")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--repeat", type=int, required=True)
    arguments = parser.parse_args()

    # Python and NumPy are no part of the engine, so their memory is noted before it is loaded.
    interpreter_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(arguments.model, options, ["CPUExecutionProvider"])

    declared = [value.name for value in session.get_inputs()]
    names = json.loads((arguments.folder / "input_names.json").read_text())
    inputs = {
        name if name in declared else declared[n]: np.load(arguments.folder / f"input_{n}.npy")
        for n, name in enumerate(names)
    }
    for n, output in enumerate(session.run(None, inputs)):
        np.save(arguments.folder / f"output_{n}.npy", output)
    time = median_ms(lambda: session.run(None, inputs), arguments.repeat)
    print(json.dumps({"median_ms": time, "interpreter_bytes": interpreter_bytes}))


if __name__ == "__main__":
    main()
