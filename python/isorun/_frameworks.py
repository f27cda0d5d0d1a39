"""Models from JAX and TensorFlow, through their own exporters. Each is imported only when it is asked for."""

import importlib
import os
import re
from collections.abc import Sequence
from typing import Any

from isorun._errors import InvalidArgument

_MLIR_BYTECODE = b"ML\xefR"


def _framework(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InvalidArgument(f"{name} is needed for this model, and cannot be imported: {error}") from error


def from_jax(function: Any, /, *args: Any, **kwargs: Any) -> bytes:
    """The StableHLO text of a JAX function or a `jax.export.Exported`, for InferenceSession, compile or a .mlir file.

    A function is traced with the arguments: arrays or `jax.ShapeDtypeStruct`s, whose shapes may be symbolic, in any
    pytree. The model has an input for each leaf. Arrays that the function closes over become its weights.
    """
    export = _framework("jax.export")
    if isinstance(function, export.Exported):
        if args or kwargs:
            raise InvalidArgument("an Exported already has the types of its arguments; give no others")
        exported = function
    elif callable(function):
        # For a CPU or GPU, JAX would write calls of LAPACK and cuSOLVER, of which isorun knows only some.
        jitted = _framework("jax").jit(function, keep_unused=True)
        exported = export.export(jitted, platforms=["tpu"])(*args, **kwargs)
    else:
        raise InvalidArgument(f"the model is a {type(function).__name__}; give a function or a jax.export.Exported")
    text: str = exported.mlir_module()
    return text.encode()


def starts_like_jax_export(start: bytes) -> bool:
    """Whether a file with these first 8 bytes may be MLIR bytecode, or a FlatBuffer with no identifier."""
    return start.startswith(_MLIR_BYTECODE) or (start[1:4] == bytes(3) and not start[4:8].isalnum())


def read_jax_export(contents: bytes) -> bytes | None:
    """The StableHLO text of what `Exported.serialize()` wrote, or of a portable artifact. None for anything else."""
    if not starts_like_jax_export(contents[:8]) or not re.search(b"(?s)%b.StableHLO_v" % _MLIR_BYTECODE, contents):
        return None
    export = _framework("jax.export")
    try:
        if not contents.startswith(_MLIR_BYTECODE):
            return from_jax(export.deserialize(bytearray(contents)))
        mlir = _framework("jax.interpreters.mlir")
        with mlir.make_ir_context() as context:
            module = _framework("jaxlib.mlir.dialects.stablehlo").deserialize_portable_artifact(context, contents)
            return str(mlir.module_to_string(module)).encode()
    except Exception as error:
        raise InvalidArgument(f"JAX cannot read this export, which may be damaged or too new: {error}") from error


def from_tensorflow(model: Any, inputs: Sequence[Any] | None = None, *, signature: str = "serving_default") -> bytes:
    """The StableHLO text of a TensorFlow model, with its variables as weights.

    `model` is a SavedModel or its folder, a Keras model, or a function. `inputs` has an array or `tf.TensorSpec` for
    each input. It may be left out if the model fixes every size, as TensorFlow's exporter requires.
    """
    tf = _framework("tensorflow")
    if isinstance(model, str | os.PathLike):
        model = tf.saved_model.load(os.fspath(model))
    function, declared = _tensorflow_function(tf, model, signature)
    specs = _fixed_specs(tf, declared, inputs)
    freezing = _framework("tensorflow.python.framework.convert_to_constants")
    frozen = freezing.convert_variables_to_constants_v2(
        tf.function(function).get_concrete_function(*specs), lower_control_flow=False
    )
    compiled = tf.function(lambda *arrays: frozen(*arrays), jit_compile=True, autograph=False)
    text: str = compiled.experimental_get_compiler_ir(*specs)(stage="stablehlo")
    return _with_input_names(text, [spec.name for spec in specs]).encode()


def _with_input_names(text: str, names: list[str]) -> str:
    """The exporter gives each argument one location, "XLA_Args", and isorun takes names from locations."""
    remaining = iter(names)
    return re.sub(r'(?<=> )loc\("XLA_Args"\)(?=[,)])', lambda _: f'loc("{next(remaining)}")', text, count=len(names))


def _tensorflow_function(tf: Any, model: Any, signature: str) -> tuple[Any, list[Any]]:
    """A function of positional tensors, and what the model says of their types."""
    if hasattr(model, "signatures"):
        if signature not in model.signatures:
            raise InvalidArgument(f'there is no signature "{signature}"; there are: {", ".join(model.signatures)}')
        concrete = model.signatures[signature]
        named = dict(sorted(concrete.structured_input_signature[1].items()))
        return lambda *arrays: concrete(**dict(zip(named, arrays, strict=True))), list(named.values())
    if hasattr(model, "layers"):
        return (
            lambda *arrays: model(arrays[0] if len(arrays) == 1 else list(arrays), training=False),
            [tf.TensorSpec(x.shape, x.dtype, x.name) for x in getattr(model, "inputs", None) or []],
        )
    if not callable(model):
        raise InvalidArgument(f"the model is a {type(model).__name__}; give a SavedModel, a Keras model or a function")
    return lambda *arrays: model(*arrays), list(getattr(model, "input_signature", None) or [])


def _fixed_specs(tf: Any, declared: list[Any], inputs: Sequence[Any] | None) -> list[Any]:
    if inputs is None and not declared:
        raise InvalidArgument("the model does not declare its inputs; give an array or tf.TensorSpec for each")
    if inputs is not None and declared and len(inputs) != len(declared):
        raise InvalidArgument(f"the model has {len(declared)} inputs, but {len(inputs)} are given")
    specs = []
    for number, given in enumerate(declared if inputs is None else inputs):
        name = getattr(declared[number] if declared else given, "name", None) or f"arg{number}"
        spec = tf.TensorSpec(given.shape, given.dtype, name)
        if not spec.shape.is_fully_defined():
            raise InvalidArgument(f'input "{name}" has the open shape {spec.shape}; give `inputs` that fix every size')
        specs.append(spec)
    return specs
