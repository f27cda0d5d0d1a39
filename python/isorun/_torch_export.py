"""An ExportedProgram as the importer takes it from memory: a graph, and weights that are bound at load."""

import contextlib
from typing import Any

import torch
from torch.utils import _pytree

from isorun._errors import InvalidArgument
from isorun._torch_graph import Json, graph_of, serialize
from isorun._torch_memory import ALIGNMENT, as_weight

# For each kind of input and output, its name in the schema and that of the field for its target.
_ROLES = {
    "BUFFER": ("buffer", "buffer_name"),
    "BUFFER_MUTATION": ("buffer_mutation", "buffer_name"),
    "CONSTANT_TENSOR": ("tensor_constant", "tensor_constant_name"),
    "CUSTOM_OBJ": ("custom_obj", "custom_obj_name"),
    "PARAMETER": ("parameter", "parameter_name"),
    "PARAMETER_MUTATION": ("parameter_mutation", "parameter_name"),
    "USER_INPUT_MUTATION": ("user_input_mutation", "user_input_name"),
}


def _role(spec: Any) -> Json:
    kind, field = _ROLES.get(spec.kind.name, (spec.kind.name.lower(), "name"))
    return {kind: {field: spec.target}}


def serialize_program(program: Any) -> bytes:
    signature = program.graph_signature
    output_tree = None
    # A class that PyTorch cannot serialise only costs the outputs their names.
    with contextlib.suppress(NotImplementedError):
        output_tree = _pytree.treespec_dumps(program.call_spec.out_spec)
    return serialize(
        graph_of(program.graph_module),
        [_role(spec) for spec in signature.input_specs],
        [_role(spec) for spec in signature.output_specs],
        program.range_constraints,
        getattr(program, "_guards_code", []),
        output_tree,
    )


def weights_of(program: Any, device: str) -> dict[str, Any]:
    """Dense, and in host memory unless they are already on the session's GPU."""
    tensors = program.state_dict | program.constants
    kind, _, rest = device.partition(":")
    index = rest.partition(":")[0]
    own = f"{kind}:{index if index.isdigit() else 0}"
    weights = {}
    for spec in program.graph_signature.input_specs:
        tensor = tensors.get(spec.target)
        if not isinstance(tensor, torch.Tensor):
            continue
        if type(tensor.detach()) is not torch.Tensor or tensor.is_meta or tensor.layout != torch.strided:
            raise InvalidArgument(f'weight "{spec.target}" is not a plain dense tensor with data')
        tensor = as_weight(tensor.detach().contiguous())
        stays = str(tensor.device) == own and spec.kind.name != "CONSTANT_TENSOR"
        weights[spec.target] = tensor if stays and tensor.data_ptr() % ALIGNMENT == 0 else tensor.cpu()
    return weights
