"""Times the networks of the wide suite at f32 and batch 1, on one thread, beside ONNX Runtime and OpenVINO.

python benchmarks/cpu_networks.py --rounds 2 --openvino      # all, in about a quarter of an hour
python benchmarks/cpu_networks.py resnet mobile              # those whose names match
"""

import functools
from collections.abc import Iterator
from dataclasses import replace

import gpu_networks
import one_thread
import torch
from gpu_case import Case, export


def trials(case: Case) -> Iterator[one_thread.Trial]:
    inputs = [replace(given, dtype=torch.float32) if given.dtype == torch.float16 else given for given in case.inputs]
    module, tensors = replace(case, inputs=inputs).build("cpu")
    module = module.float()
    feed = {name: tensor.numpy() for name, tensor in zip(case.input_names, tensors, strict=True)}
    yield one_thread.Trial("fixed", export(case, case.exporter, module, tensors), feed)


CASES = {case.name.removesuffix("_b1"): case for case in gpu_networks.cases() if case.name.endswith("_b1")}

if __name__ == "__main__":
    makers = {name: functools.partial(trials, case) for name, case in CASES.items()}
    one_thread.run(__doc__, makers, lambda name: CASES[name].part)
