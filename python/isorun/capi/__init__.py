"""The submodule of onnxruntime from which libraries import its exceptions."""
