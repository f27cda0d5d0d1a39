"""The plug-in for ONNX Runtime."""

from pathlib import Path

from isorun import _native
from isorun._errors import Error


def onnxruntime_plugin_path() -> str:
    """The library to give to `onnxruntime.register_execution_provider_library`."""
    # In a build folder the package links to it, and it finds libisorun from where it really lies.
    path = Path(_native.__file__).with_name("libisorun-onnxruntime.so").resolve()
    if not path.is_file():
        raise Error(
            "this isorun was built without the headers of ONNX Runtime, and so has no plug-in; build the wheel with "
            "scripts/release.sh, or install micromamba and run scripts/setup.sh in the checkout before building"
        )
    return str(path)
