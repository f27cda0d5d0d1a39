"""Shows how the time and memory of compiling for `cpu` grow with the number of nodes."""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import deep_graphs
import numpy as np
import onnx
import small_models
from quantised_models import Chain

WIDTH = 32
SIZES = [2_000, 20_000]
REPEATS = [100, 1_000]


def weight(chain: Chain, *shape: int) -> str:
    return chain.constant(chain.random.normal(0, 0.1, shape).astype(np.float32))


def layers(chain: Chain, nodes: int) -> str:
    x = "x"
    while len(chain.graph.node) < nodes:
        normal = chain.node("LayerNormalization", x, weight(chain, WIDTH))
        active = chain.node("Gelu", chain.node("MatMul", normal, weight(chain, WIDTH, WIDTH)))
        x = chain.node("Add", x, chain.node("Softmax", active))
    return x


def elementwise(chain: Chain, nodes: int) -> str:
    """The operators are drawn at random, so that no two kernels are alike."""
    x = "x"
    while len(chain.graph.node) < nodes:
        x = chain.node(str(chain.random.choice(["Add", "Mul"])), x, weight(chain, WIDTH))
        x = chain.node(str(chain.random.choice(["Tanh", "Abs", "Neg", "Relu"])), x)
    return x


def branches(chain: Chain, nodes: int) -> str:
    ends = [chain.node("Relu", chain.node("MatMul", "x", weight(chain, WIDTH, WIDTH))) for _ in range(nodes // 2)]
    return chain.node("Concat", *ends, axis=1)


def save(build: Callable[[Chain, int], str], nodes: int, path: Path) -> None:
    chain = Chain()
    result = build(chain, nodes)
    chain.graph.input.append(onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", WIDTH]))
    chain.graph.output.append(onnx.helper.make_tensor_value_info(result, onnx.TensorProto.FLOAT, None))
    opsets = [onnx.helper.make_opsetid("", small_models.OPSET)]
    onnx.save(onnx.helper.make_model(chain.graph, opset_imports=opsets, ir_version=10), path)


def measure(command: list[str]) -> str:
    """GNU time starts the command: a child of this process would count this one's memory as its own."""
    done = subprocess.run(["time", "-f", "%U %S %M", *command], capture_output=True, text=True, check=True)
    user, system, kibibytes = map(float, done.stderr.split()[-3:])
    return f"{user + system:.2f} s, {kibibytes / 1024:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--isorun", default=Path(__file__).resolve().parents[1] / "build/release/bin/isorun")
    isorun = str(parser.parse_args().isorun)
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.onnx"
        command = [isorun, "compile", str(model), "-o", f"{folder}/module", "--no-cache", "--threads", "1"]
        for build in layers, elementwise, branches:
            for nodes in SIZES:
                save(build, nodes, model)
                print(f"{build.__name__}, {nodes} nodes: {measure(command)}")
        for name, pattern in deep_graphs.PATTERNS.items():
            for repeats in [3, 30] if pattern is deep_graphs.nested_loops else REPEATS:
                model.write_bytes(pattern(repeats).SerializeToString())
                print(f"{name}, {repeats} times: {measure(command)}")


if __name__ == "__main__":
    main()
