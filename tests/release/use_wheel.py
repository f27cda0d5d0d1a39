"""Uses each library and program of an installed wheel. The argument is the folder of the demo's model."""

import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import isorun

PROVIDER = "IsorunExecutionProvider"
MATCHING = """<ir_version: 10, opset_import: ["" : 21]>
g (string[n] x) => (bool[n] y) { y = RegexFullMatch<pattern = "PATTERN">(x) }"""


def matches(pattern, *strings):
    session = isorun.InferenceSession(onnx.parser.parse_model(MATCHING.replace("PATTERN", pattern)))
    return session.run(None, {"x": np.array(strings, object)})[0].tolist()


folder = Path(sys.argv[1])
model, feed = folder / "model.onnx", {"images": np.load(folder / "images.npy")}
(expected,) = onnxruntime.InferenceSession(model).run(None, feed)
found = {"Python": isorun.InferenceSession(model).run(None, feed)[0]}

command = ["isorun", "run", model, "-i", f"images={folder / 'images.npy'}", "-o", "outputs"]
subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
found["the command"] = np.load("outputs/output_0.npy")

onnxruntime.register_execution_provider_library(PROVIDER, isorun.onnxruntime_plugin_path())
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
(found["the plug-in"],) = onnxruntime.InferenceSession(model, options, [PROVIDER], enable_fallback=False).run(
    None, feed
)

print(f"Python {platform.python_version()}, {' '.join(platform.libc_ver())}:")
for way, probabilities in found.items():
    np.testing.assert_allclose(probabilities, expected, rtol=0, atol=1e-4)
    print(f"  {way} differs from ONNX Runtime by {np.abs(probabilities - expected).max():.1e}")

# The host functions are in a library of their own, with its own C++ runtime, and their errors must cross from there.
assert matches("a+b", "aab", "ba") == [True, False]
try:
    matches("(", "a")
except isorun.InvalidArgument as error:
    print(f"  a bad pattern is refused: {error}")
else:
    sys.exit("a bad pattern was taken")
