"""Sessions of ONNX Runtime that have isorun as their execution provider."""

import functools

import onnx
import onnxruntime as ort
import pytest
from folders import BUILD

import isorun

PROVIDER = "IsorunExecutionProvider"

needs_plugin = pytest.mark.skipif(
    not (BUILD / "lib/libisorun-onnxruntime.so").exists(), reason="the build had no headers of ONNX Runtime"
)


@functools.cache
def offers():
    """The provider's devices, by isorun's names."""
    ort.register_execution_provider_library(PROVIDER, isorun.onnxruntime_plugin_path())
    return {offer.ep_metadata["device"]: offer for offer in ort.get_ep_devices() if offer.ep_name == PROVIDER}


def plugin_options(memory="cpu", /, is_whole=True, **options):
    """If `is_whole`, ONNX Runtime refuses to run any node itself."""
    settings = ort.SessionOptions()
    settings.add_provider_for_devices([offers()[memory]], options)
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(is_whole)))
    return settings


def plugin_session(model, memory="cpu", /, **keywords):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return ort.InferenceSession(source, plugin_options(memory, **keywords), enable_fallback=False)
